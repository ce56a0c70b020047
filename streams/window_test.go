package streams_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var windowIn, windowOut = textTopic("in"), textTopic("out")

// showWindows writes a table's changes to windowOut, as "key start-end=value".
func showWindows[V any](table streams.WindowedTable[string, V]) {
	streams.AsTable(table).ToStream().MapRecords(func(_ context.Context, r streams.Record[streams.Windowed[string], V]) (text, error) {
		return text{Key: windowName(r.Key), Value: fmt.Sprint(r.Value), NullValue: r.NullValue, Headers: r.Headers}, nil
	}).To(windowOut)
}

func windowName(w streams.Windowed[string]) string {
	return fmt.Sprintf("%s %d-%d", w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
}

// wantDated checks the new records of windowOut, as "key=value@time".
func wantDated(t testing.TB, d *testutil.Driver, want ...string) {
	t.Helper()
	equal(t, readDated(d), want)
}

func readDated(d *testutil.Driver) []string {
	records := d.Read(windowOut)
	got := pairs(records)
	for i, r := range records {
		got[i] += fmt.Sprintf("@%d", r.Time.UnixMilli())
	}
	return got
}

func pipeMillis(d *testutil.Driver, key, value string, at int64) {
	d.PipeAt(windowIn, key, value, time.UnixMilli(at))
}

func joinText(acc, value string) string { return acc + value }

func driveWindows(t testing.TB, windows streams.Windows, options ...streams.StepOption) *testutil.Driver {
	t.Helper()
	b := streams.NewBuilder()
	showWindows(b.Stream(windowIn).GroupByKey().WindowedBy(windows).Reduce("rows", joinText, options...))
	return drive(t, b)
}

func driveSessions(t testing.TB, sessions streams.Sessions, options ...streams.StepOption) *testutil.Driver {
	t.Helper()
	b := streams.NewBuilder()
	showWindows(b.Stream(windowIn).GroupByKey().SessionedBy(sessions).Reduce("rows", joinText, options...))
	return drive(t, b)
}

func pendingResults(d *testutil.Driver) (total int64) {
	for _, p := range d.Counts().Pending {
		total += p.Count
	}
	return total
}

func TestWindowsTumbleAndCloseAfterGrace(t *testing.T) {
	d := driveWindows(t, streams.TumblingWindows(10*time.Millisecond).WithGrace(5*time.Millisecond))
	pipeMillis(d, "a", "A", 9)
	pipeMillis(d, "a", "B", 10)
	pipeMillis(d, "b", "C", 14)
	pipeMillis(d, "a", "D", 0)
	pipeMillis(d, "b", "E", 15)
	pipeMillis(d, "a", "F", 9)
	wantDated(t, d, "a 0-10=A@9", "a 10-20=B@10", "b 10-20=C@14", "a 0-10=AD@9", "b 10-20=CE@15")
	equal(t, d.Dropped("late"), 1)
}

func TestWindowsHopOldestFirstAndNeverBeforeTheEpoch(t *testing.T) {
	d := driveWindows(t, streams.HoppingWindows(10*time.Millisecond, 4*time.Millisecond))
	pipeMillis(d, "a", "A", 1)
	pipeMillis(d, "a", "B", 9)
	pipeMillis(d, "a", "C", 10)
	pipeMillis(d, "a", "D", 5)
	wantDated(t, d, "a 0-10=A@1", "a 0-10=AB@9", "a 4-14=B@9", "a 8-18=B@9", "a 4-14=BC@10", "a 8-18=BC@10", "a 4-14=BCD@10")
	equal(t, d.Dropped("late"), 0)
	equal(t, d.Dropped("late for some of its windows"), 1)
}

func TestWindowsSlideInJavasOrder(t *testing.T) {
	d := driveWindows(t, streams.SlidingWindows(10*time.Millisecond).WithGrace(time.Second))
	pipeMillis(d, "a", "A", 20)
	pipeMillis(d, "a", "B", 26)
	wantDated(t, d, "a 10-20=A@20", "a 21-31=B@26", "a 16-26=AB@26")
	pipeMillis(d, "a", "C", 23)
	wantDated(t, d, "a 21-31=BC@26", "a 16-26=ABC@26", "a 13-23=AC@23", "a 24-34=B@26")
}

func TestSessionsMergeAndTombstoneWhatTheyReplace(t *testing.T) {
	d := driveSessions(t, streams.SessionWindows(10*time.Millisecond).WithGrace(time.Second))
	pipeMillis(d, "a", "A", 0)
	pipeMillis(d, "a", "B", 0)
	pipeMillis(d, "a", "C", 20)
	pipeMillis(d, "a", "D", 10)
	wantDated(t, d, "a 0-0=A@0", "a 0-0=AB@0", "a 20-20=C@20", "a 0-0=null@0", "a 20-20=null@20", "a 0-20=ABCD@20")
}

func TestSessionsThatGrowWithinACommitCostNoTombstones(t *testing.T) {
	for want, options := range map[int][]streams.StepOption{1: nil, 199: {streams.EmitEveryUpdate()}} {
		b := streams.NewBuilder()
		showWindows(b.Stream(windowIn).GroupByKey().SessionedBy(streams.SessionWindows(time.Second)).Count("rows", options...))
		d := drive(t, b, testutil.CommitEvery(1000))
		for at := range int64(100) {
			pipeMillis(d, "a", "A", at)
		}
		d.Commit()
		got := readDated(d)
		equal(t, len(got), want)
		equal(t, got[len(got)-1], "a 0-99=100@99")
	}
}

func TestSessionsStayOpenForTheGapWithNoGrace(t *testing.T) {
	b := streams.NewBuilder()
	showWindows(b.Stream(windowIn).GroupByKey().SessionedBy(streams.SessionWindows(10*time.Millisecond)).
		Count("rows", streams.FinalResults()))
	d := drive(t, b)
	pipeMillis(d, "a", "A", 0)
	pipeMillis(d, "b", "B", 8)
	pipeMillis(d, "a", "C", 5)
	pipeMillis(d, "b", "D", 15)
	wantDated(t, d)
	pipeMillis(d, "b", "E", 16)
	wantDated(t, d, "a 0-5=2@5")
	equal(t, d.Dropped("late"), 0)
}

func TestSessionsMergeAtExactlyTheGapWhateverOtherKeysDo(t *testing.T) {
	d := driveSessions(t, streams.SessionWindows(10*time.Millisecond))
	pipeMillis(d, "a", "A", 0)
	pipeMillis(d, "b", "B", 10)
	pipeMillis(d, "a", "C", 10)
	wantDated(t, d, "a 0-0=A@0", "b 10-10=B@10", "a 0-0=null@0", "a 0-10=AC@10")
}

func TestWindowsSurviveAFutureTimestampWithMaxFuture(t *testing.T) {
	b := streams.NewBuilder()
	showWindows(b.Stream(windowIn, streams.MaxFuture(time.Hour)).GroupByKey().
		WindowedBy(streams.TumblingWindows(time.Minute)).Count("rows"))
	d := drive(t, b)
	pipeMillis(d, "a", "", 10_000)
	d.PipeAt(windowIn, "b", "", time.Date(2099, time.January, 1, 0, 0, 0, 0, time.UTC))
	pipeMillis(d, "a", "", 20_000)
	wantDated(t, d, "a 0-60000=1@10000", "a 0-60000=2@20000")
	equal(t, d.Dropped("timestamp too far in the future"), 1)
}

func TestWindowsWaitWhenTrafficStops(t *testing.T) {
	d := driveWindows(t, streams.TumblingWindows(time.Minute), streams.FinalResults())
	pipeMillis(d, "a", "A", 10_000)
	pipeMillis(d, "a", "B", 20_000)
	d.Advance(time.Hour)
	wantDated(t, d)
	equal(t, d.Counts().Pending, []streams.Pending{{Step: "windowed-reduce rows", Count: 1}})
}

func TestWindowsCloseOnceOnTheIdleTimeout(t *testing.T) {
	d := driveWindows(t, streams.TumblingWindows(time.Minute), streams.FinalResults(), streams.IdleTimeout(time.Minute))
	pipeMillis(d, "a", "A", 10_000)
	d.Advance(59 * time.Second)
	pipeMillis(d, "a", "B", 20_000)
	d.Advance(59 * time.Second)
	wantDated(t, d)
	d.Advance(time.Second)
	wantDated(t, d, "a 0-60000=AB@20000")
	equal(t, pendingResults(d), 0)

	// Further silences must not push time on, or the next window would be lost too.
	for range 3 {
		d.Restart()
		pipeMillis(d, "a", "late", 30_000)
		d.Advance(time.Hour)
	}
	pipeMillis(d, "a", "C", 60_000)
	d.Advance(time.Hour)
	wantDated(t, d, "a 60000-120000=C@60000")
	equal(t, d.Dropped("late"), 3)
}

func TestWindowsRememberEventTimeAcrossARestart(t *testing.T) {
	d := driveWindows(t, streams.TumblingWindows(10*time.Second))
	pipeMillis(d, "a", "A", 1000)
	pipeMillis(d, "a", "B", 25_000)
	d.Restart()
	pipeMillis(d, "a", "C", 2000)
	wantDated(t, d, "a 0-10000=A@1000", "a 20000-30000=B@25000")
	equal(t, d.Dropped("late"), 1)
}

func storedWindows(t testing.TB, entries func(func(state.Entry[streams.Windowed[string], string], error) bool)) (got []string) {
	t.Helper()
	for e, err := range entries {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, windowName(e.Key)+"="+e.Value)
	}
	return got
}

