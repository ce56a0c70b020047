package runtime

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/topology"
)

// worker processes runs in turn on one goroutine. It seals their work at each
// commit interval, and carries on while another goroutine commits it.
type worker struct {
	in     *instance
	writer *txn.Writer
	news   wake.Signal
	// Its runs share the memory of their outboxes and their tasks' output.
	chunks, outputs sync.Pool
	// interrupt ends a task's turn after the record in hand.
	interrupt, due atomic.Bool
	results        chan error

	// For the watchdog: the run in hand, and a count of those taken up.
	current atomic.Pointer[run]
	turns   atomic.Uint64

	mu       sync.Mutex
	arrivals []*run
	exited   bool

	runs []*run
	next int // the run whose turn it is
	// flight is the commit in progress, if any.
	flight *flight
}

// smallestWindow keeps a commit on a small budget from taking many round trips.
const smallestWindow = 512 << 10

func startWorker(in *instance, number int) *worker {
	config := txn.Config{
		Cluster:       in.cluster,
		Offsets:       in.offsets,
		Timeout:       in.config.TransactionTimeout,
		MaxBatchBytes: in.destinations.maxBatchBytes,
	}
	config.ChunkBytes = max(in.budget.uncommitted/in.config.Workers/4, smallestWindow)
	if in.config.AtLeastOnce {
		config.Stages = changelogStages(in.catalog.Layout)
	} else {
		config.TransactionalID = txn.TransactionalID(in.config.ID, in.dir.Process, number)
	}
	w := &worker{in: in, writer: txn.NewWriter(config), news: wake.New(), results: make(chan error, 1)}
	in.background.Go(w.work)
	return w
}

// changelogStages puts changelogs after the output, and downstream ones first. A
// store that has let a record go, or has noted it as seen, is then never ahead of
// what the record led to, so a crash between two writes can only repeat it.
func changelogStages(layout *topology.Layout) map[string]int {
	stages := map[string]int{}
	for _, g := range layout.Subtopologies {
		for i, store := range g.Stores {
			stages[topology.StoreTopic(layout.App, store)] = len(g.Stores) - i
		}
	}
	return stages
}

// adopt hands the worker a run, whose done channel it will close.
func (w *worker) adopt(r *run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exited {
		close(r.done)
		return
	}
	w.arrivals = append(w.arrivals, r)
	w.nudge()
}

// nudge makes the worker look up from its work.
func (w *worker) nudge() {
	w.interrupt.Store(true)
	w.news.Raise()
}

func (w *worker) work() {
	defer w.exit()
	// Connecting takes the place of a first commit, so that work starts meanwhile.
	w.launch(&flight{}, func() error { return w.writer.Connect(w.in.working) })
	timer := time.AfterFunc(w.in.config.CommitInterval, func() {
		w.due.Store(true)
		w.nudge()
	})
	defer timer.Stop()
	for w.in.working.Err() == nil {
		w.interrupt.Store(false)
		w.takeNews()
		if w.flight == nil && (w.due.Load() || w.full() ||
			slices.ContainsFunc(w.runs, func(r *run) bool { return r.ending == finishing })) {
			w.due.Store(false)
			timer.Reset(w.in.config.CommitInterval)
			w.seal()
		}
		w.releaseEnded()
		if !w.process() && !w.interrupt.Load() {
			w.news.Wait(w.in.working)
		}
	}
}

func (w *worker) takeNews() {
	w.mu.Lock()
	w.runs = append(w.runs, w.arrivals...)
	w.arrivals = nil
	w.mu.Unlock()
	select {
	case err := <-w.results:
		w.land(err)
	default:
	}
	for _, r := range w.runs {
		if r.recalled.Load() {
			r.end(finishing)
		}
		w.enter(r)
		r.slot.desk.serve()
	}
	w.enter(nil)
}

// full reports whether the runs hold as much as one commit may.
func (w *worker) full() bool {
	total, halvings := 0, 0
	for _, r := range w.runs {
		// An idle run has no commit to clear its failures, and must not hold the others back.
		if held := r.unsealedBytes(); held > 0 {
			total += held
			halvings = max(halvings, r.outcome.failures)
		}
	}
	return total >= w.commitBytes()>>halvings
}

func (w *worker) commitBytes() int { return w.in.budget.uncommitted / w.in.config.Workers }

// process gives each run a turn, and reports whether there may be more to do at once.
func (w *worker) process() (more bool) {
	if w.in.app.paused.Load() {
		return false
	}
	for range w.runs {
		if w.full() {
			return w.flight == nil
		}
		w.next = (w.next + 1) % len(w.runs)
		r := w.runs[w.next]
		before := r.ending
		w.enter(r)
		more = r.turn(&w.interrupt) || r.ending != before || more
		w.enter(nil)
		if w.interrupt.Load() {
			break
		}
	}
	return more
}

func (w *worker) enter(r *run) {
	w.turns.Add(1)
	w.current.Store(r)
}

func (w *worker) releaseEnded() {
	w.runs = slices.DeleteFunc(w.runs, func(r *run) bool {
		if r.ending != dropping || r.inFlight {
			return false
		}
		if r.outcome.replay == nil {
			r.outcome.replay = r.task.UnfinishedReplay()
		}
		close(r.done)
		return true
	})
}

func (w *worker) exit() {
	if w.flight != nil {
		w.land(<-w.results)
	}
	w.writer.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.exited = true
	for _, r := range slices.Concat(w.runs, w.arrivals) {
		close(r.done)
	}
}
