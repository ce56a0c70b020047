package savepoints

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/millrace/millrace/internal/storage/objectstore/flaky"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestLiveSavepointsAreConsistentThroughRebalances(t *testing.T) {
	for name, options := range map[string][]streams.Option{"exactly once": nil, "at least once": {streams.AtLeastOnce()}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			stop, dir := s.feed(), t.TempDir()
			first := s.Start(s.plain(), options...)
			first.Runs(tasks)
			moves(first)
			s.saveLive(filepath.Join(dir, "alone"), admin.SavepointOptions{})
			second := s.Start(s.plain(), options...)
			s.saveLive(filepath.Join(dir, "joining"), admin.SavepointOptions{})
			moves(second)
			info := s.saveLive(filepath.Join(dir, "two"), admin.SavepointOptions{})
			if !info.Live || info.HeldSeconds <= 0 {
				t.Errorf("the savepoint says that it is live: %t, and held for %v", info.Live, info.HeldSeconds)
			}
			stop()
			for _, name := range []string{"alone", "joining", "two"} {
				s.wantConsistent(filepath.Join(dir, name), nil)
			}
			s.wantRestored(filepath.Join(dir, "joining"), admin.RestoreOptions{}, 4)
			s.wantAllCounted(first)
		})
	}
}

func TestADrainedSavepointInAFlakyBucketIsRescaled(t *testing.T) {
	s := newSite(t)
	bucket := newBucket(t, flaky.Faults{Fail: 0.1})
	stop, in := s.feed(), s.Start(s.plain())
	in.Runs(tasks)
	moves(in)
	info := s.saveLive("some/prefix", admin.SavepointOptions{Bucket: bucket, Drain: 10 * time.Second})
	apptest.Equal(t, waiting(info), 0)
	moves(in)
	stop()
	s.wantConsistent("some/prefix", bucket)
	s.wantRestored("some", admin.RestoreOptions{Bucket: bucket, At: info.Created}, 6)
}

// Once it has its cut, a savepoint needs nothing that purging or compaction could take.
func TestWaitingRecordsAreSavedThoughTheyArePurgedAfterTheCut(t *testing.T) {
	s := newSite(t)
	var slow atomic.Bool
	slow.Store(true)
	var keys []string
	for i := range 10000 {
		keys = append(keys, fmt.Sprint("value", i%20))
	}
	s.Send(keys...)
	in := s.Start(s.topology(4, func() {
		if slow.Load() {
			time.Sleep(5 * time.Millisecond)
		}
	}))
	in.Runs(tasks)
	s.Drained(in, s.In)
	spread, dir := s.ID+"-spread-repartition", t.TempDir()
	var once sync.Once
	info := s.saveLive(dir, admin.SavepointOptions{Progress: func(p admin.SavepointProgress) {
		if p.Stage != "save" {
			return
		}
		once.Do(func() {
			slow.Store(false)
			s.wantAllCounted(in)
			in.Until("the purge", func() bool { return sumOffsets(s.Offsets(spread, false)) >= 10000 })
			in.Stop()
			s.Delete(s.ID+"-latest-changelog", s.ID+"-counts-changelog")
		})
	}})
	if waiting(info) == 0 || slow.Load() {
		t.Fatalf("%d records wait, and the stage was reported: %t", waiting(info), !slow.Load())
	}
	s.wantConsistent(dir, nil)
	s.wantRestored(dir, admin.RestoreOptions{}, 4)
}

func sumOffsets(offsets map[int32]int64) (total int64) {
	for _, offset := range offsets {
		total += offset
	}
	return total
}

// openTransaction writes a row to a changelog as a zombie would, and returns the function that aborts it.
func (s site) openTransaction() (abort func()) {
	client := kafkatest.Client(s.T, s.Brokers, kgo.TransactionalID(kafkatest.Name("zombie")))
	apptest.Must(s.T, client.BeginTransaction())
	apptest.Must(s.T, client.ProduceSync(s.T.Context(), kafkatest.Record(s.ID+"-latest-changelog", "zombie", "row")).FirstErr())
	return func() { apptest.Must(s.T, client.EndTransaction(s.T.Context(), kgo.TryAbort)) }
}

func TestATransactionThatOpensInTheHoldIsWaitedOut(t *testing.T) {
	s := newSite(t)
	stop, in := s.feed(), s.Start(s.plain())
	in.Runs(tasks)
	moves(in)
	// The command's first write is its order. It waits there until the transaction is open.
	tap, dir := &kafkatest.Tap{}, t.TempDir()
	tap.On(kafkatest.Delay, kmsg.Produce)
	core, logs := observer.New(zap.InfoLevel)
	app := s.app(streams.ClientOptions(tap.Option()), streams.Logger(zap.New(core)))
	done := make(chan error, 1)
	go func() {
		_, err := admin.CreateSavepoint(t.Context(), app, dir, admin.SavepointOptions{Live: true})
		done <- err
	}()
	in.Until("the order", func() bool { return tap.Count(kmsg.Produce, kafkatest.Delay) > 0 })
	abort := s.openTransaction()
	tap.Rule(nil)
	tap.Release()
	in.Until("a try to fail", func() bool { return logs.FilterMessageSnippet("will try again").Len() > 0 })
	moves(in)
	if len(done) > 0 {
		t.Fatalf("with a transaction open, the savepoint ended with %v", <-done)
	}
	abort()
	apptest.Must(t, <-done)
	stop()
	s.wantConsistent(dir, nil)
}

