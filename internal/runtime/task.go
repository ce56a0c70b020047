package runtime

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// ending is how a run is to end.
type ending int

const (
	running ending = iota
	// finishing runs take no more records, and commit what they have.
	finishing
	// dropping runs only wait for the commit in flight.
	dropping
)

// outcome is what a run hands back to its slot.
type outcome struct {
	// err stops the application. cause only made the run start again.
	err, cause error
	committed  bool
	// replay and suspects carry a search for a bad record into the next run.
	replay   *task.Replay
	suspects []string
	setbacks
}

// setbacks are a task's own, so that its neighbours' commits do not clear them.
type setbacks struct {
	// failures counts the commits that have failed lately. Each halves the next.
	failures int
	// timeouts counts the oversized commits that have timed out since one passed, or
	// since smaller ones got past stuckAt, the offsets of the first.
	timeouts int
	stuckAt  []task.Offset
}

// run is one life of an active task. Once lent, only its worker touches it.
type run struct {
	slot   *slot
	era    group.MembershipEpoch
	task   *task.Task
	feeder *feeder

	// pending gathers the next commit, while sealed is being committed.
	pending, sealed *outbox
	sealedOffsets   []task.Offset
	inFlight        bool
	provedAt        time.Time

	ending  ending
	outcome outcome
	done    chan struct{}

	recalled, tickWanted atomic.Bool
}

// recallGrace is how long a function may take to return, once its task is wanted
// elsewhere, before its context ends.
const recallGrace = time.Second

// lend has a worker run the task, and returns when the run has ended.
func (s *slot) lend(ctx context.Context, era group.MembershipEpoch, offsets []task.Offset, last outcome) outcome {
	in := s.in
	w := in.workerFor(s)
	r := &run{
		slot:     s,
		era:      era,
		pending:  newOutbox(&w.chunks),
		sealed:   newOutbox(&w.chunks),
		done:     make(chan struct{}),
		provedAt: time.Now(),
	}
	calls, cancelCalls := context.WithCancel(in.working)
	defer cancelCalls()
	config := in.taskConfig(calls, s.spec, s.state, offsets)
	config.Replay = last.replay
	config.Spare = &w.outputs
	config.Wake = func() {
		r.tickWanted.Store(true)
		w.news.Raise()
	}
	// Starting may wait on a registry, and nothing is yet there to commit.
	stopCancelling := context.AfterFunc(ctx, cancelCalls)
	var err error
	r.task, err = task.New(config)
	if err != nil {
		if serde.IsRetryable(err) || ctx.Err() != nil {
			return outcome{cause: err, replay: last.replay, suspects: last.suspects, setbacks: last.setbacks}
		}
		return outcome{err: err}
	}
	stopCancelling()
	r.outcome.suspects = last.suspects
	r.outcome.setbacks = last.setbacks
	r.feeder = in.newFeeder(r.task, w.news.Raise)
	defer s.desk.open(s.state, era, offsets, w.news.Raise)()
	r.feeder.takeRedrives(calls, in, offsets, w.news.Raise)
	s.setRun(r)
	defer s.setRun(nil)
	w.adopt(r)
	select {
	case <-r.done:
	case <-ctx.Done():
		r.recalled.Store(true)
		w.nudge()
		defer time.AfterFunc(min(recallGrace, in.config.ShutdownTimeout/4), cancelCalls).Stop()
		<-r.done
	}
	s.offer.sent(in.member, era)
	r.feeder.close()
	r.task.Close()
	return r.outcome
}

func (in *instance) taskConfig(ctx context.Context, spec topology.Task, state *bytestore.State, offsets []task.Offset) task.Config {
	return task.Config{
		Context: ctx, Layout: in.catalog.Layout, Spec: spec, State: state, Offsets: offsets, Topic: in.destinations.get,
		Global: func(def *topology.Store) *bytestore.Store { return in.globals[def] },
		Now:    time.Now, Wake: func() {}, Stats: in.app.stats, Tracing: in.config.Tracing,
		PaceWatermarks: true, IdleAfter: in.config.IdleAfter,
		Signature: []byte(in.signature()), AtLeastOnce: in.config.AtLeastOnce,
	}
}

func (s *slot) setRun(r *run) {
	if len(s.spec.Stores) > 0 && r != nil {
		s.in.caching.Add(1)
	} else if len(s.spec.Stores) > 0 {
		s.in.caching.Add(-1)
	}
	s.in.mu.Lock()
	defer s.in.mu.Unlock()
	s.run = r
	s.inputLag = 0
	s.timeHolders = nil
	s.in.app.changed.Raise()
}

func (r *run) end(how ending) { r.ending = max(r.ending, how) }

