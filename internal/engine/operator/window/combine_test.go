package window_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/engine/driver"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type sale = streams.Record[string, int64]

func groupedByInitial(b *streams.Builder) streams.GroupedStream[string, int64] {
	return b.Stream(sales).GroupBy(func(key string, _ int64) string { return key[:1] })
}

func zero() int64 { return 0 }

func TestCombinedWindowsHaveTheSameResults(t *testing.T) {
	for name, windows := range map[string]streams.Windows{
		"tumbling": streams.TumblingWindows(5 * time.Hour),
		"hopping":  streams.HoppingWindows(7*time.Hour, 3*time.Hour).WithOffset(time.Hour),
		"calendar": streams.CalendarWindows(streams.Days, zone(t, "Europe/London")),
	} {
		run := func(options ...streams.StepOption) (got []string) {
			b, out := streams.NewBuilder(), results("out", windows)
			options = append(options, streams.FinalResults(), streams.IdleTimeout(time.Minute))
			groupedByInitial(b).WindowedBy(windows.WithGrace(time.Hour)).Reduce("sums", plus, options...).To(out)
			d := testutil.NewDriver(t, build(t, b), testutil.Partitions(3), testutil.CommitEvery(40), testutil.ShuffleTasks(1))
			random := rand.New(rand.NewPCG(1, 2))
			for i := range 600 {
				at := instant("2024-10-25T00:00Z").Add(time.Duration(10*i-random.IntN(59)) * time.Minute)
				d.Queue(sales, sale{Key: fmt.Sprint(random.IntN(2), i), Value: int64(i), Time: at})
			}
			d.Advance(time.Minute)
			d.Advance(time.Minute)
			for _, r := range d.Read(out) {
				got = append(got, fmt.Sprint(r.Key, r.Value, r.Time, r.Headers))
			}
			slices.Sort(got)
			return got
		}
		want := run()
		if diff := cmp.Diff(want, run(streams.Combine())); diff != "" || len(want) < 10 {
			t.Errorf("%s, of %d results (-plain +combined):\n%s", name, len(want), diff)
		}
	}
}

func TestAPaneSendsOneRecordAndCountsAllThatAreLate(t *testing.T) {
	windows := streams.TumblingWindows(10 * time.Millisecond)
	b, out := streams.NewBuilder(), results("out", windows)
	// Unlike GroupBy, this keeps tombstones, which a count in windows takes.
	b.Stream(sales).MapRecords(func(_ context.Context, r sale) (sale, error) {
		r.Key = r.Key[:1]
		return r, nil
	}).GroupByKey(streams.KeySerde(serde.String())).WindowedBy(windows).Count("n", streams.Combine()).To(out)
	d := testutil.NewDriver(t, build(t, b), testutil.CommitEvery(100))
	d.PipeRecords(sales, sale{Key: "a1", Time: ms(1)}, sale{Key: "a2", Time: ms(3), NullValue: true}, sale{Key: "a3", Time: ms(2)})
	d.Commit()
	wantResults(t, d, out, "a 0-10 3")

	// These bytes are a stored format.
	sent := d.Read(streams.NewTopic("test-n-combined-repartition", serde.String(), serde.Int64()))
	want := []sale{{Key: "a", Value: 3, Time: ms(3), Headers: []serde.Header{{Key: "__millrace.records", Value: []byte("3")}}}}
	if diff := cmp.Diff(want, sent); diff != "" {
		t.Errorf("partial results (-want +got):\n%s", diff)
	}

	d.PipeAt(sales, "a", 0, ms(20))
	d.Commit()
	settle(d)
	d.PipeRecords(sales, sale{Key: "a1", Time: ms(1)}, sale{Key: "a2", Time: ms(2)})
	d.Commit()
	if late := d.Dropped("late"); late != 2 {
		t.Errorf("%d records were counted as late, want 2", late)
	}
}

var errBad = errors.New("bad value")

func addPositive(_ context.Context, _ string, value, sum int64) (int64, error) {
	if value < 0 {
		return 0, errBad
	}
	return sum + value, nil
}

func deadLettering() *streams.Builder {
	dead := streams.DeadLetter("dead")
	return streams.NewBuilder(streams.OnDecodeError(dead), streams.OnProcessError(dead), streams.OnProduceError(dead))
}

