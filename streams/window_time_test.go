package streams_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var closeWhenIdle = []streams.StepOption{streams.FinalResults(), streams.IdleTimeout(time.Hour)}

// runScattered runs a topology on random partitions, in a random order of tasks,
// with restarts and with pauses in which some partitions fall idle. It returns the
// output, sorted, once the idle timeouts have closed every window.
func runScattered(t *testing.T, r *rand.Rand, b *streams.Builder, events []text) []string {
	d := drive(t, b, testutil.Partitions(2+r.IntN(4)), testutil.ShuffleTasks(r.Uint64()), testutil.CommitEvery(1+r.IntN(20)))
	for burst := range slices.Chunk(events, 1+r.IntN(len(events))) {
		d.PipeRecords(windowIn, burst...)
		switch r.IntN(4) {
		case 0:
			d.Restart()
		case 1:
			d.Advance(2 * time.Second)
		}
	}
	for range 3 {
		d.Advance(time.Hour)
	}
	equal(t, d.Counts().Dropped, nil)
	equal(t, pendingResults(d), 0)
	return slices.Sorted(slices.Values(readDated(d)))
}

func inMemoryBuilder() *streams.Builder {
	return streams.NewBuilder(streams.StepDefaults(streams.InMemory()))
}

func lastDigit(_, id string) string { return id[len(id)-1:] }

func rekeyed(events []text, key func(_, id string) string) []text {
	events = slices.Clone(events)
	for i, e := range events {
		events[i].Key = key(e.Key, e.Value)
	}
	return events
}

func TestWindowsOfInOrderInputDoNotDependOnPartitionsOrTaskOrder(t *testing.T) {
	oddOrEven := func(_, id string) string { return fmt.Sprint(id[len(id)-1] % 2) }
	for name, route := range map[string]func(streams.Stream[string, string]) streams.Stream[string, string]{
		"one repartition": func(s streams.Stream[string, string]) streams.Stream[string, string] { return s.SelectKey(oddOrEven) },
		"two repartitions": func(s streams.Stream[string, string]) streams.Stream[string, string] {
			return s.SelectKey(lastDigit).Repartition("first").SelectKey(oddOrEven)
		},
		"two merged paths": func(s streams.Stream[string, string]) streams.Stream[string, string] {
			paths := s.Branch(func(key, _ string) bool { return key == "a" })
			return paths[0].SelectKey(lastDigit).Repartition("detour").Merge(paths[1]).SelectKey(oddOrEven)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachWindowSeed(t, 30, func(t *testing.T, r *rand.Rand, shape windowShape) {
				events := randomEvents(r, 80, 0)
				b := inMemoryBuilder()
				showWindows(shape.collect(route(b.Stream(windowIn)).GroupByKey(), "rows", closeWhenIdle...))
				windows, _ := shape.model(rekeyed(events, oddOrEven))
				equal(t, runScattered(t, r, b, events), modelLines(windows))
			})
		})
	}
}

func TestWindowsBehindACoalescingTableLoseNothing(t *testing.T) {
	eachWindowSeed(t, 30, func(t *testing.T, r *rand.Rand, shape windowShape) {
		events, byID := randomEvents(r, 80, 0), func(_, id string) string { return id }
		b := inMemoryBuilder()
		showWindows(shape.collect(b.Stream(windowIn).SelectKey(byID).ToTable("latest").ToStream().GroupByKey(), "rows", closeWhenIdle...))
		windows, _ := shape.model(rekeyed(events, byID))
		equal(t, runScattered(t, r, b, events), modelLines(windows))
	})
}

func TestWindowsOfWindowsDoNotDependOnPartitionsOrTaskOrder(t *testing.T) {
	eachWindowSeed(t, 60, func(t *testing.T, r *rand.Rand, inner windowShape) {
		events, outer := randomEvents(r, 60, 0), randomShape(r, r.Uint64())
		b := inMemoryBuilder()
		in := b.Stream(windowIn)
		if r.IntN(2) == 0 {
			in, events = in.SelectKey(lastDigit), rekeyed(events, lastDigit)
		}
		results := inner.collect(in.GroupByKey(), "inner", closeWhenIdle...).
			Map(func(w streams.Windowed[string], _ idSet) (string, string) { return "all", windowName(w) })
		showWindows(outer.collect(results.GroupByKey(), "outer", closeWhenIdle...))

		var between []text
		windows, _ := inner.model(events)
		for _, w := range windows {
			_, latest := w.result()
			between = append(between, text{Key: "all", Value: w.name(), Time: time.UnixMilli(latest)})
		}
		slices.SortFunc(between, func(a, b text) int { return a.Time.Compare(b.Time) })
		windows, _ = outer.model(between)
		equal(t, runScattered(t, r, b, events), modelLines(windows))
	})
}

// byDigit places a key in the partition that its first digit names.
func byDigit(key string, _ int) int { return int(key[0] - '0') }

func digitRecord(key string, at int64) text {
	return text{Key: key, Value: key, Time: time.UnixMilli(at)}
}

func TestWindowsWaitForAQuietPartitionOnlyUntilItIsIdle(t *testing.T) {
	in := windowIn.WithPartitioner(byDigit)
	b := streams.NewBuilder()
	showWindows(b.Stream(in).GroupBy(func(_, _ string) string { return "all" }).
		WindowedBy(streams.TumblingWindows(10*time.Millisecond)).Count("rows", streams.FinalResults()))
	d := drive(t, b, testutil.Partitions(2))
	d.PipeRecords(in, digitRecord("0", 1), digitRecord("0", 25))
	d.PipeRecords(in, digitRecord("1", 2))
	wantDated(t, d)
	d.Advance(time.Second)
	wantDated(t, d, "all 0-10=2@2")
	d.PipeRecords(in, digitRecord("1", 3))
	equal(t, d.Dropped("late"), 1)
}

func TestWindowsOfWindowsMoveOnWhenOneTaskBetweenFallsQuiet(t *testing.T) {
	ten := streams.TumblingWindows(10 * time.Millisecond)
	b := streams.NewBuilder()
	showWindows(b.Stream(windowIn).Repartition("spread", streams.Partitions(2), streams.PartitionBy(byDigit)).
		GroupByKey().WindowedBy(ten).Count("inner", streams.FinalResults()).
		Map(func(_ streams.Windowed[string], count int64) (string, int64) { return "all", count }).
		GroupByKey().WindowedBy(ten).Count("outer", streams.FinalResults()))
	d := drive(t, b)
	d.PipeRecords(windowIn, digitRecord("1", 1), digitRecord("0", 2), digitRecord("0", 15), digitRecord("0", 25))
	wantDated(t, d, "all 0-10=2@2")
	equal(t, d.Counts().Dropped, nil)
}

func TestWindowsDoNotTimeOutWhileInputWaitsUpstream(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.Stop().AfterRetries(1, 30*time.Second)))
	showWindows(b.Stream(windowIn).TryMapValues(failOnce("slow")).GroupBy(func(_, _ string) string { return "all" }).
		WindowedBy(streams.TumblingWindows(time.Minute)).Count("rows", streams.FinalResults(), streams.IdleTimeout(2*time.Second)))
	d := drive(t, b)
	d.PipeRecords(windowIn, digitRecord("quick", 1), digitRecord("slow", 2))
	for range 6 {
		d.Advance(5 * time.Second)
		wantDated(t, d)
	}
	d.Advance(2 * time.Second)
	wantDated(t, d, "all 0-60000=2@2")
}
