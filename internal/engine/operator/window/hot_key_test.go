package window_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var clicks = streams.NewTopic("clicks", serde.String(), serde.String())

type groupedClicks = streams.GroupedStream[string, string]

// hotKey is one key with 100 records a second, each of 40 bytes, on their way through a store named "rows" to a topic named "out".
type hotKey struct {
	describe             func(groupedClicks)
	records, commitEvery int
}

const (
	hotKeyPeriod = 10 * time.Millisecond
	// recordsInAMinute is also how many sliding windows of a minute hold each record.
	recordsInAMinute = int(time.Minute / hotKeyPeriod)
)

func countInSession(in groupedClicks) {
	in.SessionedBy(streams.SessionWindows(time.Minute)).Count("rows").
		To(streams.NewTopic("out", streams.SessionSerde(serde.String()), serde.Int64()))
}

func gatherInSession(merge func(key string, acc, other []string) []string) func(groupedClicks) {
	lists := serde.JSON[[]string]()
	gather := func(_, click string, list []string) []string { return append(list, click) }
	return func(in groupedClicks) {
		in.SessionedBy(streams.SessionWindows(time.Minute)).
			Aggregate("rows", func() []string { return nil }, gather, merge, streams.ValueSerde(lists)).
			To(streams.NewTopic("out", streams.SessionSerde(serde.String()), lists))
	}
}

// copyingMerge copies the whole list for each record, as each merges its session into an empty one.
func copyingMerge(_ string, acc, other []string) []string { return append(acc, other...) }

func adoptingMerge(key string, acc, other []string) []string {
	if len(acc) == 0 {
		return other
	}
	return copyingMerge(key, acc, other)
}

func countInSlidingMinute(in groupedClicks) {
	minute := streams.SlidingWindows(time.Minute)
	in.WindowedBy(minute).Count("rows").To(results("out", minute))
}

func sumInSlidingMinute(in groupedClicks) {
	minute := streams.SlidingWindows(time.Minute)
	in.WindowedBy(minute).Aggregate("rows", zero, func(_, click string, sum int64) int64 { return sum + int64(len(click)) }).
		To(results("out", minute))
}

func (h hotKey) queue(t testing.TB) *testutil.Driver {
	b := streams.NewBuilder()
	h.describe(b.Stream(clicks).GroupByKey())
	d := testutil.NewDriver(t, build(t, b), testutil.CommitEvery(h.commitEvery), testutil.MaxRecordBytes(8<<20))
	start := instant("2020-01-01T00:00Z")
	for i := range h.records {
		at := start.Add(time.Duration(i) * hotKeyPeriod)
		d.Queue(clicks, streams.Record[string, string]{Key: "key", Value: fmt.Sprintf("%040d", i), Time: at})
	}
	return d
}

func (h hotKey) commits() int { return (h.records + h.commitEvery - 1) / h.commitEvery }

// written returns how many records a topic has had since it was last read, and the bytes of their keys and values.
func written(d *testutil.Driver, topic string) (records, bytes int) {
	for _, r := range d.Read(streams.NewTopic(topic, serde.Bytes(), serde.Bytes())) {
		records++
		bytes += len(r.Key) + len(r.Value)
	}
	return records, bytes
}

func TestAGrowingSessionIsLoggedAndForwardedOnceACommit(t *testing.T) {
	h := hotKey{countInSession, 20_000, 1000}
	d := h.queue(t)
	d.Commit()
	want := 2*h.commits() - 1 // Each but the first has a tombstone for the bounds before.
	if writes, _ := written(d, "test-rows-changelog"); writes != want {
		t.Errorf("the changelog has %d records, want %d", writes, want)
	}
	out := d.Read(streams.NewTopic("out", streams.SessionSerde(serde.String()), serde.Int64()))
	if len(out) != want || out[len(out)-1].Value != int64(h.records) {
		t.Errorf("the output has %d records, want %d, and ends with %v", len(out), want, out[len(out)-1])
	}
}