// failed decides what an error from the task or its input means for the run.
func (r *run) failed(err error) {
	failure, blamed := errors.AsType[*task.Failure](err)
	_, outOfRange := errors.AsType[*fetch.OutOfRangeError](err)
	switch {
	case outOfRange: // The next start finds out what is missing.
		r.outcome.cause = err
		r.end(finishing)
	case !blamed:
		r.outcome.err = fmt.Errorf("task %s: %w", r.slot.spec.ID, err)
		r.end(dropping)
	case failure.Replay != nil:
		r.slot.logger.Info("replaying from the last commit, one record at a time, to deal with a failure", zap.Error(failure.Err))
		r.outcome.replay = failure.Replay
		r.outcome.cause = failure.Err
		r.end(dropping)
	case failure.Clean:
		r.outcome.err = failure.RecordError
		r.end(finishing)
	default:
		r.outcome.err = failure.RecordError
		r.end(dropping)
	}
}

// isolationRecords keeps a commit short while its records go one at a time.
const isolationRecords = 20

// isolating reports whether the run is searching for a record that the broker refuses.
func (r *run) isolating() bool { return len(r.outcome.suspects) > 0 && r.task.WriteThrough() }

// turn lets the task work, and reports whether there may be more to do at once.
func (r *run) turn(interrupt *atomic.Bool) bool {
	// A careful task decides on each commit whether it is past its failure.
	if r.ending != running || r.inFlight && r.task.WriteThrough() || r.isolating() && r.pending.Len() >= isolationRecords {
		return false
	}
	limit := turnRecords
	if r.isolating() {
		limit = 1
	}
	more, err := r.feeder.turn(limit, interrupt)
	if err == nil && r.tickWanted.Swap(false) {
		err = r.task.Tick()
		more = true
	}
	if err != nil {
		r.failed(err)
	}
	r.task.Drain(r.pending.add)
	return more
}

func (r *run) unsealedBytes() int { return r.task.UncommittedBytes() + r.pending.Weight() }

// seal gathers the run's work for a commit, and reports whether it has any.
func (r *run) seal(paused bool) bool {
	var err error
	if r.ending == running && !paused {
		_, err = r.feeder.fill()
		if err == nil {
			err = r.task.Tick()
		}
	}
	if err == nil {
		err = r.task.FlushTo(r.pending.add)
	}
	if err != nil {
		r.failed(err)
		r.end(dropping)
		return false
	}
	r.inFlight = r.task.Changed() || r.feeder.redriver.moved
	if r.inFlight {
		r.task.Drain(r.pending.add)
		r.pending, r.sealed, r.sealedOffsets = r.sealed, r.pending, r.task.Seal()
		r.feeder.redriver.seal(r.sealedOffsets)
	}
	if r.ending == finishing {
		r.end(dropping)
	}
	return r.inFlight
}

// part returns the sealed work, for another goroutine to commit.
func (r *run) part() txn.TaskBatch {
	s, sealed, offsets := r.slot, r.sealed, r.sealedOffsets
	stores, written := s.state.Stores(), map[string]int64{}
	for _, store := range stores {
		if store.Changelog != "" {
			written[s.writtenKey(store)] = store.Position.Offset
		}
	}
	part := txn.TaskBatch{Records: &sealed.Records, Offsets: func() []txn.Offset {
		for _, store := range stores {
			if end, ok := sealed.End(store.Changelog); ok {
				written[s.writtenKey(store)] = end
			}
		}
		all := s.toCommit(offsets)
		all[0].Metadata = offsetmeta.Add(all[0].Metadata, written)
		return s.offer.sending(all)
	}}
	if r.isolating() {
		part.Suspect = r.outcome.suspects
	}
	return part
}

// committed applies a commit that Kafka has confirmed.
func (r *run) committed(sealedAt time.Time) {
	s := r.slot
	for _, store := range s.state.Stores() {
		if end, ok := r.sealed.End(store.Changelog); ok {
			store.Position.Offset = end
		}
	}
	r.proveUpTo(sealedAt)
	s.state.Checkpoint.Inputs = s.inputProof(r.sealedOffsets)
	s.in.notePurgeable(s.spec, r.sealedOffsets)
	r.sealed.reset()
	r.outcome.committed = true
	if err := r.task.Committed(); err != nil {
		r.failed(err)
	}
	s.desk.committed(r.sealedOffsets)
	if !r.task.WriteThrough() {
		r.outcome.suspects = nil
	}
}

// proveUpTo records that nobody else had written to the changelogs by a time.
func (r *run) proveUpTo(at time.Time) {
	r.provedAt = at
	for _, store := range r.slot.state.Stores() {
		store.Position.CaughtUp = max(store.Position.CaughtUp, at.UnixMilli())
	}
}

// tidy does the run's chores between commits.
func (r *run) tidy(now time.Time) {
	s, in := r.slot, r.slot.in
	r.task.TrimCaches(in.budget.decoded / int(max(in.caching.Load(), 1)))
	var err error
	if now.Sub(r.provedAt) > proofInterval {
		if at := in.member.ConfirmedAt(r.era); now.Sub(at) < proofInterval {
			r.proveUpTo(at)
			err = s.state.CommitFirst(0)
		}
	}
	err = errors.Join(err, s.saveIfDue(now))
	if err != nil {
		r.failed(err)
	}
	lag, holders := r.feeder.noteLag(), r.task.WatermarkHolders()
	in.mu.Lock()
	defer in.mu.Unlock()
	s.inputLag = lag
	s.timeHolders = holders
}
