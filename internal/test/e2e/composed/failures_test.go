package composed

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// A failure replays the task, which starts an interval or a timeout again. Commits go on meanwhile.
func TestABadResultOnTheWallClockIsSkippedBesideTraffic(t *testing.T) {
	const wait = 20 * time.Second
	hours, final := streams.TumblingWindows(time.Hour), streams.FinalResults()
	for name, step := range map[string]func(amounts) amounts{
		"early results": func(in amounts) amounts {
			return streams.EarlyResults(in.GroupByKey().WindowedBy(hours).Reduce("sums", plus, final), wait).
				Map(func(key streams.Windowed[string], r streams.WindowResult[int64]) (string, int64) {
					return key.Key, r.Value
				})
		},
		"idle windows": func(in amounts) amounts {
			return in.GroupByKey().WindowedBy(hours).Reduce("sums", plus, final, streams.IdleTimeout(wait)).Map(withoutWindow)
		},
		"idle sort": func(in amounts) amounts { return in.InOrder("sorted", time.Hour, streams.IdleTimeout(wait)).Records },
	} {
		t.Run(name, func(t *testing.T) {
			b := deadLettering()
			// The merge puts the busy topic in the same task.
			step(b.Stream(numbers("in"))).MapValues(positive).
				Merge(b.Stream(numbers("busy")).Filter(func(string, int64) bool { return false })).To(numbers("out"))
			d := testutil.NewDriver(t, build(t, b))
			d.PipeRecords(numbers("in"),
				amount{Key: "a", Value: 1, Time: ms(1)}, amount{Key: "b", Value: -1, Time: ms(2)}, amount{Key: "c", Value: 3, Time: ms(3)})
			for range 3 * wait / time.Second {
				d.PipeAt(numbers("busy"), "x", 0, ms(4))
				d.Advance(time.Second)
			}
			apptest.Equal(t, values(d, numbers("out")), []int64{1, 3})
			apptest.Equal(t, len(d.Read(text("dead"))), 1)
		})
	}
}

type described = streams.Stream[string, string]

func describe[K, V any](results streams.Stream[K, V]) described {
	return results.DropTombstones().Map(func(key K, value V) (string, string) { return fmt.Sprint(key), fmt.Sprint(value) })
}

func byRemainder(_ string, value int64) string { return fmt.Sprint(value % 5) }

// program meets each negative value in one of its functions. Only the last result of a key counts in a table.
type program struct {
	table bool
	steps func(b *streams.Builder, in amounts) described
}

