package worker

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
)

// worker processes tasks in turn on one goroutine, and has at most one commit in flight.
// It gives a task back only when no commit of it is in flight.
type worker struct {
	pool      *shared
	committer Committer
	// Its tasks share the memory of their outboxes.
	blocks sync.Pool

	// Any goroutine may use these.
	wakeUp wake.Signal
	// interrupt ends a task's turn after the current record.
	interrupt, commitDue atomic.Bool
	results              chan commitResult
	// For the watchdog: the current task, and a count of those taken up.
	current atomic.Pointer[ActiveTask]
	turns   atomic.Uint64

	inbox struct {
		sync.Mutex
		tasks  []*ActiveTask
		closed bool
	}

	// Only the worker's goroutine uses the rest.
	tasks []*ActiveTask
	next  int // the task whose turn it is
	// idle says that the last round of turns left nothing to do.
	idle bool
	// pending is the commit in flight, if any.
	pending *pendingCommit
	rate    commitRate
	// roundTrip is the committer's, as of the last commit that passed.
	roundTrip time.Duration
	// commitBytes is what the next commit may have, by the memory budget, the rate and the round trip.
	commitBytes int
}

// pendingCommit is a commit on its way to Kafka. Its batch has an entry for each task, in order.
type pendingCommit struct {
	tasks    []*ActiveTask
	batch    txn.Batch
	sealedAt time.Time
	// load is what the tasks held for it.
	load int
}

// commitResult is all that a commit's goroutine gives back. It touches no task.
type commitResult struct {
	tasks     []txn.TaskResult
	err       error
	roundTrip time.Duration
}

func startWorker(pool *shared, number int) *worker {
	w := &worker{pool: pool, committer: pool.NewCommitter(number), wakeUp: wake.New(), results: make(chan commitResult, 1)}
	pool.goroutines.Go(w.run)
	return w
}

// add hands the worker a task, whose done channel it will close.
func (w *worker) add(t *ActiveTask) {
	w.inbox.Lock()
	defer w.inbox.Unlock()
	if w.inbox.closed {
		close(t.done)
		return
	}
	w.inbox.tasks = append(w.inbox.tasks, t)
	w.notify()
}

// notify ends the current turn, and has the worker look at what has changed.
func (w *worker) notify() {
	w.interrupt.Store(true)
	w.wakeUp.Raise()
}

func (w *worker) run() {
	defer w.exit()
	ctx := w.pool.ctx
	w.connect()
	timer := time.AfterFunc(w.pool.CommitInterval, func() {
		w.commitDue.Store(true)
		w.notify()
	})
	defer timer.Stop()
	w.rate.sealed(time.Now())
	for ctx.Err() == nil {
		w.interrupt.Store(false)
		w.takeChanges()
		w.sizeCommit()
		if w.shouldCommit() {
			w.commitDue.Store(false)
			timer.Reset(w.pool.CommitInterval)
			w.startCommit()
		}
		w.returnFinished()
		w.idle = !w.process()
		if w.idle && !w.interrupt.Load() && !w.orderWantsCommit() {
			w.wakeUp.Wait(ctx)
		}
	}
}

// takeChanges takes up new tasks, a commit's result, revocations and orders, and serves the scans that wait.
func (w *worker) takeChanges() {
	w.inbox.Lock()
	w.tasks = append(w.tasks, w.inbox.tasks...)
	w.inbox.tasks = nil
	w.inbox.Unlock()
	select {
	case result := <-w.results:
		w.finishCommit(result)
	default:
	}
	order := w.pool.Orders.Current()
	for _, t := range w.tasks {
		t.takeRevocation()
		w.setCurrent(t)
		t.obey(order)
		t.gate.Serve()
	}
	w.setCurrent(nil)
}

// process gives each task a turn, and reports whether there may be more to do at once.
func (w *worker) process() (more bool) {
	if w.pool.Paused.Load() {
		return false
	}
	load := w.load()
	for range w.tasks {
		if w.exceeds(load) {
			return w.pending == nil
		}
		w.next = (w.next + 1) % len(w.tasks)
		t := w.tasks[w.next]
		before := t.state.Phase
		load.bytes -= t.unsealedBytes()
		t.allow(w.batchBytes(load), w.roomForOutput(load))
		w.setCurrent(t)
		worked := t.turn(&w.interrupt)
		w.setCurrent(nil)
		load.add(t)
		more = more || worked || t.state.Phase != before
		if w.interrupt.Load() {
			break
		}
	}
	return more
}

func (w *worker) setCurrent(t *ActiveTask) {
	w.turns.Add(1)
	w.current.Store(t)
}

// returnFinished gives tasks that have closed back to their supervisors.
func (w *worker) returnFinished() {
	w.tasks = slices.DeleteFunc(w.tasks, func(t *ActiveTask) bool {
		if !t.state.Finished() {
			return false
		}
		close(t.done)
		return true
	})
}

func (w *worker) exit() {
	if w.pending != nil {
		w.finishCommit(<-w.results)
	}
	w.committer.Close()
	w.inbox.Lock()
	defer w.inbox.Unlock()
	w.inbox.closed = true
	for _, t := range slices.Concat(w.tasks, w.inbox.tasks) {
		close(t.done)
	}
}

// Committing.

// connect takes the place of a first commit, so that tasks are processed while it lasts.
func (w *worker) connect() {
	w.send(&pendingCommit{}, func() commitResult { return commitResult{err: w.committer.Connect(w.pool.ctx)} })
}

