package worker_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/ratelimit"
	"github.com/millrace/millrace/internal/runtime/worker"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/runtimetest"
)

const commitInterval = time.Second

// site is a pool of one worker, whose commits wait for the test's answer. It runs under
// synctest, so a wait ends when the worker has nothing left to do, and takes no real time.
type site struct {
	worker.Redrives
	t       *testing.T
	pool    *worker.Pool
	stop    context.CancelFunc
	inputs  runtimetest.Logs
	commits chan txn.Batch
	answers chan error
	board   orders.Board
	paused  atomic.Bool
}

func inSite(t *testing.T, test func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		s := &site{t: t, stop: stop, commits: make(chan txn.Batch, 10), answers: make(chan error)}
		limits := ratelimit.New(0, 0, zap.NewNop())
		limits.Restart(&meta.Control{})
		s.pool = worker.NewPool(ctx, worker.Config{
			Workers: 1, CommitInterval: commitInterval, CommitBytes: 1 << 20, CacheBytes: 1 << 20, RevokeGrace: time.Second,
			NewCommitter: func(int) worker.Committer { return s }, Inputs: &s.inputs, Redrives: s,
			Limits: limits, Paused: &s.paused, Orders: &s.board, Logger: zap.NewNop(),
			OnCommit: func(time.Duration, error) {}, Fail: func(err error) { t.Error(err) },
		})
		defer func() {
			stop()
			s.pool.Wait()
			synctest.Wait()
		}()
		test(s)
	})
}

func (s *site) Current(*meta.Control) *meta.RedriveRequest { return nil }
func (s *site) Connect(context.Context) error              { return nil }
func (s *site) RoundTrip() time.Duration                   { return 0 }
func (s *site) Close()                                     {}