func programs() map[string]program {
	idle, final := streams.IdleTimeout(time.Minute), streams.FinalResults()
	hops := streams.HoppingWindows(40*time.Millisecond, 15*time.Millisecond).WithOffset(7 * time.Millisecond)
	oneGroup := func(string, int64) string { return "all" }
	rare := func(_ string, value int64) bool { return value > 0 && value%11 == 0 }
	combined := func(in amounts, options ...streams.StepOption) windows {
		add := func(_ string, value, sum int64) int64 { return sum + positive(value) }
		return in.GroupBy(byRemainder).WindowedBy(hops).
			Aggregate("sums", func() int64 { return 0 }, add, append(options, streams.CombineWith(plus))...)
	}
	byParity := func(_ streams.Windowed[string], sum int64) (string, int64) { return fmt.Sprint(sum % 2), sum }
	sorted := func(in amounts) streams.Ordered[string, int64] {
		return in.SelectKey(byRemainder).InOrder("sorted", 0, idle)
	}
	return map[string]program{
		"combined, regrouped, ranked and previewed": {steps: func(_ *streams.Builder, in amounts) described {
			top := combined(in, final, idle).GroupBy(byParity).Reduce("parities", plus, nil).TopN("top", 1, oneGroup, itself)
			return describe(streams.EarlyResults(top, time.Second).
				Filter(func(_ streams.Windowed[string], r streams.WindowResult[[]streams.Pair[string, int64]]) bool {
					return r.Final
				}))
		}},
		"combined updates, suppressed and ranked": {table: true, steps: func(_ *streams.Builder, in amounts) described {
			top := combined(in).Suppress("calm", 50*time.Millisecond, idle).TopN("top", 2, oneGroup, itself)
			return describe(streams.AsTable(top).ToStream())
		}},
		"distinct": {steps: func(_ *streams.Builder, in amounts) described {
			id := func(_ string, value int64) int64 { return positive(value) % 7 }
			counts := in.GroupBy(byRemainder).WindowedBy(hops).CountDistinct("distinct", id, final, idle)
			return describe(streams.AsTable(counts.GroupBy(intoOne).Reduce("totals", plus, nil)).ToStream())
		}},
		"rolling and a pattern, beside a step that fails": {steps: func(_ *streams.Builder, in amounts) described {
			ordered := sorted(in)
			sums := describe(ordered.Rolling(streams.LastRecords(20).Within(90*time.Millisecond)).Reduce("recent", plus))
			even := func(value int64) bool { return value%2 == 0 }
			found := streams.FindPattern(ordered, "evens", streams.NewPattern("even", even).Repeat(3, 3).Within(30*time.Millisecond))
			return sums.Merge(describe(found.Complete)).Merge(describe(found.TimedOut)).Merge(describe(ordered.Records.MapValues(positive)))
		}},
		"a table's ranking": {table: true, steps: func(_ *streams.Builder, in amounts) described {
			// A bad row has a key of its own, so that it replaces no other.
			rows := in.SelectKey(func(key string, value int64) string { return fmt.Sprint(key, value%4, value < 0) }).ToTable("rows")
			return describe(rows.TopN("top", 3, oneGroup, positive).ToStream())
		}},
		"a waiting join whose joiner fails": {steps: func(_ *streams.Builder, in amounts) described {
			rows := in.Filter(rare).Repartition("spread").ToTable("rows", streams.Versioned(time.Hour))
			join := func(value int64, row streams.Optional[int64]) int64 { return 1000*positive(value) + row.Value }
			// A stream can wait for a table that it fills only behind a repartition of its own.
			return describe(in.Repartition("stream").LeftJoinTable("joined", rows, join, streams.JoinWait(60*time.Millisecond), idle))
		}},
		"a waiting join, and batched calls": {steps: func(b *streams.Builder, in amounts) described {
			rows := in.Filter(rare).ToTable("rows", streams.Versioned(time.Hour))
			join := func(value, row int64) int64 { return 1000*value + row }
			joined := in.SelectKey(func(key string, _ int64) string { return key }).
				JoinTable("joined", rows, join, streams.JoinWait(60*time.Millisecond), idle)
			call := func(_ context.Context, batch []amount) (results []streams.CallResult[int64], _ error) {
				for _, r := range batch {
					results = append(results, streams.CallResult[int64]{Value: positive(r.Value)})
				}
				return results, nil
			}
			return describe(joined.MapBatchesAsync("calls", call, streams.BatchSize(8)))
		}},
	}
}

// run returns the sorted results.
func (p program) run(t *testing.T, input []amount, restartEvery int, options ...testutil.DriverOption) (results []string) {
	t.Helper()
	b := deadLettering()
	p.steps(b, b.Stream(numbers("in"))).To(text("out"))
	d := testutil.NewDriver(t, build(t, b), options...)
	defer d.Close()
	for i, r := range input {
		d.Queue(numbers("in"), r)
		if i%restartEvery == restartEvery-1 {
			d.Commit()
			d.Restart()
		}
	}
	for range 8 {
		d.Advance(time.Minute)
	}
	last := map[string]string{}
	for _, r := range d.Read(text("out")) {
		last[r.Key] = r.Value
		if !p.table {
			results = append(results, r.Key+" "+r.Value)
		}
	}
	if p.table {
		for key, value := range last {
			results = append(results, key+" "+value)
		}
	}
	slices.Sort(results)
	return results
}

func TestBadRecordsLeaveNoTrace(t *testing.T) {
	for name, p := range programs() {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(3) {
				random := rand.New(rand.NewPCG(seed, 1))
				var all, good []amount
				for i := range int64(200) {
					r := amount{Key: fmt.Sprint(random.IntN(6)), Value: 1 + random.Int64N(900), Time: ms(2 * i)}
					if random.IntN(12) == 0 {
						r.Value = -5 * r.Value
					} else {
						good = append(good, r)
					}
					all = append(all, r)
				}
				want := p.run(t, good, len(good))
				if len(want) == 0 {
					t.Fatal("the program has no results")
				}
				got := p.run(t, all, 70, testutil.Partitions(3), testutil.ShuffleTasks(seed), testutil.CommitEvery(1+random.IntN(30)))
				apptest.Equal(t, got, want)
			}
		})
	}
}

func TestABadUpdateThatARegroupingNeedsStopsACombinedStep(t *testing.T) {
	b := deadLettering()
	b.Stream(numbers("in")).GroupBy(byRemainder).WindowedBy(streams.TumblingWindows(time.Hour)).Reduce("sums", plus, streams.Combine()).
		GroupBy(func(_ streams.Windowed[string], sum int64) (string, int64) { return "all", positive(sum) }).Reduce("totals", plus, minus)
	d := testutil.NewDriver(t, build(t, b))
	apptest.WantError(t, d.TryPipeRecords(numbers("in"), amount{Key: "a", Value: -5, Time: ms(1)}), "a bad value", "partial result")
}