func wantDeadLetters(t *testing.T, d *testutil.Driver, want ...string) {
	t.Helper()
	var got []string
	for _, r := range d.Read(streams.NewTopic("dead", serde.String(), serde.String())) {
		got = append(got, fmt.Sprintf("%.2s %x", strings.TrimRight(r.Key, "\x00"), r.Value))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("dead letters (-want +got):\n%s", diff)
	}
}

// combinedSums adds a combined sum, with or without windows, and returns its updates.
func combinedSums(b *streams.Builder, windowed bool, merge func(a, b int64) int64) streams.Stream[string, int64] {
	if !windowed {
		return groupedByInitial(b).TryAggregate("sums", zero, addPositive, streams.CombineWith(merge)).ToStream()
	}
	return groupedByInitial(b).WindowedBy(streams.TumblingWindows(time.Hour)).
		TryAggregate("sums", zero, addPositive, streams.CombineWith(merge)).Map(byInitial)
}

func TestCombineBesideDeadLetters(t *testing.T) {
	out := streams.NewTopic("out", serde.String(), serde.Int64())
	lastSum := func(d *testutil.Driver) int64 {
		updates := d.Read(out)
		return updates[len(updates)-1].Value
	}
	pipe := func(d *testutil.Driver, values ...int64) {
		var records []sale
		for i, value := range values {
			records = append(records, sale{Key: fmt.Sprint("a", i), Value: value, Time: ms(1)})
		}
		d.PipeRecords(sales, records...)
		d.Commit()
	}
	for _, windowed := range []bool{false, true} {
		t.Run(fmt.Sprint("a bad record is skipped alone, windowed=", windowed), func(t *testing.T) {
			b := deadLettering()
			combinedSums(b, windowed, plus).To(out)
			d := testutil.NewDriver(t, build(t, b), testutil.CommitEvery(100))
			d.PipeAt(streams.NewTopic("sales", serde.String(), serde.String()), "a9", "?", ms(1))
			pipe(d, 1, 2, -1, 4)
			if sum := lastSum(d); sum != 7 {
				t.Errorf("the sum is %d, want 7", sum)
			}
			wantDeadLetters(t, d, "a9 3f", "a2 ffffffffffffffff")
		})
		t.Run(fmt.Sprint("a bad update loses no record, windowed=", windowed), func(t *testing.T) {
			b := deadLettering()
			combinedSums(b, windowed, plus).TryMapValues(func(_ context.Context, _ string, sum int64) (int64, error) {
				if sum == 3 {
					return 0, errBad
				}
				return sum, nil
			}).To(out)
			d := testutil.NewDriver(t, build(t, b), testutil.CommitEvery(100))
			pipe(d, 1, 2)
			pipe(d, 4)
			if sum := lastSum(d); sum != 7 {
				t.Errorf("the sum is %d, want 7", sum)
			}
			wantDeadLetters(t, d, "a 0000000000000003")
		})
		t.Run(fmt.Sprint("a partial result is never skipped, windowed=", windowed), func(t *testing.T) {
			b := deadLettering()
			combinedSums(b, windowed, func(sum, partial int64) int64 {
				if partial == 3 {
					panic(errBad)
				}
				return sum + partial
			}).To(out)
			d := testutil.NewDriver(t, build(t, b))
			pipe(d, 4)
			err := d.TryPipeRecords(sales, sale{Key: "a", Value: 3, Time: ms(1)})
			if err == nil || !strings.Contains(err.Error(), "would lose all the records in it") {
				t.Errorf("the failure is %v, want one that refuses to skip", err)
			}
		})
	}
}

func TestABuildersDefaultDoesNotCombineWindows(t *testing.T) {
	b := streams.NewBuilder(streams.StepDefaults(streams.Combine()))
	groupedByInitial(b).WindowedBy(streams.TumblingWindows(time.Hour)).Count("n")
	if text := build(t, b).Describe(); !strings.Contains(text, "n-repartition") {
		t.Errorf("the topology has lost its repartition topic:\n%s", text)
	}
}

