package bench

import (
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/bench/meter"
	"github.com/millrace/millrace/internal/test/bench/subject"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "subject" {
		m.Run()
	} else if subject.Serve(os.Stdin, os.Stdout) != nil {
		os.Exit(1)
	}
}

const testScale = 0.0005

var ours = Contender{System: Millrace, Workers: 2, Command: func(int) []string { return []string{os.Args[0], "subject"} }}

func connect(t *testing.T) *Harness {
	if runtime.GOOS != "linux" {
		t.Skip("the harness reads /proc")
	}
	h := &Harness{Rounds: 1, Limit: time.Minute, Progress: io.Discard}
	apptest.Must(t, h.Connect(kafkatest.Brokers(t)[0]))
	t.Cleanup(h.Close)
	return h
}

// outputOf returns a workload's input, and the records that Millrace writes for it.
func outputOf(t *testing.T, h *Harness, w Workload) (in *input, records []*kgo.Record) {
	in, err := h.load(t.Context(), w, 1)
	apptest.Must(t, err)
	e := &entrant{Contender: ours}
	defer e.stop()
	apptest.Must(t, h.round(t.Context(), in, []*entrant{e}, h.warmUp))
	apptest.Must(t, e.failure)
	if w.Restores {
		apptest.Must(t, h.probe(t.Context(), in))
	}
	job, err := h.prepare(t.Context(), in, e)
	defer os.RemoveAll(job.Dir)
	apptest.Must(t, err)
	_, err = e.process.Run(job, h.Limit)
	apptest.Must(t, err)
	apptest.Must(t, h.readAll(t.Context(), job.Out, func(r *kgo.Record) { records = append(records, r) }))
	return in, records
}

func TestEveryWorkloadIsVerifiedAndALostDoubledOrWrongResultIsNot(t *testing.T) {
	h := connect(t)
	for _, w := range Workloads(testScale) {
		t.Run(w.Name, func(t *testing.T) {
			t.Parallel()
			in, records := outputOf(t, h, w)
			check := func(records []*kgo.Record) error {
				o := newOutput(in.want, w.Table)
				for _, r := range records {
					o.add(r)
				}
				return o.check()
			}
			apptest.Must(t, check(records))
			last := len(records) - 1
			for records[last].Value == nil {
				last--
			}
			result := records[last]
			replaced := func(with ...*kgo.Record) []*kgo.Record { return slices.Concat(records[:last], with, records[last+1:]) }
			otherKey := &kgo.Record{Key: append([]byte("x"), result.Key...), Value: result.Value}
			faults := map[string][]*kgo.Record{
				"a lost result":    replaced(),
				"a wrong value":    replaced(&kgo.Record{Key: result.Key, Value: append([]byte("x"), result.Value...)}),
				"a wrong key":      replaced(otherKey),
				"a row too many":   replaced(result, otherKey),
				"a deleted result": replaced(result, &kgo.Record{Key: result.Key}),
			}
			if !w.Table { // A table is the same after an update that changes nothing.
				faults["a doubled result"] = replaced(result, result)
			}
			for fault, output := range faults {
				if check(output) == nil {
					t.Errorf("it passed with %s", fault)
				}
			}
		})
	}
}

func TestARecordThatIsCountedTwiceIsNotVerified(t *testing.T) {
	h := connect(t)
	for _, w := range Workloads(testScale) {
		if !slices.Contains([]string{"count", "window", "hopping", "sliding", "session"}, w.Name) {
			continue
		}
		t.Run(w.Name, func(t *testing.T) {
			t.Parallel()
			doubled := w
			doubled.Fill = func(in *input) {
				produce := in.produce
				in.produce = func(r *kgo.Record) {
					produce(new(*r))
					produce(r)
					in.records++
					in.produce = produce
				}
				w.Fill(in)
			}
			results, err := h.Measure(t.Context(), doubled, []Contender{ours})
			apptest.Must(t, err)
			if results[0].Verified || !strings.Contains(results[0].Problem, errWrongOutput.Error()) {
				t.Errorf("got %+v", results[0])
			}
		})
	}
}

func TestAContenderThatCrashesLeavesTheOthersTheirResults(t *testing.T) {
	h := connect(t)
	crashing := Contender{System: KafkaStreams, Candidates: uncached, Command: func(int) []string { return []string{"false"} }}
	results, err := h.Measure(t.Context(), Workloads(testScale)[0], []Contender{crashing, ours})
	apptest.Must(t, err)
	apptest.Equal(t, []bool{results[0].Verified, results[1].Verified}, []bool{false, true})
	apptest.Equal(t, results[1].Written, int(results[1].Records))
}

func TestAKeptInputIsLoadedOnceAndWantsTheSameOutput(t *testing.T) {
	h := connect(t)
	h.Keep = kafkatest.Name("test")
	defer func() { apptest.Must(t, h.remove(t.Context(), "kept."+h.Keep)) }()
	w := Workloads(testScale)[0]
	first, _ := outputOf(t, h, w)
	second, records := outputOf(t, h, w)
	apptest.Equal(t, h.countRecords(t.Context(), []string{second.main}), first.records)
	o := newOutput(second.want, w.Table)
	for _, r := range records {
		o.add(r)
	}
	apptest.Must(t, o.check())
	apptest.Equal(t, second.main == first.main, second.epoch.Equal(first.epoch))
}

func TestACostIsTakenFromPairsOfRunsWhateverTheDrift(t *testing.T) {
	base, other := Result{System: "plain"}, Result{System: "costly"}
	for _, cpu := range []time.Duration{10 * time.Second, 20 * time.Second, 40 * time.Second} {
		base.runs = append(base.runs, usage{Usage: meter.Usage{CPU: cpu, Wall: time.Second}})
		other.runs = append(other.runs, usage{Usage: meter.Usage{CPU: cpu * 105 / 100, Wall: cpu / 20}})
	}
	var text strings.Builder
	WriteCost(&text, base, other)
	apptest.Equal(t, strings.Split(text.String(), "\n")[2:4], []string{"CPU  +5.0% (+5.0% to +5.0%)", "time +0.0% (-55.1% to +122.6%)"})
}