func (w *worker) shouldCommit() bool {
	if w.pending != nil {
		return false
	}
	closing := func(t *ActiveTask) bool { return t.state.OwesLastCommit() }
	return w.commitDue.Load() || w.exceeds(w.load()) || slices.ContainsFunc(w.tasks, closing) || w.orderWantsCommit()
}

// load is what a worker's tasks hold for the next commit, and the most commits that one of those has failed lately.
type load struct{ bytes, failures int }

func (l *load) add(t *ActiveTask) {
	// An idle task has no commit to clear its failures, and must not hold the others back.
	if held := t.unsealedBytes(); held > 0 {
		l.bytes += held
		l.failures = max(l.failures, t.state.CommitFailures)
	}
}

func (w *worker) load() (total load) {
	for _, t := range w.tasks {
		total.add(t)
	}
	return total
}

func (w *worker) sizeCommit() {
	coalescing := 0
	for _, t := range w.tasks {
		coalescing += t.task.CoalescingBytes()
	}
	w.commitBytes = usefulLoad(w.pool.CommitBytes, coalescing, w.roundTrip)
	if w.pool.CommitTimeout > 0 {
		w.commitBytes = min(w.commitBytes, w.rate.limit(time.Now(), w.pool.ThrottledAt(), w.pool.CommitTimeout))
	}
}

// limit returns the load that one commit may have. Each recent failure halves it.
func (w *worker) limit(l load) int { return w.commitBytes >> l.failures }

func (w *worker) exceeds(l load) bool { return l.bytes >= w.limit(l) }

// largestTurn keeps a commit close to its limit, which is checked only between turns.
const largestTurn = 1 << 20

func (w *worker) batchBytes(l load) int { return min(w.limit(l)/4+1, largestTurn) }

// roomForOutput returns how much output a task may add in memory to a load. Only
// work that cannot be split over commits makes more, and the rest of that goes to disk.
func (w *worker) roomForOutput(l load) int { return 2*w.pool.CommitBytes - l.bytes }

// startCommit seals every task that has changed, and sends their work as one batch.
func (w *worker) startCommit() {
	commit := &pendingCommit{sealedAt: time.Now()}
	for _, t := range w.tasks {
		commit.batch.Epoch = max(commit.batch.Epoch, t.state.WorkEpoch)
	}
	paused := w.pool.Paused.Load()
	load := w.load()
	w.rate.sealed(commit.sealedAt)
	for _, t := range w.tasks {
		// A seal moves the clocks, and may make results due in every task at once.
		batchBytes := w.batchBytes(load)
		if w.exceeds(load) {
			batchBytes = 0
		}
		before := t.unsealedBytes()
		t.allow(batchBytes, w.roomForOutput(load)+before) // Its changed rows are about to become output.
		w.setCurrent(t)
		batch, changed := t.seal(commit.batch.Epoch, paused)
		if changed {
			load.bytes += max(t.sealed.Weight()-before, 0)
			commit.batch.Tasks = append(commit.batch.Tasks, batch)
			commit.tasks = append(commit.tasks, t)
		}
	}
	commit.load = load.bytes
	if len(commit.tasks) > 0 {
		w.send(commit, func() commitResult {
			results, err := w.committer.Commit(w.pool.ctx, commit.batch)
			return commitResult{tasks: results, err: err, roundTrip: w.committer.RoundTrip()}
		})
	}
	for _, t := range w.tasks {
		if t.state.Phase == lifecycle.Running {
			w.setCurrent(t)
			t.afterSeal(commit.sealedAt)
		}
	}
	w.setCurrent(nil)
}

func (w *worker) send(commit *pendingCommit, request func() commitResult) {
	w.pending = commit
	go func() {
		w.results <- request()
		w.notify()
	}()
}

// finishCommit takes the result of the commit in flight.
func (w *worker) finishCommit(result commitResult) {
	commit := w.pending
	w.pending = nil
	if len(commit.tasks) == 0 {
		w.finishConnect(result.err)
		return
	}
	w.pool.OnCommit(time.Since(commit.sealedAt), result.err)
	for i, t := range commit.tasks {
		if sent := result.tasks[i].Sent; len(sent) > 0 {
			t.stores.NoteSent(sent)
		}
	}
	if result.err != nil {
		w.commitFailed(commit, result.err)
		return
	}
	w.rate.committed(time.Now(), commit.load)
	w.roundTrip = result.roundTrip
	for i, t := range commit.tasks {
		w.setCurrent(t)
		t.commitSucceeded(result.tasks[i], commit.sealedAt)
	}
	w.setCurrent(nil)
}

const commitFailedMessage = "a commit failed; its tasks start again from what Kafka holds"

func (w *worker) commitFailed(commit *pendingCommit, err error) {
	abandoned := w.pool.ctx.Err() != nil
	warn := false
	for _, t := range commit.tasks {
		actions := t.report(lifecycle.CommitFailed{Err: err, Batch: t.describeSealed(), Abandoned: abandoned})
		warn = warn || actions.Warn
	}
	if warn {
		w.pool.Logger.Warn(commitFailedMessage, zap.Error(err))
	}
	if rejected, ok := errors.AsType[*txn.RejectedError](err); ok {
		sentAlone := slices.Contains(commit.batch.Tasks[rejected.Task].Suspect, rejected.Topic)
		commit.tasks[rejected.Task].recordRejected(rejected, sentAlone)
	}
}

// finishConnect leaves an error that may pass to the first commit, which connects again.
func (w *worker) finishConnect(err error) {
	if permanent := cluster.Permanent("commit", err); permanent != nil {
		w.pool.Fail(permanent)
	} else if err != nil && w.pool.ctx.Err() == nil {
		w.pool.Logger.Warn(commitFailedMessage, zap.Error(err))
	}
}
