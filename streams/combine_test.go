package streams_test

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func byFirstLetter(_, value string) string { return value[:1] }

func addLength(_ context.Context, _, value string, total int64) (int64, error) {
	if strings.HasSuffix(value, "?") {
		return 0, streams.ErrTombstone
	}
	return total + int64(len(value)), nil
}

func noLength() int64 { return 0 }

func sumOf(a, b int64) int64 { return a + b }

func finalRows[V any](records []streams.Record[string, V]) map[string]string {
	rows := map[string]string{}
	for _, r := range records {
		rows[r.Key] = fmt.Sprint(r.Value, "@", r.Time.UnixMilli())
	}
	return rows
}

func TestCombineGivesTheSameFinalResults(t *testing.T) {
	run := func(seed uint64, combine, combineWith streams.StepOption) []map[string]string {
		random := rand.New(rand.NewPCG(seed, 9))
		b := streams.NewBuilder(streams.StepDefaults(streams.InMemory()))
		words := b.Stream(textTopic("in")).GroupBy(byFirstLetter)
		words.Count("count", combine).ToStream().To(countTopic("counts"))
		words.Reduce("last", func(a, b string) string { return max(a, b) }, combine).ToStream().To(textTopic("lasts"))
		words.TryAggregate("length", noLength, addLength, combineWith).ToStream().To(countTopic("lengths"))
		d := drive(t, b, testutil.Partitions(3), testutil.ShuffleTasks(seed), testutil.CommitEvery(1+random.IntN(40)))
		defer d.Close()
		for range 5 {
			for i := range 40 {
				d.Queue(textTopic("in"),
					joinRecord(fmt.Sprint(i), fmt.Sprintf("%c%d", "aaabc"[random.IntN(5)], random.IntN(2000)), random.Int64N(1000)))
			}
			d.Commit()
			if random.IntN(2) == 0 {
				d.Restart()
			}
		}
		return []map[string]string{
			finalRows(d.Read(countTopic("counts"))), finalRows(d.Read(textTopic("lasts"))), finalRows(d.Read(countTopic("lengths"))),
		}
	}
	for seed := range uint64(20) {
		want := run(seed, streams.StepOption{}, streams.StepOption{})
		equal(t, len(want[2]), 3)
		equal(t, run(seed, streams.Combine(), streams.CombineWith(sumOf)), want)
	}
}

func TestCombineSendsOneRecordAKeyAndCommitAndSurvivesARetry(t *testing.T) {
	b, failures := streams.NewBuilder(streams.OnProcessError(streams.Stop().AfterRetries(3, time.Millisecond))), 1
	flaky := func(ctx context.Context, key, value string, total int64) (int64, error) {
		if value == "a!" && failures > 0 {
			failures--
			return 0, errors.New("not now")
		}
		return addLength(ctx, key, value, total)
	}
	b.Stream(textTopic("in")).GroupBy(byFirstLetter).TryAggregate("length", noLength, flaky, streams.CombineWith(sumOf)).
		ToStream().To(countTopic("out"))
	d := drive(t, b, testutil.ApplicationID("app"), testutil.CommitEvery(1000))
	d.Queue(textTopic("in"), slices.Repeat([]text{joinRecord("k", "abc", 1)}, 100)...)
	d.Commit()
	wantRead(t, d, countTopic("app-length-combined-repartition"), "a=300")
	d.Queue(textTopic("in"), joinRecord("k", "ab", 1), joinRecord("k", "a!", 1), joinRecord("k", "a", 1))
	d.Advance(time.Second)
	d.Commit()
	equal(t, finalRows(d.Read(countTopic("out"))), map[string]string{"a": "305@1"})
	equal(t, failures, 0)
}

func TestCombineRefusesATombstone(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(textTopic("in")).GroupBy(byFirstLetter).TryAggregate("length", noLength, addLength, streams.CombineWith(sumOf))
	wantError(t, drive(t, b).TryPipeRecords(textTopic("in"), joinRecord("k", "a?", 1)), "cannot delete a row")
}

func TestCombineRefusesAnOpeningBalance(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(textTopic("in")).GroupBy(byFirstLetter).TryAggregate("length", func() int64 {
		return 100
	}, addLength, streams.CombineWith(sumOf))
	defer func() { wantError(t, fmt.Errorf("%v", recover()), "combine length", "counts for nothing") }()
	topology, _ := b.Build()
	testutil.NewDriver(nil, topology).Close()
}

func TestCombineTakesAnAccumulatorThatMergingOnlyTidies(t *testing.T) {
	type tally struct {
		Words map[string]int `json:",omitzero"`
	}
	merge := func(acc, other tally) tally {
		if acc.Words == nil {
			acc.Words = map[string]int{}
		}
		for word, count := range other.Words {
			acc.Words[word] += count
		}
		return acc
	}
	add := func(_, word string, acc tally) tally { return merge(acc, tally{map[string]int{word: 1}}) }
	zeroes := map[string]int{} // JSON writes its keys in another order each time.
	for i := range 50 {
		zeroes[fmt.Sprint(i)] = 0
	}
	for _, words := range []map[string]int{nil, zeroes} {
		b := streams.NewBuilder()
		b.Stream(textTopic("in")).GroupBy(byFirstLetter).
			Aggregate("words", func() tally {
				return tally{maps.Clone(words)}
			}, add, streams.ValueSerde(serde.JSON[tally](json.Deterministic(false))), streams.CombineWith(merge)).
			ToStream().MapValues(func(t tally) int64 { return int64(t.Words["be"]) }).To(countTopic("out"))
		topology, err := b.Build()
		if err != nil {
			t.Fatal(err)
		}
		d := testutil.NewDriver(t, topology)
		d.Pipe(textTopic("in"), "", "be")
		if got := d.Read(countTopic("out")); len(got) != 1 || got[0].Value != 1 {
			t.Errorf("from %d words, got %v; want one count of 1", len(words), got)
		}
	}
}

func TestCombineMistakesFailBuild(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
	words := b.Stream(textTopic("in")).GroupBy(byFirstLetter)
	words.TryAggregate("a", noLength, addLength, streams.Combine())
	words.TryAggregate("b", noLength, addLength, streams.CombineWith(func(a, _ string) string { return a }))
	words.Count("c", streams.Combine(), streams.TTL(time.Hour, streams.EventTime))
	words.TryReduce("d", func(_ context.Context, _, a, _ string) (string, error) { return a, nil }, streams.Combine())
	_, err := b.Build()
	wantError(t, err, "Combine has no effect", "two accumulators, of type int64", "TTL needs to see every record",
		"would be found too late to skip")
}

func ExampleCombine() {
	views := streams.NewTopic("views", serde.String(), serde.String())
	counts := streams.NewTopic("views-by-page", serde.String(), serde.Int64())
	b := streams.NewBuilder()
	b.Stream(views).GroupBy(func(_, page string) string { return page }).Count("views", streams.Combine()).ToStream().To(counts)
	topology, _ := b.Build()
	fmt.Println(strings.Contains(topology.Describe(), "views-combined-repartition"))
	// Output: true
}
