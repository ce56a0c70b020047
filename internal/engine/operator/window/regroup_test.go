package window_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type windowedCounts = streams.WindowedTable[string, int64]

func plus(a, b int64) int64  { return a + b }
func minus(a, b int64) int64 { return a - b }

func byInitial(key streams.Windowed[string], value int64) (string, int64) { return key.Key[:1], value }

func intoOne(_ streams.Windowed[string], value int64) (string, int64) { return "all", value }

func summing(b *streams.Builder, windows streams.Windows, options ...streams.StepOption) windowedCounts {
	return b.Stream(sales).GroupByKey().WindowedBy(windows).Reduce("sums", plus, options...)
}

// settle lets every partition become idle, so that watermarks pass the quiet ones.
func settle(d *testutil.Driver) {
	d.Advance(time.Second)
	d.Advance(time.Second)
}

func TestARegroupedWindowClosesWithItsSource(t *testing.T) {
	const size, grace = 10 * time.Millisecond, 3 * time.Millisecond
	for name, windows := range map[string]streams.Windows{
		"tumbling": streams.TumblingWindows(size).WithGrace(grace),
		"hopping":  streams.HoppingWindows(size, 2*time.Millisecond).WithGrace(grace),
	} {
		t.Run(name, func(t *testing.T) {
			b, out := streams.NewBuilder(), results("totals", windows)
			summing(b, windows, streams.FinalResults()).
				GroupBy(byInitial).Reduce("initials", plus, nil).
				GroupBy(intoOne).Reduce("totals", plus, nil).To(out)
			d := testutil.NewDriver(t, build(t, b))
			d.PipeAt(sales, "ant", 1, ms(1))
			d.PipeAt(sales, "bee", 2, ms(5))
			d.PipeAt(sales, "ant", 100, ms(12))
			settle(d)
			d.PipeAt(sales, "cat", 4, ms(9))
			d.Restart()
			wantResults(t, d, out)
			d.PipeAt(sales, "bee", 100, ms(13))
			settle(d)
			wantResults(t, d, out, "all 0-10 7")
		})
	}
}

// The task that has the late record holds nothing of its window, so only the grace period protects it.
func TestARegroupedWindowWaitsForEveryTask(t *testing.T) {
	windows := streams.TumblingWindows(10 * time.Millisecond).WithGrace(5 * time.Millisecond)
	in := sales.WithPartitioner(func(key string, _ int) int { return int(key[0] - 'a') })
	b, out := streams.NewBuilder(), results("totals", windows)
	b.Stream(in).GroupByKey().WindowedBy(windows).Reduce("sums", plus, streams.FinalResults()).
		GroupBy(intoOne).Reduce("totals", plus, nil).To(out)
	d := testutil.NewDriver(t, build(t, b), testutil.Partitions(2))
	d.PipeAt(in, "b", 100, ms(14))
	d.PipeAt(in, "a", 1, ms(1))
	d.PipeAt(in, "a", 100, ms(30))
	d.PipeAt(in, "b", 2, ms(9))
	settle(d)
	wantResults(t, d, out)
	d.PipeAt(in, "b", 100, ms(15))
	settle(d)
	wantResults(t, d, out, "all 0-10 3")
}

func TestRegroupedWindowsExpire(t *testing.T) {
	hours := streams.TumblingWindows(time.Hour)
	b := streams.NewBuilder()
	summing(b, hours).GroupBy(intoOne).Count("brief")
	b.Stream(sales).GroupByKey().WindowedBy(hours).Count("kept", streams.WindowRetention(5*time.Hour)).GroupBy(intoOne).Count("lasting")
	d := testutil.NewDriver(t, build(t, b))
	for hour := range 500 {
		d.PipeAt(sales, "a", 1, ms(0).Add(time.Duration(hour)*time.Hour))
	}
	settle(d)
	for store, want := range map[string]int{"brief": 1, "lasting": 5} {
		if rows := storedRows(t, d, store, 0); rows != want {
			t.Errorf("store %s has %d windows after 500 hours, want %d", store, rows, want)
		}
	}
}

func TestUpdatesMoveBetweenTheGroupsOfAWindow(t *testing.T) {
	windows := streams.TumblingWindows(10 * time.Millisecond)
	b, out := streams.NewBuilder(), results("sizes", windows)
	summing(b, windows).GroupBy(func(_ streams.Windowed[string], sum int64) (string, int64) { return fmt.Sprint(sum), sum }).
		Count("sizes").To(out)
	d := testutil.NewDriver(t, build(t, b))
	d.PipeAt(sales, "a", 1, ms(1))
	d.PipeAt(sales, "b", 1, ms(2))
	wantResults(t, d, out, "1 0-10 1", "1 0-10 2")
	d.PipeAt(sales, "a", 1, ms(3))
	wantResults(t, d, out, "1 0-10 1", "2 0-10 1")
	d.PipeAt(sales, "a", 1, ms(10))
	wantResults(t, d, out, "1 10-20 1")
}

