package streams_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestAggregatesDropNullsAndKeepTheLatestTime(t *testing.T) {
	in, out, b := textTopic("in"), countTopic("out"), streams.NewBuilder()
	b.Stream(in).GroupByKey().Count("counts").ToStream().To(out)
	d := drive(t, b)
	d.PipeRecords(in, text{Time: time.UnixMilli(9)}, text{NullKey: true}, text{NullValue: true})
	d.Restart()
	d.PipeAt(in, "", "", time.UnixMilli(3))
	got := d.Read(out)
	equal(t, pairs(got), []string{"=1", "=2"})
	equal(t, got[1].Time.UnixMilli(), 9)
	equal(t, []int64{d.Dropped("null key"), d.Dropped("null value")}, []int64{1, 1})
}

func TestTablesCoalesceInOrderOfLastWrite(t *testing.T) {
	in, last, each := textTopic("in"), countTopic("last"), countTopic("each")
	b := streams.NewBuilder()
	grouped := b.Stream(in).GroupByKey()
	grouped.Count("coalesced").ToStream().To(last)
	grouped.Count("every", streams.EmitEveryUpdate()).ToStream().To(each)
	d := drive(t, b, testutil.CommitEvery(100))
	d.PipeRecords(in, text{Key: "a"}, text{Key: "b"}, text{Key: "a"})
	wantRead(t, d, each)
	d.Commit()
	wantRead(t, d, last, "b=1", "a=2")
	wantRead(t, d, each, "a=1", "b=1", "a=2")
	wantRead(t, d, countTopic("test-every-changelog"), "b=1", "a=2")
}

func TestOneCommitFlushesAChainOfStores(t *testing.T) {
	in, out, b := textTopic("in"), countTopic("out"), streams.NewBuilder()
	// The names sort against the flow, and the last store has a shorter way in too.
	s := b.Stream(in)
	s.Filter(func(_, _ string) bool { return false }).Merge(s.ToTable("c").ToStream().ToTable("b").ToStream()).
		GroupByKey().Count("a").ToStream().To(out)
	d := drive(t, b)
	d.Pipe(in, "k", "1")
	d.Restart()
	wantRead(t, d, textTopic("test-c-changelog"), "k=1")
	wantRead(t, d, textTopic("test-b-changelog"), "k=1")
	wantRead(t, d, countTopic("test-a-changelog"), "k=1")
	wantRead(t, d, out, "k=1")
}

func TestAccumulatorsShareNoMemoryWithOtherSteps(t *testing.T) {
	in, b := streams.NewTopic("in", serde.String(), serde.JSON[[]int]()), streams.NewBuilder()
	var inputs, updates [][]int
	s := b.Stream(in)
	s.GroupByKey().Reduce("sums", func(acc, v []int) []int {
		v[0] += acc[0]
		return v
	}, streams.EmitEveryUpdate()).ToStream().ForEach(func(_ string, sum []int) { updates = append(updates, sum) })
	s.ForEach(func(_ string, v []int) { inputs = append(inputs, v) })
	d := drive(t, b, testutil.CommitEvery(100))
	for n := range 3 {
		d.Pipe(in, "k", []int{n + 1})
	}
	equal(t, inputs, [][]int{{1}, {2}, {3}})
	equal(t, updates, [][]int{{1}, {3}, {6}})
}

func TestStoreWithNoChangelogRestartsEmpty(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	b.Stream(in).GroupByKey().Count("counts", streams.NoChangelog())
	d := drive(t, b)
	d.Pipe(in, "a", "")
	d.Restart()
	d.Pipe(in, "b", "")
	equal(t, d.Contents[string, int64]("counts"), map[string]int64{"b": 1})
}

// clonedTally is copied by its own method, where a plain map goes through its serde.
type clonedTally map[string]int64

func (c clonedTally) Clone() clonedTally { return maps.Clone(c) }

// addToTally changes its accumulator in place, and deletes the row on "reset".
func addToTally[A ~map[string]int64](_ context.Context, _, v string, tally A) (A, error) {
	tally[v]++
	if v == "reset" {
		return nil, streams.ErrTombstone
	}
	return tally, nil
}

