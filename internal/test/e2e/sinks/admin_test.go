package sinks

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// idle returns an application that is not run, for the admin tools.
func idle(s *apptest.Site, topology *streams.Topology) *streams.App {
	s.T.Helper()
	app, err := streams.New(s.ID, topology, streams.Brokers(s.Brokers...), streams.StateDir(s.T.TempDir()))
	apptest.Must(s.T, err)
	return app
}

func runToEnd(s *apptest.Site, topology *streams.Topology, options ...streams.Option) error {
	s.T.Helper()
	return s.Start(topology, append(options, streams.StopAtEnd())...).Failure()
}

func TestABoundedRunWaitsForItsSink(t *testing.T) {
	s, db := apptest.NewSite(t, 2), newDatabase()
	topology, empty := copying(t, s.In, db, streams.DeadLetter(s.Out)), db.backup()
	s.Send(append(numbered("v", 30), "bad")...)
	db.set(faults{down: true})
	in := s.Start(topology, streams.StopAtEnd())
	s.Drained(in, s.In)
	retries := in.Status().Sinks[0].Retries
	in.Until("more retries", func() bool { return in.Status().Sinks[0].Retries >= retries+2 })
	db.set(faults{})
	apptest.Must(t, in.Failure())
	apptest.Equal(t, db.sorted(), numbered("v", 30))
	apptest.Equal(t, letters(s), []string{"bad"})

	db.restore(empty) // The group has committed everything, and only the sink can say otherwise.
	apptest.Must(t, runToEnd(s, topology))
	apptest.Equal(t, db.sorted(), numbered("v", 30))
}

func TestAResetIsRefusedUntilTheSinkIsEmptied(t *testing.T) {
	s, db := apptest.NewSite(t, 2), newDatabase()
	topology, empty := copying(t, s.In, db, streams.Stop()), db.backup()
	s.Send(numbered("v", 10)...)
	apptest.Must(t, runToEnd(s, topology))
	plan, err := admin.PlanReset(t.Context(), idle(s, topology), admin.ResetOptions{To: admin.Start()})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))

	dir := streams.StateDir(t.TempDir())
	apptest.WantError(t, runToEnd(s, topology, dir), "as after a reset", "AcceptRepeats")
	apptest.Equal(t, db.sorted(), numbered("v", 10))
	db.restore(empty)
	apptest.Must(t, runToEnd(s, topology, dir))
	apptest.Equal(t, db.sorted(), numbered("v", 10))
}

func TestARefusedRecordIsRedrivenOnce(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	topology := copying(t, s.In, db, streams.DeadLetter(s.Out))
	in := s.Start(topology)
	s.Send("a", "bad", "b")
	wantRows(s, in, db, "a", "b")
	kafkatest.ReadCount(t, s.Brokers, s.Out, 1)
	db.set(faults{lenient: true})
	plan, err := admin.PlanRedrive(t.Context(), idle(s, topology), admin.RedriveOptions{})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))
	wantRows(s, in, db, "a", "b", "bad")
	s.Send("c")
	wantRows(s, in, db, "a", "b", "bad", "c")
}

func TestATablesRefusedChangeIsNotRedriven(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	b := streams.NewBuilder(streams.OnProduceError(streams.DeadLetter(s.Out)))
	b.Table("latest", topic(s.In)).ToSink("rows", db)
	topology, err := b.Build()
	apptest.Must(t, err)
	s.Send("a", "bad")
	apptest.Must(t, runToEnd(s, topology))
	plan, err := admin.PlanRedrive(t.Context(), idle(s, topology), admin.RedriveOptions{})
	apptest.Must(t, err)
	if plan.Letters != 0 || len(plan.Skipped) != 1 {
		t.Errorf("the plan feeds %d letters, and skips %v", plan.Letters, plan.Skipped)
	}
}

func TestCheckKeepsASinkWithRecordsFromBeingRenamed(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	db.set(faults{down: true})
	in := s.Start(copying(t, s.In, db, streams.Stop()))
	s.Send("a")
	s.Drained(in, s.In)
	in.Stop()
	b := streams.NewBuilder()
	b.Stream(topic(s.In)).ToSink("renamed", db)
	renamed, err := b.Build()
	apptest.Must(t, err)
	report, err := admin.Check(t.Context(), idle(s, renamed))
	apptest.Must(t, err)
	var got []string
	for _, change := range report.Changes {
		got = append(got, fmt.Sprint(change.Name, " ", change.Verdict))
	}
	apptest.Equal(t, got, []string{"added:renamed-sink safe", "dropped:rows-sink unsafe"})
}

func TestAShadowFeedsNothingAndChecksTheOldApplicationsRows(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	topology := copying(t, s.In, db, streams.Stop())
	s.Send("a")
	apptest.Must(t, runToEnd(s, topology))
	backup := db.backup()
	s.Send("b")
	apptest.Must(t, runToEnd(s, topology))

	shadow := *s
	shadow.ID = kafkatest.Name("shadow")
	apptest.Must(t, runToEnd(&shadow, topology, streams.Shadow(s.ID)))
	apptest.Equal(t, db.stored(), []string{"a", "b"})
	db.restore(backup)
	apptest.WantError(t, runToEnd(&shadow, topology), "lacks records that application", s.ID)
}

