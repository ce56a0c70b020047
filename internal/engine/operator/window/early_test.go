package window_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func driveEarly(t *testing.T, options ...testutil.DriverOption) (d *testutil.Driver, read func() []string) {
	t.Helper()
	windows := streams.TumblingWindows(10 * time.Millisecond)
	out := streams.NewTopic("out", streams.WindowedSerde(serde.String(), windows), serde.JSON[streams.WindowResult[int64]]())
	b := streams.NewBuilder()
	streams.EarlyResults(summing(b, windows, streams.FinalResults()), time.Minute).To(out)
	d = testutil.NewDriver(t, build(t, b), options...)
	return d, func() (got []string) {
		for _, r := range d.Read(out) {
			got = append(got, fmt.Sprint(result(r.Key.Key, r.Key.Start, r.Key.End, r.Value.Value), " ", r.Value.Final))
		}
		return got
	}
}

func TestEarlyResultsArePacedAndMarked(t *testing.T) {
	d, read := driveEarly(t)
	want := func(want ...string) {
		t.Helper()
		if diff := cmp.Diff(want, read()); diff != "" {
			t.Fatalf("results (-want +got):\n%s", diff)
		}
	}
	d.PipeAt(sales, "b", 1, ms(1))
	d.PipeAt(sales, "a", 1, ms(2))
	d.PipeAt(sales, "a", 2, ms(3))
	d.Advance(time.Minute - time.Millisecond)
	want()
	d.Advance(time.Millisecond)
	want("a 0-10 3 false", "b 0-10 1 false")

	d.PipeAt(sales, "a", 4, ms(4))
	want()
	d.Advance(time.Minute)
	want("a 0-10 7 false")
	d.Advance(time.Hour)
	want()

	// A restart forgets which rows have changed, so it repeats them all.
	d.Restart()
	d.PipeAt(sales, "a", 8, ms(5))
	d.Advance(time.Minute)
	want("a 0-10 15 false", "b 0-10 1 false")

	// No early result follows a window's final one.
	d.PipeAt(sales, "b", 1, ms(6))
	d.PipeAt(sales, "c", 1, ms(10))
	d.Advance(time.Minute)
	want("a 0-10 15 true", "b 0-10 2 true", "c 10-20 1 false")
}

func TestMoreEarlyResultsThanATaskListsAllLeaveOnce(t *testing.T) {
	const keys = 25_000
	d, read := driveEarly(t, testutil.CommitEvery(keys))
	records := make([]streams.Record[string, int64], keys)
	for i := range records {
		records[i] = streams.Record[string, int64]{Key: fmt.Sprint(i), Value: 1, Time: ms(1)}
	}
	d.PipeRecords(sales, records...)
	d.Advance(time.Minute)
	got, distinct := read(), map[string]bool{}
	for _, r := range got {
		distinct[r] = true
	}
	if len(got) != keys || len(distinct) != keys {
		t.Errorf("%d early results left, %d of them distinct; want %d", len(got), len(distinct), keys)
	}
}

func TestEarlyResultMistakes(t *testing.T) {
	hours, final := streams.TumblingWindows(time.Hour), streams.FinalResults()
	for want, describe := range map[string]func(*streams.Builder){
		"give its aggregate FinalResults": func(b *streams.Builder) { streams.EarlyResults(summing(b, hours), time.Second) },
		"the interval is 0s":              func(b *streams.Builder) { streams.EarlyResults(summing(b, hours, final), 0) },
		"call EarlyResults once": func(b *streams.Builder) {
			sums := summing(b, hours, final)
			streams.EarlyResults(sums, time.Second)
			streams.EarlyResults(sums, time.Minute)
		},
		"a session's key changes": func(b *streams.Builder) {
			streams.EarlyResults(b.Stream(sales).GroupByKey().SessionedBy(streams.SessionWindows(time.Hour)).Count("n", final), time.Second)
		},
	} {
		b := streams.NewBuilder()
		describe(b)
		wantMistake(t, b, want)
	}
}

func TestAnEarlyResultThatFailsIsSkippedAlone(t *testing.T) {
	windows := streams.TumblingWindows(10 * time.Millisecond)
	b, out := deadLettering(), results("out", windows)
	streams.EarlyResults(summing(b, windows, streams.FinalResults()), time.Minute).
		TryMapValues(func(_ context.Context, _ streams.Windowed[string], r streams.WindowResult[int64]) (int64, error) {
			if r.Value < 0 {
				return 0, errBad
			}
			return r.Value, nil
		}).To(out)
	d := testutil.NewDriver(t, build(t, b))
	for key, value := range map[string]int64{"a": 1, "b1": -1, "c": 3} {
		d.PipeAt(sales, key, value, ms(1))
	}
	d.Advance(time.Minute)
	wantResults(t, d, out, "a 0-10 1", "c 0-10 3")
	wantDeadLetters(t, d, "b1 ffffffffffffffff")
}
