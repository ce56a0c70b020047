package redrive_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// wantAtMost checks a count against a rate. A slow machine can only lower the count.
func wantAtMost(t *testing.T, count int64, perSecond int, since time.Time) {
	t.Helper()
	if most := float64(perSecond) * time.Since(since).Seconds(); float64(count) > most {
		t.Fatalf("%d have passed, and the limit allows %.0f", count, most)
	}
}

func TestLimitedInputIsCommittedAndRebalancedExactly(t *testing.T) {
	s, began := apptest.NewSite(t, 2), time.Now()
	want := sendKeys(s, "k", 3000)
	first := s.Start(counting(s), streams.InputRate(10))
	first.Until("a commit in each partition, and an estimate", func() bool {
		_, known := first.InputProgress().TimeLeft()
		return s.Committed(s.In, 0) > 0 && s.Committed(s.In, 1) > 0 && known && first.InputProgress().Left > 0
	})
	progress := first.InputProgress()
	wantAtMost(t, progress.Done, 10, began)
	if left, _ := progress.TimeLeft(); progress.Limit != 10 || left < time.Minute {
		t.Fatalf("got %+v and %v left", progress, left)
	}
	second := s.Start(counting(s), streams.InputRate(10))
	second.Runs(1)
	first.Runs(1)
	apptest.WantError(t, first.SetInputRate(-1), "is -1", "0 for no limit")
	apptest.Must(t, first.SetInputRate(0), second.SetInputRate(5000))
	s.WantCounts(first, want)
	first.Until("nothing to be left", func() bool { return first.InputProgress().Left+second.InputProgress().Left == 0 })
}

// Each wait for the limit is far longer than both idle times.
func TestLimitedInputIsNotIdle(t *testing.T) {
	s, windows := apptest.NewSite(t, 2), streams.TumblingWindows(time.Hour)
	b := streams.NewBuilder()
	b.Stream(text(s.In)).GroupBy(func(_, value string) string { return value }).WindowedBy(windows).
		Count("hours", streams.FinalResults(), streams.IdleTimeout(20*time.Millisecond)).
		To(streams.NewTopic(s.Out, streams.WindowedSerde(serde.String(), windows), serde.Int64()))
	var records []*kgo.Record
	began := time.Now().Add(-24 * time.Hour) // Recent, or retention would delete the results.
	for partition, hours := range [][]int{{1, 1, 1, 1, 1, 1, 1, 2}, {5, 6}} {
		for _, hour := range hours {
			records = append(records, &kgo.Record{
				Topic:     s.In,
				Partition: int32(partition),
				Value:     []byte("v"),
				Timestamp: began.Add(time.Duration(hour) * time.Hour),
			})
		}
	}
	kafkatest.ProduceToPartitions(t, s.Brokers, records...)
	in := s.Start(build(b), streams.InputRate(4), streams.InputIdleAfter(20*time.Millisecond))
	var got []int64
	for _, r := range kafkatest.ReadCount(t, s.Brokers, s.Out, 4) {
		got = append(got, int64(r.Value[7]))
	}
	apptest.Equal(t, got, []int64{7, 1, 1, 1})
	apptest.Equal(t, len(in.Status().Counts.Dropped), 0)
}

func TestStatusShowsALimitedRestoreAndLimitLiftsIt(t *testing.T) {
	s := apptest.NewSite(t, 1)
	want, topology := sendKeys(s, "k", 3000), counting(s)
	before := s.Start(topology)
	s.WantCounts(before, want)
	before.Stop()

	began := time.Now()
	in := s.Start(topology, streams.RestoreRate(10))
	var report *admin.Report
	in.Until("a report with an estimate", func() bool {
		members := status(s, topology).Members
		if len(members) == 1 {
			report = members[0].Report
		}
		return report != nil && report.Restore.SecondsLeft > 0
	})
	wantAtMost(t, report.Restore.Done, 2*10, began) // Each record may have a marker.
	task := report.Restores[0]
	apptest.Equal(t, task.Task.String(), s.In+"_0")
	apptest.Equal(t, task.Done+task.Left, s.Offsets(s.ID+"-counts-changelog", true)[0])
	wantText(t, call(s, topology, "status"), "Progress of", "offsets left at", "(limit 10), about", "% of 30", "active")
	apptest.Equal(t, in.Ready() == nil, false)

	wantText(t, call(s, topology, "limit", "--restore", "none"), "input each instance's own restore none")
	s.Send("k0")
	want["k0"]++
	s.WantCounts(in, want)
	in.Until("the report to go", func() bool { return status(s, topology).Members[0].Report == nil })
	call(s, topology, "limit", "--restore", "own")
	in.Until("the instance's own limit", func() bool { return in.RestoreProgress().Limit == 10 })
}

func TestLimitHoldsFromTheFirstRecordAfterAReset(t *testing.T) {
	s := apptest.NewSite(t, 1)
	topology := counting(s)
	sendKeys(s, "k", 3000)
	for _, bad := range []string{"0", "-1", "fast", "9999999999"} {
		_, err := try(s, topology, "limit", "--input", bad)
		apptest.WantError(t, err, bad, "use")
	}
	call(s, topology, "limit", "--input", "10")
	call(s, topology, "limit", "--restore", "7")
	call(s, topology, "reset", "--to", "start", "--yes")
	apptest.Equal(t, status(s, topology).Limits, admin.Limits{Input: new(10), Restore: new(7)})
	began := time.Now()
	in := s.Start(topology, streams.MaintenanceInterval(time.Hour))
	in.Until("a commit", func() bool { return s.Committed(s.In, 0) > 0 })
	wantAtMost(t, s.Committed(s.In, 0), 10, began)
}

func TestStandbyAndGlobalTableAreLimitedOnlyUntilTheyCatchUp(t *testing.T) {
	s := apptest.NewSite(t, 1)
	b := streams.NewBuilder()
	b.Stream(text(s.In)).GroupByKey().Count("counts").ToStream().To(numbers(s.Out))
	b.GlobalTable("copy", numbers(s.Out))
	want, topology := sendKeys(s, "a", 3000), build(b)
	owner := s.Start(topology, streams.Standbys(1))
	s.WantCounts(owner, want)

	began := time.Now()
	follower := s.Start(topology, streams.Standbys(1), streams.RestoreRate(10))
	follower.Until("the global table to load", func() bool { p := follower.RestoreProgress(); return p.Done > 0 && p.Left > 0 })
	wantAtMost(t, follower.RestoreProgress().Done, 2*10, began)
	apptest.Must(t, follower.SetRestoreRate(0))
	caughtUp := func() bool {
		tasks := follower.Status().Tasks
		return len(tasks) == 1 && tasks[0].RestoreLag == 0 && follower.RestoreProgress().Left == 0
	}
	follower.Until("the standby to catch up", caughtUp)

	apptest.Must(t, follower.SetRestoreRate(1))
	sendKeys(s, "b", 3000)
	s.Drained(owner, s.In)
	owner.Stop()
	follower.Runs(1)
}
