package worker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Owner keeps one task's lifecycle state. A worker calls it from its own goroutine.
type Owner interface {
	// State returns the latest state, which the group may change at any moment.
	State() lifecycle.State
	// Report steps the state. The worker carries out Do, Warn and Replaying.
	Report(lifecycle.Event) (lifecycle.State, lifecycle.Actions)
	// NoteCommitted takes offsets whose commit Kafka has confirmed.
	NoteCommitted([]task.Offset)
	// NoteInput takes the task's place in its input and in event time.
	NoteInput(InputReport)
}

// Stores is what a worker needs of [recovery.Stores].
type Stores interface {
	NewBatch(*txn.Records, []task.Offset) txn.TaskBatch
	NoteSent([]txn.Offset)
	InputPositions([]task.Offset) map[string]bytestore.Position
	CheckpointCaughtUp(time.Time) error
	SaveIfDue(time.Time) error
}

// Job is a task that has been recovered, and is to be run.
type Job struct {
	// Task lacks its Context, Wake and Overflow, which the pool gives it.
	Task   task.Config
	Epoch  group.MembershipEpoch
	Owner  Owner
	Stores Stores
	Gate   *queryserver.Gate
	Logger *zap.Logger
}

// ActiveTask is a task from one recovery until it closes. Its supervisor makes it and calls
// Run. From then until done is closed, only the worker's goroutine touches it and its stores.
type ActiveTask struct {
	pool   *shared
	worker *worker
	owner  Owner
	stores Stores
	gate   *queryserver.Gate
	logger *zap.Logger

	task        *task.Task
	feeder      *Feeder
	cancelCalls context.CancelFunc
	// state is the owner's as last seen. Only a revocation changes that unseen, and sets revoked.
	state lifecycle.State
	// order is the one that the task has been given.
	order *orders.Order

	// open gathers the next commit, while sealed is being committed. A seal swaps their contents.
	open, sealed   *outbox
	sealedOffsets  []task.Offset
	checkpointedAt time.Time
	// clocks is what was last reported of them, at clocksAt.
	clocks   []task.ClockStatus
	clocksAt time.Time

	done                chan struct{}
	revoked, tickWanted atomic.Bool
}

// Start builds a task and opens it to queries. It gives up when ctx ends. Unless it fails, Run must follow.
func (p *Pool) Start(ctx context.Context, job Job) (*ActiveTask, error) {
	if refresh := p.shared.RefreshOrders; refresh != nil {
		if err := refresh(ctx); err != nil {
			return nil, err
		}
	}
	w := p.place(job.Task.Spec.ID)
	calls, cancelCalls := context.WithCancel(p.shared.ctx)
	t := &ActiveTask{
		pool: &p.shared, worker: w, owner: job.Owner, stores: job.Stores, gate: job.Gate, logger: job.Logger, cancelCalls: cancelCalls,
		open: newOutbox(&w.blocks, p.shared.SpillDir, job.Logger), sealed: newOutbox(&w.blocks, p.shared.SpillDir, job.Logger),
		checkpointedAt: time.Now(), done: make(chan struct{}),
	}
	config := job.Task
	config.Context = calls
	config.Overflow = t.open
	config.Muted = p.shared.Orders.Current().Muted
	config.WriteOut = t.writeOut(config.Spec)
	config.Wake = func() {
		t.tickWanted.Store(true)
		w.wakeUp.Raise()
	}
	// Starting may wait on a registry, and nothing is yet there to commit.
	stopCancelling := context.AfterFunc(ctx, cancelCalls)
	started, err := task.New(config)
	stopCancelling()
	if err != nil {
		cancelCalls()
		return nil, err
	}
	t.task = started
	t.feeder = NewFeeder(started, config.Offsets, p.shared.Inputs, p.shared.Limits, w.wakeUp.Raise)
	t.feeder.redriver = newRedriver(calls, &p.shared, config.Spec, config.Offsets, w.wakeUp.Raise)
	t.gate.OpenActive(config.State, job.Epoch, config.Offsets, w.wakeUp.Raise)
	return t, nil
}