// Commit says that each task's changelog ends at offset 77.
func (s *site) Commit(ctx context.Context, batch txn.Batch) (results []txn.TaskResult, err error) {
	for _, t := range batch.Tasks {
		results = append(results, txn.TaskResult{Sent: t.Offsets, ChangelogEnds: map[string]int64{runtimetest.Changelog: 77}})
	}
	s.commits <- batch
	select {
	case err = <-s.answers:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return results, err
}

// send adds input, which every task reads, and lets the worker process it.
func (s *site) send(keys ...string) {
	s.inputs.Append(runtimetest.Input, keys...)
	synctest.Wait()
}

// wantCommit waits for the next commit, which must be of one task, up to an offset.
func (s *site) wantCommit(offset int64) txn.Batch {
	s.t.Helper()
	select {
	case batch := <-s.commits:
		if len(batch.Tasks) != 1 || batch.Tasks[0].Offsets[0].At != offset {
			s.t.Fatalf("got a commit of %+v; want one task at offset %d", batch.Tasks, offset)
		}
		return batch
	case <-time.After(2 * commitInterval):
		s.t.Fatalf("no commit of offset %d came", offset)
		return txn.Batch{}
	}
}

func (s *site) answer(err error) {
	s.answers <- err
	synctest.Wait()
}

// owned is one task on the worker. It plays the task's manager and its stores' keeper.
type owned struct {
	t         *testing.T
	rows      *bytestore.Store
	interrupt context.CancelFunc
	closed    atomic.Bool

	mu              sync.Mutex
	state           lifecycle.State
	sent, confirmed int64
}

func (s *site) start(epoch group.MembershipEpoch) *owned {
	layout, spec := runtimetest.Counting(s.t)
	spec.Stores[0].InMemory = true // Pebble's goroutines would keep synctest's clock from moving.
	state := runtimetest.OpenState(s.t, spec)
	ctx, interrupt := context.WithCancel(context.Background())
	s.t.Cleanup(interrupt)
	o := &owned{t: s.t, rows: state.Stores()[0], interrupt: interrupt, state: lifecycle.New(spec.ID)}
	active, err := s.pool.Start(ctx, worker.Job{
		Epoch: epoch, Owner: o, Stores: o, Gate: &queryserver.Gate{}, Logger: zap.NewNop(),
		Task: task.Config{
			Layout: layout, Spec: spec, State: state, Offsets: make([]task.Offset, 1), Now: time.Now, Stats: taskstats.New(zap.NewNop()),
			Topic: func(name string) (*task.Destination, error) {
				return &task.Destination{Topic: name, Partitions: 1, MaxRecordBytes: 1 << 20}, nil
			},
		},
	})
	apptest.Must(s.t, err)
	o.Report(lifecycle.Assigned{Role: lifecycle.RoleActive, Epoch: epoch})
	o.Report(lifecycle.Idle{})
	o.Report(lifecycle.Recovered{})
	go func() {
		active.Run(ctx)
		o.Report(lifecycle.TaskClosed{}) // It is impossible, and fails the test, with a commit in flight.
		o.closed.Store(true)
	}()
	synctest.Wait()
	return o
}

func (o *owned) revoke() {
	o.Report(lifecycle.Assigned{})
	o.interrupt()
	synctest.Wait()
}

func (o *owned) State() lifecycle.State {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.state
}

func (o *owned) Report(event lifecycle.Event) (lifecycle.State, lifecycle.Actions) {
	o.mu.Lock()
	defer o.mu.Unlock()
	state, actions := lifecycle.Step(o.state, event)
	o.state = state
	if actions.Stop != nil {
		o.t.Error(actions.Stop)
	}
	return state, actions
}

func (o *owned) NewBatch(records *txn.Records, offsets []task.Offset) txn.TaskBatch {
	return txn.TaskBatch{Records: records, Offsets: []txn.Offset{{Committed: cluster.Committed(offsets[0])}}}
}

func (o *owned) NoteSent(offsets []txn.Offset)                              { o.sent = offsets[0].At }
func (o *owned) NoteCommitted(offsets []task.Offset)                        { o.confirmed = offsets[0].At }
func (o *owned) NoteInput(worker.InputReport)                               {}
func (o *owned) InputPositions([]task.Offset) map[string]bytestore.Position { return nil }
func (o *owned) CheckpointCaughtUp(time.Time) error                         { return nil }
func (o *owned) SaveIfDue(time.Time) error                                  { return nil }

func (o *owned) committedKeys() (all string) {
	for row, err := range o.rows.ScanCommitted(bytestore.Span{}) {
		apptest.Must(o.t, err)
		all += string(row.Key)
	}
	return all
}

func TestWritesReachTheStoreOnlyOnceTheirCommitHasPassed(t *testing.T) {
	inSite(t, func(s *site) {
		o := s.start(1)
		s.send("a", "b", "a")
		apptest.Equal(s.t, s.wantCommit(3).Tasks[0].Records.Len(), 2)
		s.send("c")
		apptest.Equal(s.t, o.committedKeys(), "")
		s.answer(nil)
		apptest.Equal(s.t, o.committedKeys(), "ab")
		apptest.Equal(s.t, o.rows.Position.Offset, 77)
		apptest.Equal(s.t, o.confirmed, 3)
		s.wantCommit(4)
	})
}

func TestARevokedTaskCommitsWhatItHasAndTakesNoMore(t *testing.T) {
	inSite(t, func(s *site) {
		o := s.start(1)
		s.send("a")
		s.wantCommit(1)
		s.send("b") // It is processed while the commit is in flight.
		o.revoke()
		s.send("c")
		s.answer(nil)
		s.wantCommit(2)
		apptest.Equal(s.t, o.closed.Load(), false)
		s.answer(nil)
		apptest.Equal(s.t, o.closed.Load(), true)
		apptest.Equal(s.t, o.committedKeys(), "ab")
	})
}

func TestAFailedCommitDropsAllUncommittedWorkAndKeepsWhatWasSent(t *testing.T) {
	inSite(t, func(s *site) {
		o := s.start(1)
		s.send("a")
		s.wantCommit(1)
		s.send("b")
		s.answer(errors.New("no answer"))
		apptest.Equal(s.t, o.State().Phase, lifecycle.Recovering)
		apptest.Equal(s.t, o.committedKeys(), "")
		apptest.Equal(s.t, o.sent, 1)
		apptest.Equal(s.t, o.confirmed, 0)
		apptest.Equal(s.t, len(s.commits), 0)
	})
}

func TestARefusedRecordAsksForAReplayWithItsTopicAsSuspect(t *testing.T) {
	inSite(t, func(s *site) {
		o := s.start(1)
		s.send("a")
		s.wantCommit(1)
		s.send("b")
		s.answer(&txn.RejectedError{Topic: runtimetest.Changelog})
		apptest.Equal(s.t, o.State().Suspects, []string{runtimetest.Changelog})
		apptest.Equal(s.t, o.State().Replay.Through, []int64{2})
	})
}

func TestATaskOfAnEarlierEpochIsLeftOutOfTheBatch(t *testing.T) {
	inSite(t, func(s *site) {
		earlier := s.start(1)
		s.start(2)
		s.send("a")
		apptest.Equal(s.t, s.wantCommit(1).Epoch, 2)
		s.answer(nil)
		apptest.Equal(s.t, earlier.closed.Load(), true)
		apptest.Equal(s.t, earlier.committedKeys(), "")
	})
}

func TestAPoolThatStopsGivesItsTasksBackAfterTheCommitInFlight(t *testing.T) {
	inSite(t, func(s *site) {
		o := s.start(1)
		s.send("a")
		s.wantCommit(1)
		s.stop()
		synctest.Wait()
		apptest.Equal(s.t, o.closed.Load(), true)
		apptest.Equal(s.t, o.committedKeys(), "")
	})
}
