package sinks

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func sinkTopic(s *apptest.Site) string { return s.ID + "-rows-sink" }

// wantRows waits until the sink has confirmed all of the input, and checks its rows.
func wantRows(s *apptest.Site, in *apptest.Instance, db *database, want ...string) {
	s.T.Helper()
	in.Until("the rows", func() bool { return len(db.stored()) >= len(want) })
	s.Drained(in, s.In, sinkTopic(s))
	apptest.Equal(s.T, db.sorted(), slices.Sorted(slices.Values(want)))
}

func letters(s *apptest.Site) (all []string) {
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.Out) {
		all = append(all, string(r.Value))
	}
	return all
}

func TestAnOutageShowsAndHoldsUpNothingElse(t *testing.T) {
	s, db := apptest.NewSite(t, 2), newDatabase()
	b := streams.NewBuilder()
	input := b.Stream(topic(s.In))
	input.To(topic(s.Out))
	input.ToSink("rows", db)
	topology, err := b.Build()
	apptest.Must(t, err)
	db.set(faults{down: true})
	in := s.Start(topology, streams.Workers(1))
	s.Send(numbered("v", 100)...)
	kafkatest.ReadCount(t, s.Brokers, s.Out, 100)
	in.Until("the outage to show", func() bool {
		status := in.Status().Sinks[0]
		return status.Failing == 2 && status.Lag >= 100 && status.Retries > 0 && status.LastError == errDown.Error()
	})
	db.set(faults{})
	wantRows(s, in, db, numbered("v", 100)...)
	in.Until("the outage to end", func() bool {
		status := in.Status().Sinks[0]
		return status.Failing == 0 && status.Lag == 0 && status.Records == 100
	})
	apptest.Equal(t, s.Offsets(sinkTopic(s), false), map[int32]int64{0: 0, 1: 0})
}

func TestTheLagGrowsWhileTheBuffersAreFull(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	db.set(faults{down: true})
	in := s.Start(copying(t, s.In, db, streams.Stop()), streams.MemoryBudget(16<<20))
	const rounds, each = 4, 40
	for range rounds {
		var records []*kgo.Record
		for range each {
			value := make([]byte, 64<<10)
			_, _ = rand.Read(value) // It never fails, and keeps the records from being compressed.
			records = append(records, &kgo.Record{Topic: s.In, Value: value})
		}
		kafkatest.Produce(t, s.Brokers, records...)
		s.Drained(in, s.In)
	}
	in.Until("the whole lag to show", func() bool { return in.Status().Sinks[0].Lag >= rounds*each })
}

func TestAHangingSinkHoldsUpNoRebalanceAndNoShutdown(t *testing.T) {
	s, db := apptest.NewSite(t, 2), newDatabase()
	topology := copying(t, s.In, db, streams.Stop())
	hung, wake := make(chan struct{}, 2), make(chan struct{})
	db.set(faults{before: func(context.Context, batch) error {
		hung <- struct{}{}
		<-wake
		return nil
	}})
	first := s.Start(topology)
	s.Send(numbered("v", 40)...)
	first.Until("both partitions to hang", func() bool { return len(hung) == 2 })
	db.set(faults{})
	second := s.Start(topology)
	second.Runs(2)
	first.Stop()
	wantRows(s, second, db, numbered("v", 40)...)

	close(wake) // The old owner's writes go ahead, and must be fenced.
	second.Until("the old writers to close", func() (closed bool) {
		db.locked(func() { closed = db.writers == 2 })
		return closed
	})
	apptest.Equal(t, db.sorted(), numbered("v", 40))
}

func TestALateOpenerDoesNotFenceTheOwnerForGood(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	in := s.Start(copying(t, s.In, db, streams.Stop()))
	s.Send("a")
	wantRows(s, in, db, "a")
	for partition := range db.backup().positions {
		_, _, err := db.Open(t.Context(), partition)
		apptest.Must(t, err)
	}
	s.Send("b")
	wantRows(s, in, db, "a", "b")
}

func TestADeadLetterOutlivesACrashBetweenTheSinkAndKafka(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	topology, dir := copying(t, s.In, db, streams.DeadLetter(s.Out)), streams.StateDir(t.TempDir())
	first := s.StartTapped(topology, dir, streams.ShutdownTimeout(time.Second))
	passed := make(chan struct{}, 1)
	db.set(faults{after: func(ctx context.Context, b batch) error {
		if !strings.Contains(b.Next.Checkpoint, "refused") {
			return nil
		}
		passed <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}})
	s.Send("a", "bad", "b")
	first.Until("the sink to pass the record", func() bool { return len(passed) == 1 })
	first.Crash()
	apptest.Equal(t, letters(s), nil)

	db.set(faults{lenient: true}) // The record has been left out for good, whatever the sink would say now.
	second := s.Start(topology, dir)
	wantRows(s, second, db, "a", "b")
	second.Stop()
	third := s.Start(topology, dir)
	s.Send("c")
	wantRows(s, third, db, "a", "b", "c")
	apptest.Equal(t, letters(s), []string{"bad"})
	letter := kafkatest.ReadAll(t, s.Brokers, s.Out)[0]
	apptest.Equal(t, string(letter.Headers[1].Value), `a constraint forbids "bad"`)
}

func TestARestoredBackupHeals(t *testing.T) {
	s, db := apptest.NewSite(t, 2), newDatabase()
	in := s.Start(copying(t, s.In, db, streams.Stop()))
	s.Send(numbered("a", 20)...)
	wantRows(s, in, db, numbered("a", 20)...)
	backup := db.backup()
	s.Send(numbered("b", 20)...)
	wantRows(s, in, db, slices.Concat(numbered("a", 20), numbered("b", 20))...)
	db.restore(backup)
	s.Send(numbered("c", 20)...)
	wantRows(s, in, db, slices.Concat(numbered("a", 20), numbered("b", 20), numbered("c", 20))...)
	if !in.Logged("has gone back to offset") {
		t.Error("the log does not say that the sink went back")
	}
}

func TestABackupOlderThanTheRetentionIsRefused(t *testing.T) {
	s, db := apptest.NewSite(t, 1), newDatabase()
	topology, dir := copying(t, s.In, db, streams.Stop(), streams.SinkRetention(0)), streams.StateDir(t.TempDir())
	in, empty := s.Start(topology, dir), db.backup()
	s.Send("a")
	wantRows(s, in, db, "a")
	s.Send("b")
	wantRows(s, in, db, "a", "b")
	in.Until("a purge", func() bool { return s.Offsets(sinkTopic(s), false)[0] > 0 })
	in.Stop()
	recent := db.backup()

	db.restore(empty)
	apptest.WantError(t, s.Start(topology, dir).Failure(), `sink "rows" is at offset 0`, "SinkRetention", "SkipLostInput")

	db.restore(recent) // The refusal has changed nothing, so a later backup will do.
	in = s.Start(topology, dir)
	s.Send("c")
	wantRows(s, in, db, "a", "b", "c")
	in.Stop()

	db.restore(empty)
	in = s.Start(copying(t, s.In, db, streams.Stop(), streams.SkipLostInput()), dir)
	s.Send("d")
	in.Until("the gap to be passed and counted", func() bool {
		return slices.Contains(db.stored(), "d") && len(in.Status().Counts.Dropped) == 1
	})
	if slices.Contains(db.stored(), "a") {
		t.Errorf("the sink has %q, though the first was purged", db.stored())
	}
}