func TestWindowsOfAKeyAreFetchedWithoutThoseOfALongerKey(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(windowIn).GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).
		Reduce("rows", joinText, streams.WindowRetention(time.Hour))
	d := drive(t, b, testutil.CommitEvery(100))
	pipeMillis(d, "a", "1", 0)
	pipeMillis(d, "aa", "2", 0)
	pipeMillis(d, "aa", "3", 1000)
	pipeMillis(d, "a", "4", 5000)
	for _, next := range []func(){d.Commit, d.Restart, func() {}} {
		rows, end := d.Window[string, string]("rows", 0), time.UnixMilli(math.MaxInt64)
		equal(t, storedWindows(t, rows.Fetch("a", time.UnixMilli(0), end, state.Ascending)), []string{"a 0-1000=1", "a 5000-6000=4"})
		equal(t, storedWindows(t, rows.Fetch("aa", time.UnixMilli(0), end, state.Descending)), []string{"aa 1000-2000=3", "aa 0-1000=2"})
		next()
	}
}

// liveChangelogRows returns how many rows compaction would leave in a changelog.
func liveChangelogRows(d *testutil.Driver, store string) int {
	live := map[string]bool{}
	for _, r := range d.Read(streams.NewTopic("test-"+store+"-changelog", serde.Bytes(), serde.Bytes())) {
		live[string(r.Key)] = true
		if r.NullValue {
			delete(live, string(r.Key))
		}
	}
	return len(live)
}