func TestCombinedSessionsHaveTheSameResults(t *testing.T) {
	add := func(_ string, value, sum int64) int64 { return sum + value }
	merge := func(_ string, sum, other int64) int64 { return sum + other }
	out := streams.NewTopic("out", streams.SessionSerde(serde.String()), serde.Int64())
	for seed := range uint64(6) {
		run := func(options ...streams.StepOption) (got []string, shuffled int) {
			b := streams.NewBuilder()
			sessions := groupedByInitial(b).SessionedBy(streams.SessionWindows(20 * time.Millisecond).WithGrace(10 * time.Millisecond))
			topic := map[int]string{0: "test-sums-repartition", 1: "test-sums-combined-repartition"}[len(options)]
			options = append(options, streams.FinalResults(), streams.IdleTimeout(time.Minute), streams.InMemory())
			switch seed % 3 {
			case 0:
				sessions.Count("sums", options...).To(out)
			case 1:
				sessions.Reduce("sums", plus, options...).To(out)
			default:
				sessions.Aggregate("sums", zero, add, merge, options...).To(out)
			}
			d := testutil.NewDriver(t, build(t, b), testutil.Partitions(3), testutil.CommitEvery(40), testutil.ShuffleTasks(seed))
			random, now := rand.New(rand.NewPCG(seed, 2)), int64(1000)
			for i := range 600 {
				now += random.Int64N(3) + random.Int64N(8)/7*random.Int64N(25)
				d.Queue(sales, sale{Key: fmt.Sprint(random.IntN(2), i), Value: int64(i), Time: ms(now - random.Int64N(10))})
			}
			d.Advance(time.Minute)
			d.Advance(time.Minute)
			for _, r := range d.Read(out) {
				got = append(got, fmt.Sprint(r.Key, r.Value, r.Time, r.Headers))
			}
			slices.Sort(got)
			shuffled, _ = written(d, topic)
			return got, shuffled
		}
		want, plain := run()
		got, combined := run(streams.Combine())
		if diff := cmp.Diff(want, got); diff != "" || len(want) < 10 || combined >= plain {
			t.Errorf("seed %d sent %d records for %d, and has %d results (-plain +combined):\n%s", seed, combined, plain, len(want), diff)
		}
	}
}

func TestCombinedSessionsRefuseAnInitialValueThatCounts(t *testing.T) {
	b := streams.NewBuilder()
	sum := func(_ string, a, b int64) int64 { return a + b }
	groupedByInitial(b).SessionedBy(streams.SessionWindows(time.Minute)).
		Aggregate("sums", func() int64 { return 100 }, sum, sum, streams.Combine())
	_, err := driver.New((*topology.Handle)(build(t, b)).Plan(), driver.Config{App: "test", Partitions: 1, CommitEvery: 1})
	if err == nil || !strings.Contains(err.Error(), "counts for nothing") {
		t.Errorf("the start returned %v", err)
	}
}

func TestAWallClockWindowTakesOnePartialResultForAllTimestamps(t *testing.T) {
	b, minutes := streams.NewBuilder(), streams.TumblingWindows(time.Minute).ByWallClock()
	out, start := results("out", minutes), instant("2026-01-01T09:00Z")
	groupedByInitial(b).WindowedBy(minutes).Count("n", streams.Combine(), streams.FinalResults()).To(out)
	d := testutil.NewDriver(t, build(t, b), testutil.ClockAt(start), testutil.CommitEvery(100))
	d.PipeRecords(sales, sale{Key: "a1", Time: ms(1)}, sale{Key: "a2", Time: start}, sale{Key: "a3", Time: start.Add(time.Hour)})
	d.Advance(time.Minute)
	wantResults(t, d, out, result("a", start, start.Add(time.Minute), 3))
	if partials, _ := written(d, "test-n-combined-repartition"); partials != 1 {
		t.Errorf("%d partial results were sent, want 1", partials)
	}
}

func TestCombineMistakes(t *testing.T) {
	hours := streams.TumblingWindows(time.Hour)
	b := deadLettering()
	grouped := groupedByInitial(b)
	grouped.WindowedBy(streams.SlidingWindows(time.Hour)).Count("sliding", streams.Combine())
	grouped.Late(grouped.WindowedBy(hours).Count("late", streams.Combine()))
	grouped.WindowedBy(hours).TryReduce("fallible", addPositive, streams.Combine())
	_, err := b.Build()
	for _, want := range []string{"sliding windows cannot be combined", "remove Late, or Combine", "use TryAggregate with CombineWith"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Build returned %v, want an error with %q", err, want)
		}
	}
}