func showTally[A ~map[string]int64](tally A) string { return fmt.Sprint(map[string]int64(tally)) }

func aggregatesUnderTest(defaults ...streams.StepOption) *streams.Builder {
	b := streams.NewBuilder(streams.StepDefaults(defaults...))
	b.Use(serde.JSON[map[string]int64]())
	b.Use(serde.JSON[clonedTally]())
	s := b.Stream(textTopic("in"))
	grouped := s.GroupByKey()
	s.GroupBy(func(_, v string) string { return v }).Count("by-value").ToStream().
		MapValues(func(n int64) string { return fmt.Sprint(n) }).To(textTopic("by-value"))
	s.ToTable("latest").ToStream().To(textTopic("latest"))
	grouped.Reduce("joined", func(acc, v string) string { return acc + v }).ToStream().To(textTopic("joined"))
	grouped.TryAggregate("plain", func() map[string]int64 { return map[string]int64{} }, addToTally).
		ToStream().MapValues(showTally).To(textTopic("plain"))
	grouped.TryAggregate("cloned", func() clonedTally { return clonedTally{} }, addToTally).
		ToStream().MapValues(showTally).To(textTopic("cloned"))
	return b
}

// expectedUpdates computes each output topic's updates, by key, with plain maps.
func expectedUpdates(input []text) map[string][]string {
	updates := map[string][]string{}
	add := func(topic, key, value string) { updates[topic+"/"+key] = append(updates[topic+"/"+key], value) }
	joined, tallies := map[string]string{}, map[string]map[string]int64{}
	for _, r := range input {
		if r.NullValue {
			add("latest", r.Key, "null")
			continue
		}
		add("latest", r.Key, r.Value)
		add("by-value", r.Value, fmt.Sprint(len(updates["by-value/"+r.Value])+1))
		joined[r.Key] += r.Value
		add("joined", r.Key, joined[r.Key])
		if tallies[r.Key] == nil {
			tallies[r.Key] = map[string]int64{}
		}
		tallies[r.Key][r.Value]++
		shown := showTally(tallies[r.Key])
		if r.Value == "reset" {
			shown = "null"
			tallies[r.Key] = nil
		}
		add("plain", r.Key, shown)
		add("cloned", r.Key, shown)
	}
	return updates
}

func TestAggregatesDoNotDependOnHowTheyAreRun(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...int) int { return choices[random.IntN(len(choices))] }
		var defaults []streams.StepOption
		if seed%2 == 0 {
			defaults = append(defaults, streams.InMemory())
		}
		everyUpdate := seed%4 < 2
		if everyUpdate {
			defaults = append(defaults, streams.EmitEveryUpdate())
		}
		d := drive(t, aggregatesUnderTest(defaults...), testutil.Partitions(pick(1, 3)), testutil.ShuffleTasks(seed),
			testutil.CacheBytes(pick(0, 2000, 1<<20)), testutil.CommitEvery(pick(1, 3, 17, 1000)))
		var input []text
		for range 80 {
			r := text{
				Key:       fmt.Sprint(random.IntN(6)),
				Value:     []string{"", "a", "b", "c", "reset"}[random.IntN(5)],
				NullValue: random.IntN(8) == 0,
			}
			input = append(input, r)
			d.PipeRecords(textTopic("in"), r)
			if random.IntN(40) == 0 {
				d.Restart()
			}
		}
		d.Commit()

		got, want := map[string][]string{}, expectedUpdates(input)
		for _, topic := range []string{"by-value", "latest", "joined", "plain", "cloned"} {
			for _, r := range d.Read(textTopic(topic)) {
				if r.NullValue {
					r.Value = "null"
				}
				got[topic+"/"+r.Key] = append(got[topic+"/"+r.Key], r.Value)
			}
		}
		d.Close()
		for key, updates := range want {
			if !everyUpdate && len(got[key]) > 0 {
				got[key] = got[key][len(got[key])-1:]
				updates = updates[len(updates)-1:]
			}
			if !slices.Equal(got[key], updates) {
				t.Fatalf("seed %d, %s: got %q, want %q", seed, key, got[key], updates)
			}
		}
		equal(t, len(got), len(want))
	}
}