// Run has the worker process the task until it has closed, and drops what was not committed.
// Ctx must end once the owner's state is interrupted. It returns the replay that the task was still in, if any.
func (t *ActiveTask) Run(ctx context.Context) (unfinished *task.Replay) {
	defer t.cancelCalls()
	if len(t.task.Spec().Stores) > 0 {
		t.pool.caching.Add(1)
		defer t.pool.caching.Add(-1)
	}
	t.state = t.owner.State()
	t.owner.NoteInput(InputReport{positions: t.feeder.reportPositions()}) // It may be stuck before its first seal.
	t.worker.add(t)
	select {
	case <-t.done:
	case <-ctx.Done():
		t.revoked.Store(true)
		t.worker.notify()
		grace := time.AfterFunc(t.pool.RevokeGrace, t.cancelCalls)
		defer grace.Stop()
		<-t.done
	}
	unfinished = t.task.UnfinishedReplay()
	t.feeder.Close()
	t.task.Close()
	t.gate.Close()
	t.open.Close()
	t.sealed.Close()
	return unfinished
}

// The worker's goroutine calls the rest.

func (t *ActiveTask) takeRevocation() {
	if t.revoked.Load() && !t.state.Interrupted {
		t.state = t.owner.State()
	}
}

func (t *ActiveTask) report(event lifecycle.Event) lifecycle.Actions {
	state, actions := t.owner.Report(event)
	t.state = state
	if actions.Replaying != nil {
		t.logger.Info("replaying from the last commit, one record at a time, to deal with a failure", zap.Error(actions.Replaying))
	}
	return actions
}

// isolationRecords keeps a commit short while its records go one at a time.
const isolationRecords = 20

// isolating reports whether the task is searching for a record that the broker refuses.
func (t *ActiveTask) isolating() bool { return len(t.state.Suspects) > 0 && t.task.WriteThrough() }

func (t *ActiveTask) mayProcess() bool {
	switch {
	case t.state.Phase != lifecycle.Running || t.held():
		return false
	case t.state.Committing && t.task.WriteThrough(): // Each commit decides whether the replay has ended.
		return false
	case t.isolating():
		return t.open.Len() < isolationRecords
	}
	return true
}

// turn lets the task work, and reports whether there may be more to do at once.
func (t *ActiveTask) turn(interrupt *atomic.Bool) bool {
	if !t.mayProcess() {
		return false
	}
	limit := TurnRecords
	if t.isolating() {
		limit = 1
	}
	more, err := t.feeder.Turn(limit, interrupt)
	if err == nil {
		tickWanted := t.tickWanted.Swap(false)
		if tickWanted {
			err = t.task.Tick()
			more = true
		}
	}
	if err != nil {
		t.report(lifecycle.ProcessingFailed{Err: err})
	}
	t.task.Drain(t.open.Add)
	t.trimCaches()
	return more
}

// allow bounds the memory of the task's next turn or seal: each batch of its work, and the output that it keeps off the disk.
func (t *ActiveTask) allow(batchBytes, outputBytes int) {
	t.task.LimitBatches(batchBytes)
	t.open.allow(outputBytes)
}

func (t *ActiveTask) trimCaches() {
	t.task.TrimCaches(t.pool.CacheBytes / int(max(t.pool.caching.Load(), 1)))
}

func (t *ActiveTask) unsealedBytes() int { return t.task.UncommittedBytes() + t.open.Weight() }