func TestRegroupedDaysEqualABatchSum(t *testing.T) {
	london := zone(t, "Europe/London")
	days := streams.CalendarWindows(streams.Days, london).WithGrace(2 * time.Hour)
	closing := []streams.StepOption{streams.FinalResults(), streams.IdleTimeout(time.Minute)}
	for seed := range uint64(8) {
		b, out := streams.NewBuilder(), results("totals", days)
		if seed%2 == 0 {
			summing(b, days, closing...).GroupBy(byInitial).Reduce("totals", plus, nil).To(out)
		} else {
			summing(b, days).GroupBy(byInitial).Reduce("totals", plus, minus, closing...).To(out)
		}
		d := testutil.NewDriver(t, build(t, b), testutil.Partitions(4), testutil.ShuffleTasks(seed), testutil.CommitEvery(7))
		random, want := rand.New(rand.NewPCG(seed, 1)), map[string]int64{}
		for i := range 400 {
			at := instant("2024-10-22T00:00Z").Add(time.Duration(30*i-random.IntN(119)) * time.Minute)
			key := fmt.Sprintf("%c%d", 'a'+random.IntN(3), random.IntN(5))
			want[key[:1]+at.In(london).Format(time.DateOnly)] += int64(i)
			d.Queue(sales, streams.Record[string, int64]{Key: key, Value: int64(i), Time: at})
			if i%90 == 0 {
				d.Commit()
				d.Restart()
			}
		}
		for range 4 {
			d.Advance(time.Minute)
		}
		got := map[string]int64{}
		for _, r := range d.Read(out) {
			day := r.Key.Key + r.Key.Start.In(london).Format(time.DateOnly)
			if _, repeated := got[day]; repeated {
				t.Errorf("seed %d: %s has two results", seed, day)
			}
			got[day] = r.Value
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("seed %d (-want +got):\n%s", seed, diff)
		}
	}
}

func TestQueriesFindARegroupedWindowByItsGroup(t *testing.T) {
	b := streams.NewBuilder()
	summing(b, streams.TumblingWindows(time.Hour)).GroupBy(byInitial).Reduce("totals", plus, minus)
	d := testutil.NewDriver(t, build(t, b), testutil.Partitions(5))
	keys := []string{"a", "b", "c", "d", "e", "f"}
	for _, key := range keys {
		d.PipeAt(sales, key+"1", 1, ms(1))
		d.PipeAt(sales, key+"2", 2, ms(1))
	}
	store, err := d.Stores().Window[string, int64]("totals")
	must(t, err)
	for _, key := range keys {
		if total, _, err := store.Get(t.Context(), key, ms(0)); total != 3 || err != nil {
			t.Errorf("group %s has %d, %v; want 3", key, total, err)
		}
	}
}

func TestARowThatFailsLeavesNoTraceInItsGroup(t *testing.T) {
	windows := streams.TumblingWindows(10 * time.Millisecond)
	b, out := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead"))), results("totals", windows)
	add := func(_ context.Context, _ string, value, sum int64) (int64, error) {
		if value < 0 {
			return 0, errors.New("negative")
		}
		return sum + value, nil
	}
	summing(b, windows, streams.FinalResults()).GroupBy(byInitial).TryAggregate("totals", func() int64 { return 0 }, add, nil).To(out)
	d := testutil.NewDriver(t, build(t, b))
	for key, value := range map[string]int64{"a1": 1, "a2": -1, "a3": 2, "b": -1} {
		d.PipeAt(sales, key, value, ms(1))
	}
	d.PipeAt(sales, "a1", 1, ms(10))
	settle(d)
	wantResults(t, d, out, "a 0-10 3")
	if failed := d.Dropped("process error"); failed != 2 {
		t.Errorf("%d rows failed, want 2", failed)
	}
}

func TestRegroupingMistakes(t *testing.T) {
	hours := streams.TumblingWindows(time.Hour)
	for want, describe := range map[string]func(*streams.Builder){
		"no two keys share one":     func(b *streams.Builder) { summing(b, streams.SlidingWindows(time.Hour)).GroupBy(intoOne).Count("n") },
		"do not share a wall clock": func(b *streams.Builder) { summing(b, hours.ByWallClock()).GroupBy(intoOne).Count("n") },
		"a function is nil":         func(b *streams.Builder) { summing(b, hours).GroupBy(intoOne).Reduce("n", plus, nil) },
		"IdleTimeout has no effect": func(b *streams.Builder) {
			summing(b, hours, streams.FinalResults()).GroupBy(intoOne).Count("n", streams.IdleTimeout(time.Hour))
		},
	} {
		b := streams.NewBuilder()
		describe(b)
		wantMistake(t, b, want)
	}
}
