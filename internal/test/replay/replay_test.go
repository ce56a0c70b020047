package replay

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

var seed = flag.Uint64("seed", 1, "decides the random topologies")

// generated returns a random topology by its number, and some ways to run it.
func generated(t *testing.T, number, count int) ([]Case, batch.Expected) {
	t.Helper()
	rng := rand.New(rand.NewPCG(*seed, uint64(number)))
	p := Generate(rng)
	expected, err := batch.Evaluate(p)
	apptest.Must(t, err)
	return Cases(p, expected, count, rng), expected
}

func wantNoDifferences(t *testing.T, config Config) {
	t.Helper()
	var out strings.Builder
	config.Seed = *seed
	config.Shrink = 1
	summary, err := Check(config, &out)
	apptest.Must(t, err)
	if summary.Differences > 0 {
		t.Errorf("%s%v", &out, summary)
	}
}

func TestTopologiesComeFromEveryOperatorAndBuild(t *testing.T) {
	missing := []string{"depth-6", "disorder", "shared-name", "Cogroup", "TTL", "Versioned", "FinalResults"}
	for _, op := range operators {
		if supported(op) {
			missing = append(missing, string(op))
		}
	}
	for number := 1; len(missing) > 0 && number <= 500; number++ {
		cases, expected := generated(t, number, 1)
		apptest.Must(t, builds(cases[0].Program))
		used := features(cases[0].Program, expected)
		missing = slices.DeleteFunc(missing, func(feature string) bool { return slices.Contains(used, feature) })
	}
	apptest.Equal(t, missing, nil)
}

func TestASeedGivesTheSameCases(t *testing.T) {
	for number := 1; number <= 5; number++ {
		first, _ := generated(t, number, 4)
		second, _ := generated(t, number, 4)
		apptest.Equal(t, second, first)
	}
}

func TestTopologiesOfOneOperatorAgreeWithTheBatchComputation(t *testing.T) {
	deeper := []string{"depth-2", "disorder"}
	wantNoDifferences(t, Config{Topologies: 100, Cases: 4, Ending: EveryKey, Without: deeper})
}

func smallCase() Case {
	return Case{
		batch.Program{Steps: []batch.Step{{Op: batch.Stream}, windowedCount(0, 50, true)}, Input: series(0, 20, 0, 10)},
		Settings{Feed: Live, Partitions: 3, Ending: EveryKey, CommitEvery: 2, Seed: 1, Shuffle: true, Restarts: true, Commits: true},
	}
}

func TestWrongResultsAndLateRecordsAreDifferences(t *testing.T) {
	expected, err := smallCase().expected()
	apptest.Must(t, err)
	got := [][]batch.Record{expected.Outputs[0].Records, expected.Outputs[1].Records}
	if d := compare(expected, got, streams.Counts{}); d != nil {
		t.Errorf("the right results differ: %v", d)
	}
	late := streams.Counts{Dropped: []streams.Drop{{Step: "windowed-count s1", Reason: "late", Count: 1}}}
	if d := compare(expected, got, late); d == nil || len(d.Late) != 1 {
		t.Errorf("a late record gives %v", d)
	}
	got[1] = got[1][1:]
	if d := compare(expected, got, streams.Counts{}); d == nil || d.Step != 1 || !strings.Contains(d.Details(), "1 of 20 missing") {
		t.Errorf("a lost result gives %v", d)
	}
}

func TestASavedCaseRunsAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "case.json")
	apptest.Must(t, smallCase().save(path))
	var out strings.Builder
	summary, err := CheckFile(path, &out)
	apptest.Must(t, err)
	apptest.Equal(t, out.String(), smallCase().String()+"\n")
	apptest.Equal(t, summary.String(), "replay: 1 topologies, 1 cases, 0 differences")
}

func TestShrinkingKeepsOnlyWhatTheFailureNeeds(t *testing.T) {
	c := smallCase()
	c.Steps = []batch.Step{
		{Op: batch.Stream}, {Op: batch.MapValues, In: []int{0}}, {Op: batch.Stream}, {Op: batch.Merge, In: []int{2, 1}},
		windowedCount(3, 50, true), {Op: batch.ToStream, In: []int{4}},
	}
	c.Input = inOrder(series(0, 20, 0, 10), series(2, 5, 1, 10))
	// The made-up fault needs a window, two partitions and the key k7.
	got := Shrink(c, func(c Case) bool {
		_, err := c.expected()
		return err == nil && c.Partitions >= 2 &&
			slices.ContainsFunc(c.Steps, func(s batch.Step) bool { return s.Window != "" }) &&
			slices.ContainsFunc(c.Input, func(in batch.Input) bool { return in.Key == "k7" })
	})
	want := Case{
		batch.Program{Steps: []batch.Step{{Op: batch.Stream}, windowedCount(0, 50, false)}, Input: series(0, 8, 0, 10)[7:]},
		Settings{Feed: Live, Partitions: 2, Ending: EveryKey, CommitEvery: 1, Seed: 1},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%v\nwant\n%v", got, want)
	}
}