func TestWindowsThatExpireLeaveTheChangelog(t *testing.T) {
	const size = 10 * time.Millisecond
	for _, options := range [][]streams.StepOption{nil, {streams.FinalResults()}} {
		for _, d := range []*testutil.Driver{
			driveWindows(t, streams.HoppingWindows(size, size/2), options...),
			driveWindows(t, streams.SlidingWindows(size), options...),
			driveSessions(t, streams.SessionWindows(size), options...),
		} {
			for at := range int64(100) {
				pipeMillis(d, fmt.Sprint(at%7), "A", 3*at)
			}
			d.Restart()
			pipeMillis(d, "last", "A", 10_000)
			if live := liveChangelogRows(d, "rows"); live < 1 || live > 2 {
				t.Fatalf("%d rows are live, want only the last record's windows", live)
			}
		}
	}
}

func TestWindowsThatCloseTogetherLeaveInBatchesExactlyOnce(t *testing.T) {
	const keys = 25_000
	b := streams.NewBuilder()
	b.Stream(windowIn).GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).
		Count("rows", streams.FinalResults(), streams.InMemory()).
		Map(func(w streams.Windowed[string], _ int64) (string, string) { return w.Key, "" }).
		TryMapValues(failOnce("15000")).To(windowOut)
	d := drive(t, b, testutil.CommitEvery(1))
	for key := range keys {
		d.Queue(windowIn, text{Key: fmt.Sprintf("%05d", key), Time: time.UnixMilli(1)})
	}
	wantError(t, d.TryPipeRecords(windowIn, text{Key: "next", Time: time.UnixMilli(1000)}), "once")
	early := d.Read(windowOut)
	equal(t, len(early), 10_000)
	d.Restart()
	d.Commit()
	all := append(early, d.Read(windowOut)...)
	equal(t, len(all), keys)
	for i, r := range all {
		if r.Key != fmt.Sprintf("%05d", i) {
			t.Fatalf("result %d is for key %s", i, r.Key)
		}
	}
	equal(t, pendingResults(d), 1)
	equal(t, liveChangelogRows(d, "rows"), 1)
}

func failOnce(key string) func(context.Context, string, string) (string, error) {
	failed := false
	return func(_ context.Context, k, value string) (string, error) {
		if k == key && !failed {
			failed = true
			return "", fmt.Errorf("%s fails once", key)
		}
		return value, nil
	}
}

func TestWindowsGiveLateRecordsWholeEvenToACountBehindARepartition(t *testing.T) {
	b := streams.NewBuilder()
	grouped := b.Stream(windowIn).GroupBy(func(key, _ string) string { return key + key })
	grouped.Late(grouped.WindowedBy(streams.TumblingWindows(10 * time.Millisecond)).Count("rows")).To(windowOut)
	d := drive(t, b)
	pipeMillis(d, "a", "on time", 10)
	pipeMillis(d, "a", "late", 9)
	wantDated(t, d, "aa=late@9")
	equal(t, d.Dropped("late"), 1)
}