func TestARestoreGoesOnOnlyFromWhereTheSinkIs(t *testing.T) {
	s, db := apptest.NewSite(t, 2), newDatabase()
	topology, dir := copying(t, s.In, db, streams.Stop()), filepath.Join(t.TempDir(), "savepoint")
	s.Send(numbered("a", 10)...)
	apptest.Must(t, runToEnd(s, topology))
	_, err := admin.CreateSavepoint(t.Context(), idle(s, topology), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	restore := func(into *apptest.Site, next *streams.Topology) error {
		plan, err := admin.PlanRestore(t.Context(), idle(into, next), dir, admin.RestoreOptions{})
		apptest.Must(t, err)
		apptest.Must(t, plan.Apply(t.Context()))
		return runToEnd(into, next)
	}

	s.Send(numbered("b", 10)...)
	want := append(numbered("a", 10), numbered("b", 10)...)
	apptest.Must(t, restore(s, copying(t, s.In, db, streams.Stop(), streams.Partitions(3))))
	apptest.Equal(t, db.sorted(), want)

	copied := *s
	copied.ID = kafkatest.Name("copy")
	apptest.WantError(t, restore(&copied, topology), "came after the restored savepoint", s.ID)
	apptest.Equal(t, db.sorted(), want)
}

func TestACutoverWaitsForTheOldSinkAndFillsANewOne(t *testing.T) {
	s, db, latest := apptest.NewSite(t, 2), newDatabase(), newDatabase()
	b := streams.NewBuilder()
	input := b.Stream(topic(s.In))
	input.ToSink("rows", db, streams.Partitions(3))
	input.ToTable("latest").ToSink("latest", latest)
	next, err := b.Build()
	apptest.Must(t, err)
	old := s.Start(copying(t, s.In, db, streams.Stop()))
	s.Send(numbered("a", 10)...)
	wantRows(s, old, db, numbered("a", 10)...)
	shadow := *s
	shadow.ID = kafkatest.Name("shadow")
	in := shadow.Start(next, streams.Shadow(s.ID))
	in.Runs(7)
	cutOver := func(wait time.Duration) error {
		options := admin.CutoverOptions{WriteOut: []admin.WriteOut{{Table: "latest"}}, Wait: wait}
		plan, err := admin.PlanCutover(t.Context(), idle(&shadow, next), options)
		apptest.Must(t, err)
		_, err = plan.Apply(t.Context())
		return err
	}

	db.set(faults{down: true})
	s.Send(numbered("b", 10)...)
	s.Drained(old, s.In)
	apptest.WantError(t, cutOver(500*time.Millisecond), sinkTopic(s))
	db.set(faults{})
	apptest.Must(t, cutOver(kafkatest.Timeout))
	s.Send(numbered("c", 10)...)
	want := slices.Concat(numbered("a", 10), numbered("b", 10), numbered("c", 10))
	wantRows(&shadow, in, db, want...)
	shadow.Drained(in, shadow.ID+"-latest-sink")
	apptest.Equal(t, latest.sorted(), want)
}

// An instance that stops under load leaves its sink a batch ahead of the group's offset.
func TestASavepointLeavesOutWhatTheSinkTookAfterTheLastCommit(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	topology, dir := copying(t, s.In, db, streams.Stop(), streams.BatchSize(2)), filepath.Join(t.TempDir(), "savepoint")
	db.set(faults{after: func(ctx context.Context, b batch) error {
		if len(b.Records) > 0 {
			<-ctx.Done()
		}
		return nil
	}})
	s.Send(numbered("a", 10)...)
	in := s.Start(topology)
	s.Drained(in, s.In)
	in.Until("a batch to be stored", func() bool { return len(db.stored()) > 0 })
	in.Stop()
	db.set(faults{})

	_, err := admin.CreateSavepoint(t.Context(), idle(s, topology), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	plan, err := admin.PlanRestore(t.Context(), idle(s, topology), dir, admin.RestoreOptions{})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))
	apptest.Must(t, runToEnd(s, topology))
	apptest.Equal(t, db.stored(), numbered("a", 10))
}

func TestAKeyThatMovesToAnotherPartitionKeepsItsOrder(t *testing.T) {
	s, db, dir := apptest.NewSite(t, 1), newDatabase(), filepath.Join(t.TempDir(), "savepoint")
	inPartitions := func(count int) *streams.Topology {
		b := streams.NewBuilder()
		b.Stream(topic(s.In)).
			SelectKey(func(_, value string) string { return value[:1] }).
			ToSink("rows", db, streams.Partitions(count), streams.KeySerde(serde.String()))
		topology, err := b.Build()
		apptest.Must(t, err)
		return topology
	}
	db.set(faults{down: true})
	s.Send("a1", "b1", "c1", "d1", "a2", "b2", "c2", "d2")
	in := s.Start(inPartitions(2))
	s.Drained(in, s.In)
	in.Stop()
	_, err := admin.CreateSavepoint(t.Context(), idle(s, inPartitions(2)), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	plan, err := admin.PlanRestore(t.Context(), idle(s, inPartitions(5)), dir, admin.RestoreOptions{})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))

	db.set(faults{})
	s.Send("a3", "b3", "c3", "d3")
	apptest.Must(t, runToEnd(s, inPartitions(5)))
	byKey := db.stored()
	slices.SortStableFunc(byKey, func(a, b string) int { return cmp.Compare(a[0], b[0]) })
	apptest.Equal(t, byKey, []string{"a1", "a2", "a3", "b1", "b2", "b3", "c1", "c2", "c3", "d1", "d2", "d3"})
}