func TestACommandThatDiesInTheHoldHarmsNothing(t *testing.T) {
	s := newSite(t)
	stop, in := s.feed(), s.Start(s.plain())
	in.Runs(tasks)
	moves(in)
	// The first two writes are the hold and the halt. Nothing that follows them reaches Kafka.
	tap, dir, writes := &kafkatest.Tap{}, t.TempDir(), 0
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tap.Rule(func(key kmsg.Key) kafkatest.Fate {
		if writes >= 2 {
			time.AfterFunc(200*time.Millisecond, cancel)
			return kafkatest.Cut
		}
		if key == kmsg.Produce {
			writes++
		}
		return kafkatest.Pass
	})
	_, err := admin.CreateSavepoint(ctx, s.app(streams.ClientOptions(tap.Option())), dir, admin.SavepointOptions{Live: true})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the savepoint ended with %v", err)
	}
	in.Until("the lease to run out", func() bool { return in.Logged("has not renewed the lease") })
	moves(in)
	s.saveLive(dir, admin.SavepointOptions{})
	stop()
	s.wantConsistent(dir, nil)
	s.wantAllCounted(in)
}

func TestTheTasksOfADeadInstanceAreSavedAsOfTheirLastCommit(t *testing.T) {
	s := newSite(t)
	stop, first := s.feed(), s.Start(s.plain())
	first.Runs(tasks)
	second := s.StartTapped(s.plain(), streams.SessionTimeout(time.Minute))
	moves(second)
	first.Runs(tasks / 2)
	second.Runs(tasks / 2)
	// It is cut off while it has no transaction open, which a savepoint would wait for.
	stop()
	s.wantAllCounted(first)
	second.Tap.On(kafkatest.Cut)
	defer second.Tap.Rule(nil)
	stop = s.feed()
	moves(first)
	dir := t.TempDir()
	if info := s.saveLive(dir, admin.SavepointOptions{}); waiting(info) == 0 {
		t.Error("no record waits for the tasks that have died")
	}
	stop()
	s.wantConsistent(dir, nil)
}

func TestSavepointsGiveWayToACutover(t *testing.T) {
	s := newSite(t)
	stop, blue := s.feed(), s.Start(s.plain())
	blue.Runs(tasks)
	moves(blue)
	dir := t.TempDir()
	s.saveLive(filepath.Join(dir, "seed"), admin.SavepointOptions{})
	other := *s.Site
	other.ID = kafkatest.Name("green")
	shadow := site{&other}.app(streams.Shadow(s.ID))
	restore, err := admin.PlanRestore(t.Context(), shadow, filepath.Join(dir, "seed"), admin.RestoreOptions{})
	apptest.Must(t, err)
	apptest.Must(t, restore.Apply(t.Context()))
	green := other.Start(s.plain())
	green.Runs(tasks)

	var made []string
	ended, app := make(chan error, 1), s.app()
	go func() {
		for {
			next := filepath.Join(dir, fmt.Sprint(len(made)))
			if _, err := admin.CreateSavepoint(t.Context(), app, next, admin.SavepointOptions{Live: true}); err != nil {
				ended <- err
				return
			}
			made = append(made, next)
		}
	}()
	plan, err := admin.PlanCutover(t.Context(), green.App, admin.CutoverOptions{})
	apptest.Must(t, err)
	_, err = plan.Apply(t.Context())
	apptest.Must(t, err)
	if err := <-ended; !errors.Is(err, streams.ErrFenced) {
		t.Errorf("the savepoints ended with %v", err)
	}
	stop()
	for _, dir := range made {
		s.wantConsistent(dir, nil)
	}
	site{&other}.wantAllCounted(green)
}

func TestAResetMeanwhileAbandonsTheSavepoint(t *testing.T) {
	s := newSite(t)
	s.Send("a", "b")
	in := s.Start(s.plain())
	s.wantAllCounted(in)
	in.Stop()
	dir := t.TempDir()
	var once sync.Once
	_, err := admin.CreateSavepoint(t.Context(), s.app(), dir, admin.SavepointOptions{Live: true, Progress: func(admin.SavepointProgress) {
		once.Do(func() {
			plan, err := admin.PlanReset(t.Context(), s.app(), admin.ResetOptions{To: admin.Start()})
			apptest.Must(t, err)
			apptest.Must(t, plan.Apply(t.Context()))
		})
	}})
	apptest.WantError(t, err, "reset or restored while it was being saved")
	_, err = admin.InspectSavepoint(t.Context(), dir, admin.SavepointOptions{})
	apptest.WantError(t, err, "not a savepoint")
	status, err := admin.Status(t.Context(), s.app())
	apptest.Must(t, err)
	apptest.Equal(t, status.Savepoints.Failures, 1)
	wantText(t, status.Savepoints.LastError, "reset or restored")

	// A stopped application can be saved live too, and that ends the run of failures.
	s.saveLive(dir, admin.SavepointOptions{})
	status, err = admin.Status(t.Context(), s.app())
	apptest.Must(t, err)
	apptest.Equal(t, status.Savepoints.Failures, 0)
}