// seal gathers the task's work for a commit in an epoch, and reports whether it has any to send.
func (t *ActiveTask) seal(epoch group.MembershipEpoch, paused bool) (txn.TaskBatch, bool) {
	actions := t.report(lifecycle.CommitDue{Epoch: epoch})
	if actions.Do != lifecycle.Flush {
		return txn.TaskBatch{}, false
	}
	if t.task.Halted() {
		t.report(lifecycle.Flushed{})
		return txn.TaskBatch{}, false
	}
	if err := t.flush(paused); err != nil {
		t.report(lifecycle.ProcessingFailed{Err: err, Sealing: true})
		return txn.TaskBatch{}, false
	}
	actions = t.report(lifecycle.Flushed{Changed: t.task.Changed() || t.feeder.redriver.moved})
	if actions.Do != lifecycle.Send {
		return txn.TaskBatch{}, false
	}
	t.task.Drain(t.open.Add)
	*t.open, *t.sealed = *t.sealed, *t.open
	t.sealedOffsets = t.feeder.Seal()
	t.feeder.redriver.seal(t.sealedOffsets)
	batch := t.stores.NewBatch(&t.sealed.Records, t.sealedOffsets)
	if t.isolating() {
		batch.Suspect = t.state.Suspects
	}
	return batch, true
}

// flush gives a running task its tick, which it gets once a commit, and empties the caches into the outbox.
func (t *ActiveTask) flush(paused bool) error {
	switch {
	case t.held():
	case t.state.Phase == lifecycle.Running && !paused:
		if _, err := t.feeder.fill(); err != nil {
			return err
		}
		if err := t.task.Tick(); err != nil {
			return err
		}
	case t.order.Mode == orders.Drain: // It can still answer the latest poll.
		if err := t.task.FollowWatermarks(); err != nil {
			return err
		}
	}
	return t.task.Flush()
}

// afterSeal does what a running task needs now and then, while its commit is in flight.
func (t *ActiveTask) afterSeal(now time.Time) {
	t.trimCaches()
	err := errors.Join(t.checkpointIfIdle(now), t.stores.SaveIfDue(now))
	if err != nil {
		t.report(lifecycle.ProcessingFailed{Err: err})
	}
	t.reportInput(now)
}

// checkpointIfIdle keeps the stores of a task that has nothing to commit from looking older than
// their changelogs' tombstones. While the group counts the member in, nobody else writes to those.
func (t *ActiveTask) checkpointIfIdle(now time.Time) error {
	if now.Sub(t.checkpointedAt) <= recovery.CheckpointInterval {
		return nil
	}
	confirmedAt := t.pool.ConfirmedAt(t.state.WorkEpoch)
	if now.Sub(confirmedAt) >= recovery.CheckpointInterval {
		return nil
	}
	t.checkpointedAt = confirmedAt
	return t.stores.CheckpointCaughtUp(confirmedAt)
}

func (t *ActiveTask) describeSealed() lifecycle.Batch {
	bytes := t.sealed.Weight()
	return lifecycle.Batch{Offsets: t.sealedOffsets, Records: t.sealed.Len(), Bytes: bytes, Oversized: bytes > 2*t.pool.CommitBytes}
}

// commitSucceeded applies a commit that Kafka has confirmed.
func (t *ActiveTask) commitSucceeded(result txn.TaskResult, sealedAt time.Time) {
	actions := t.report(lifecycle.CommitSucceeded{Batch: t.describeSealed()})
	if actions.Do != lifecycle.Apply {
		return
	}
	t.owner.NoteCommitted(t.sealedOffsets)
	t.sealed.reset()
	t.checkpointedAt = sealedAt
	err := t.task.ApplyCommit(task.Commit{
		ChangelogEnds: result.ChangelogEnds, CaughtUp: sealedAt.UnixMilli(), Inputs: t.stores.InputPositions(t.sealedOffsets),
	})
	if err := errors.Join(err, result.Truncated); err != nil {
		t.report(lifecycle.ProcessingFailed{Err: err})
	}
	t.gate.Committed(t.sealedOffsets)
	if len(t.state.Suspects) > 0 && !t.task.WriteThrough() {
		t.report(lifecycle.ReplayEnded{})
	}
}

// recordRejected reports what is known of a sealed record that the broker has refused.
func (t *ActiveTask) recordRejected(err *txn.RejectedError, sentAlone bool) {
	event := lifecycle.RecordRejected{Err: err, Isolated: sentAlone && t.task.WriteThrough(), Replay: t.task.NextReplay()}
	if origin, known := t.sealed.originOf(err.Index); known {
		event.Origin = &origin
	}
	t.report(event)
}
