package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// flight is a commit on its way to Kafka.
type flight struct {
	runs     []*run
	batch    txn.Batch
	sealedAt time.Time
}

// seal starts a commit of every run that has changed.
func (w *worker) seal() {
	f := &flight{sealedAt: time.Now()}
	for _, r := range w.runs {
		f.batch.Epoch = max(f.batch.Epoch, r.era)
	}
	paused := w.in.app.paused.Load()
	for _, r := range w.runs {
		if r.era != f.batch.Epoch { // It would be committed under a lease that is not its own.
			r.end(dropping)
		}
		if r.ending == dropping {
			continue
		}
		w.enter(r)
		if r.seal(paused) {
			f.batch.Tasks = append(f.batch.Tasks, r.part())
			f.runs = append(f.runs, r)
		}
	}
	if len(f.runs) > 0 {
		w.launch(f, func() error { return w.writer.Commit(w.in.working, f.batch) })
	}
	for _, r := range w.runs {
		if r.ending == running {
			w.enter(r)
			r.tidy(f.sealedAt)
		}
	}
	w.enter(nil)
}

func (w *worker) launch(f *flight, send func() error) {
	w.flight = f
	go func() {
		w.results <- send()
		w.nudge()
	}()
}

// maxHalvings bounds how far failed commits shrink the next.
const maxHalvings = 6

// land takes the result of the commit in flight.
func (w *worker) land(err error) {
	f := w.flight
	w.flight = nil
	w.in.app.watch.noteCommit(f, err)
	for _, r := range f.runs {
		r.inFlight = false
	}
	if err == nil {
		for _, r := range f.runs {
			r.outcome.failures = max(r.outcome.failures-1, 0)
			if w.oversized(r) || beyond(r.sealedOffsets, r.outcome.stuckAt) {
				r.outcome.timeouts = 0
			}
			w.enter(r)
			r.committed(f.sealedAt)
		}
		w.enter(nil)
		return
	}
	for _, r := range f.runs {
		r.outcome.cause = err
		r.end(dropping)
	}
	if rejected, ok := errors.AsType[*txn.RejectedError](err); ok {
		f.runs[rejected.Task].rejected(rejected, slices.Contains(f.batch.Tasks[rejected.Task].Suspect, rejected.Topic))
	} else if permanent := cluster.Permanent("commit", err); permanent != nil {
		w.in.fail(permanent)
	} else if w.in.working.Err() == nil {
		w.in.logger.Warn("a commit failed; its tasks start again from what Kafka holds", zap.Error(err))
		for _, r := range f.runs {
			r.outcome.failures = min(r.outcome.failures+1, maxHalvings)
			w.checkSize(r, err)
		}
	}
}

// maxTimeouts is how often a commit that cannot be split may time out.
const maxTimeouts = 5

// checkSize stops a task whose one step makes more than a commit can carry.
// Halving the commit does nothing for it, so it would try for ever.
func (w *worker) checkSize(r *run, err error) {
	if !w.oversized(r) || !errors.Is(err, context.DeadlineExceeded) {
		return
	}
	if r.outcome.timeouts == 0 {
		r.outcome.stuckAt = slices.Clone(r.sealedOffsets)
	}
	r.outcome.timeouts++
	if r.outcome.timeouts >= maxTimeouts {
		r.outcome.err = fmt.Errorf("task %s cannot commit the %d records (%d bytes) that it made in one go: "+
			"%w: raise TransactionTimeout, or forward less in one call",
			r.slot.spec.ID, r.sealed.Len(), r.sealed.Weight(), err)
	}
}

func (w *worker) oversized(r *run) bool { return r.sealed.Weight() > 2*w.commitBytes() }

// beyond reports whether offsets are past a mark in some input, and short of it in none.
func beyond(offsets, mark []task.Offset) (past bool) {
	for i := range mark {
		if offsets[i].At < mark[i].At {
			return false
		}
		past = past || offsets[i].At > mark[i].At
	}
	return past
}

// rejected narrows down which input led to a record that the broker refuses. The
// broker names only the batch, so a careful replay sends the topic's records one
// at a time. The replay after that fails the input, under the produce policy.
func (r *run) rejected(e *txn.RejectedError, alone bool) {
	replay := r.task.NextReplay()
	r.outcome.replay = replay
	if !alone || !r.task.WriteThrough() {
		if !slices.Contains(r.outcome.suspects, e.Topic) {
			r.outcome.suspects = append(r.outcome.suspects, e.Topic)
		}
		return
	}
	origin, known := r.sealed.origins[e.Index]
	if !known || replay.Rejected[origin] != nil {
		r.outcome.err = &task.RecordError{
			Stage: task.StageProduce, Step: fmt.Sprintf("of task %s", r.slot.spec.ID), Partition: r.slot.spec.ID.Partition, Offset: -1,
			Err: fmt.Errorf("%w: check the topic's limits on size, keys and timestamps", e),
		}
		return
	}
	replay.Rejected[origin] = e
}