func TestASessionsListIsEncodedOnceACommitAndMergedOnceARecord(t *testing.T) {
	merges := 0
	h := hotKey{records: 10_000, commitEvery: 5000, describe: gatherInSession(func(key string, acc, other []string) []string {
		merges++
		return adoptingMerge(key, acc, other)
	})}
	d := h.queue(t)
	d.Commit()
	const quotedClick, keys = 43, 100
	if writes, bytes := written(d, "test-rows-changelog"); writes != 3 || bytes > (5000+10_000)*quotedClick+keys {
		t.Errorf("the changelog has %d records of %d bytes, want half of the list, its tombstone and the whole list", writes, bytes)
	}
	if merges != h.records-1 {
		t.Errorf("the merger ran %d times, want once for each record but the first", merges)
	}
}

func TestSlidingWindowsAreLoggedOnceACommit(t *testing.T) {
	for name, describe := range map[string]func(groupedClicks){"count": countInSlidingMinute, "sum": sumInSlidingMinute} {
		h := hotKey{describe, 1551, 100}
		d := h.queue(t)
		d.Commit()
		// Each record ends a window, which is written once. The one after it takes all later records, and is written in each commit.
		want := h.records
		for commit := 1; commit <= h.commits(); commit++ {
			want += min(commit*h.commitEvery, h.records) - 1
		}
		if writes, _ := written(d, "test-rows-changelog"); writes != want {
			t.Errorf("%s: the changelog has %d records, want %d", name, writes, want)
		}
	}
}

// benchmarkHotKey reports the time and the changelog's traffic at one and at ten times a load's records.
func benchmarkHotKey(b *testing.B, base hotKey, tenfoldCommitEvery int) {
	for _, h := range []hotKey{base, {base.describe, 10 * base.records, tenfoldCommitEvery}} {
		b.Run(fmt.Sprintf("records=%d", h.records), func(b *testing.B) {
			var writes, bytes int
			for b.Loop() {
				b.StopTimer()
				d := h.queue(b)
				b.StartTimer()
				d.Commit()
				b.StopTimer()
				writes, bytes = written(d, "test-rows-changelog")
				d.Close()
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*h.records), "ns/record")
			b.ReportMetric(float64(h.commits()), "commits")
			b.ReportMetric(float64(writes), "changelog-writes")
			b.ReportMetric(float64(bytes), "changelog-bytes")
		})
	}
}

func BenchmarkGrowthSessionCount(b *testing.B) {
	benchmarkHotKey(b, hotKey{countInSession, 20_000, 1000}, 1000)
}

// Each commit writes the whole list, as it does with no window. So the two sizes have as many commits.
func BenchmarkGrowthSessionList(b *testing.B) {
	benchmarkHotKey(b, hotKey{gatherInSession(adoptingMerge), 10_000, 2000}, 20_000)
}

// This one is not linear, as the merger's own work grows with the list.
func BenchmarkGrowthSessionListWithACopyingMerger(b *testing.B) {
	benchmarkHotKey(b, hotKey{gatherInSession(copyingMerge), 1000, 200}, 2000)
}

// The windows fill up during the first minute, so the base load lasts two.
func BenchmarkGrowthSlidingCount(b *testing.B) {
	benchmarkHotKey(b, hotKey{countInSlidingMinute, 2 * recordsInAMinute, 1000}, 1000)
}

func BenchmarkGrowthSlidingSum(b *testing.B) {
	benchmarkHotKey(b, hotKey{sumInSlidingMinute, 2 * recordsInAMinute, 1000}, 1000)
}

// Live traffic has a commit for every ten records, and keeps up if a record takes less than 10 ms.
// The windows are still filling up here, so the cost of a record grows.
func BenchmarkGrowthSlidingSumLive(b *testing.B) {
	benchmarkHotKey(b, hotKey{sumInSlidingMinute, 155, 10}, 10)
}