func TestWindowsTreatNullsAsJavaDoesWhereNoFunctionWouldSeeThem(t *testing.T) {
	b := streams.NewBuilder()
	grouped := b.Stream(windowIn).GroupByKey()
	showWindows(grouped.WindowedBy(streams.TumblingWindows(time.Second)).Count("tumbling"))
	showWindows(grouped.WindowedBy(streams.SlidingWindows(time.Second)).Count("sliding"))
	showWindows(grouped.WindowedBy(streams.TumblingWindows(time.Second)).Reduce("reduced", joinText))
	d := drive(t, b)
	d.PipeRecords(windowIn, text{Key: "a", NullValue: true, Time: time.UnixMilli(1)},
		text{NullKey: true, Value: "A", Time: time.UnixMilli(1)})
	wantDated(t, d, "a 0-1000=1@1")
	equal(t, d.Dropped("null value"), 2)
	equal(t, d.Dropped("null key"), 3)
}

func TestWindowedKeysHaveJavasBytesAndTheirKeysPartition(t *testing.T) {
	windows := streams.TumblingWindows(16 * time.Millisecond)
	tumbled := streams.NewTopic("tumbled", streams.WindowedSerde(serde.String(), windows), serde.Int64())
	sessions := streams.NewTopic("sessions", streams.SessionSerde(serde.String()), serde.Int64())
	b := streams.NewBuilder()
	in := b.Stream(windowIn)
	in.To(windowOut)
	in.GroupByKey().WindowedBy(windows).Count("tumbled").To(tumbled)
	in.GroupByKey().SessionedBy(streams.SessionWindows(time.Second)).Count("sessions").To(sessions)
	d := drive(t, b, testutil.Partitions(7))
	pipeMillis(d, "a", "", 17)
	pipeMillis(d, "a", "", 33)
	for p := range int32(7) {
		if len(d.ReadPartition(windowOut, p)) == 0 {
			continue
		}
		var got []string
		for _, name := range []string{"tumbled", "sessions"} {
			for _, r := range d.ReadPartition(streams.NewTopic(name, serde.Bytes(), serde.Bytes()), p) {
				got = append(got, hex.EncodeToString(r.Key))
			}
		}
		equal(t, got, []string{
			"610000000000000010", "610000000000000020",
			"6100000000000000110000000000000011", "6100000000000000110000000000000011", "6100000000000000210000000000000011",
		})
	}
	pipeMillis(d, "a", "", 34)
	equal(t, windowName(d.Read(tumbled)[0].Key), "a 32-48")
	equal(t, windowName(d.Read(sessions)[1].Key), "a 17-34")

	_, err := streams.SessionSerde(serde.String()).Decode(serde.Context{}, make([]byte, 15))
	wantError(t, err, "at least 16 bytes")
}

func TestWindowsThatAreInvalidFailBuild(t *testing.T) {
	count := func(w streams.Windows, options ...streams.StepOption) func(streams.GroupedStream[string, string]) {
		return func(g streams.GroupedStream[string, string]) { g.WindowedBy(w).Count("rows", options...) }
	}
	second := streams.TumblingWindows(time.Second)
	for want, add := range map[string]func(streams.GroupedStream[string, string]){
		"the window size is 0s":         count(streams.TumblingWindows(0)),
		"the window size is -1s":        count(streams.SlidingWindows(-time.Second)),
		"whole milliseconds":            count(streams.TumblingWindows(1500 * time.Microsecond)),
		"the advance is 0s":             count(streams.HoppingWindows(time.Second, 0)),
		"is over the window size":       count(streams.HoppingWindows(time.Second, time.Minute)),
		"would be in 3600000 windows":   count(streams.HoppingWindows(time.Hour, time.Millisecond)),
		"the grace period is -1s":       count(second.WithGrace(-time.Second)),
		"a zero value":                  count(streams.Windows{}),
		"use at least 2s":               count(second.WithGrace(time.Second), streams.WindowRetention(time.Second)),
		"IdleTimeout has no effect":     count(second, streams.IdleTimeout(time.Second)),
		"IdleTimeout is 0s":             count(second, streams.FinalResults(), streams.IdleTimeout(0)),
		"EmitEveryUpdate has no effect": count(second, streams.FinalResults(), streams.EmitEveryUpdate()),
		"the gap is 0s": func(g streams.GroupedStream[string, string]) {
			g.SessionedBy(streams.SessionWindows(0)).Count("rows")
		},
		"a function is nil": func(g streams.GroupedStream[string, string]) {
			g.SessionedBy(streams.SessionWindows(time.Second)).Aggregate("rows", func() int {
				return 0
			}, func(_, _ string, n int) int { return n }, nil)
		},
		"not made from this stream": func(g streams.GroupedStream[string, string]) {
			g.Late(g.Count("other").ToStream().GroupByKey().WindowedBy(second).Count("rows"))
		},
	} {
		b := streams.NewBuilder()
		add(b.Stream(windowIn).GroupByKey())
		_, err := b.Build()
		wantError(t, err, want, "window_test.go:")
	}
}
