package streams_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestHeldResultTooLargeToDeadLetterStopsTheTask(t *testing.T) {
	in, out := textTopic("in"), textTopic("out")
	b := streams.NewBuilder(streams.OnProduceError(streams.DeadLetter("dead")))
	b.Stream(in).ToTable("latest").Suppress("held", time.Second).ToStream().MapValues(func(v string) string { return v + v }).To(out)
	d := drive(t, b, testutil.MaxRecordBytes(2000))
	d.PipeRecords(in, stampedText("large", strings.Repeat("x", 1700), 0))
	wantError(t, d.TryPipeRecords(in, stampedText("innocent", "v", 5000)), "cannot be dead-lettered")
	wantRead(t, d, textTopic("dead"))
}

func TestFaultOfConfigurationIsNeverSkipped(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	b.Stream(in).ForEachRecord(func(context.Context, text) error { return fatal.Mark(errors.New("no access")) })
	wantError(t, drive(t, b).TryPipeRecords(in, text{}), "no access", "offset 0")
}

func TestTimerRunsOutOfRetriesThoughRecordsKeepPassing(t *testing.T) {
	in := textTopic("in")
	b := streams.NewBuilder(streams.OnProcessError(streams.Skip().AfterRetries(2, 0)))
	alarms(b, b.Stream(in), streams.WallClock, func(*streams.Timers[string], string, time.Time) error { return errors.New("always") }).
		To(textTopic("out"))
	b.Stream(in).ToTable("latest").Suppress("clocked", time.Hour) // Its clock's work passes after each tick.
	d := drive(t, b, testutil.ClockAt(time.UnixMilli(0)))
	d.Pipe(in, "k", "1")
	for range 5 {
		d.Advance(time.Second)
		d.Pipe(in, "other", "cancel")
	}
	equal(t, d.Dropped("process error"), 1)
}

func TestSlowCallsResultIsNotLateBehindACoalescingTable(t *testing.T) {
	in, service, b := textTopic("in"), newSlowService(), streams.NewBuilder()
	b.Stream(in).MapValuesAsync("calls", service.call).ToTable("latest").ToStream().
		GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).Count("counts").
		Map(func(w streams.Windowed[string], count int64) (string, int64) { return w.Key, count }).To(countTopic("out"))
	d := drive(t, b, testutil.LeaveCallsRunning(), testutil.CommitEvery(100))
	d.PipeRecords(in, stampedText("a", "slow", 500), stampedText("b", "quick", 1500))
	d.AwaitCalls(1)
	d.Commit()
	service.letGo("slow")
	d.AwaitCalls(0)
	d.Commit()
	wantRead(t, d, countTopic("out"), "b=1", "a=1")
}

func TestQuietTasksClockWaitsForWhatAnEarlierStepHolds(t *testing.T) {
	in, minute, b := textTopic("in"), streams.TumblingWindows(time.Minute), streams.NewBuilder()
	byKey := func(w streams.Windowed[string], count int64) (string, int64) { return w.Key, count }
	b.Stream(in).Repartition("first").ToTable("latest").Suppress("held", 10*time.Minute).ToStream().
		GroupByKey().WindowedBy(streams.TumblingWindows(2*time.Minute)).Count("inner", streams.FinalResults()).Map(byKey).
		GroupByKey().WindowedBy(minute).Count("outer")
	d := drive(t, b, testutil.Partitions(2))
	// The keys "a" and "b" share a partition, which falls quiet while "d" moves time on.
	for _, r := range []text{
		stampedText("a", "v", 1000), stampedText("b", "v", 65_000), stampedText("d", "v", 620_000), stampedText("d", "v", 2_000_000),
	} {
		d.PipeRecords(in, r)
		d.Advance(2 * time.Second)
		d.Advance(2 * time.Second)
	}
	equal(t, d.Dropped("late"), 0)
}
