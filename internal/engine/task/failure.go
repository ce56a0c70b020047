package task

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// A task runs fast, changing decoded values in place, so it cannot always take
// back a failed record. Then it asks for a careful replay: from the committed
// offsets, with every write going straight to bytes, which it can take back.

const (
	// carefulFor is how long a task stays careful after a failure, so that a
	// run of bad records costs one abort and not one each.
	carefulFor    = 5 * time.Second
	outageBackoff = 100 * time.Millisecond
	maxBackoff    = 30 * time.Second
)

// Replay carries a request for a careful replay to the task's next incarnation.
type Replay struct {
	// Through holds, for each input, the position that the replay must pass.
	Through []int64
	// Rejected holds the records whose output the broker refused.
	Rejected map[Origin]error
}

// rejection is a broker's refusal of a record's output.
type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

func (r *Replay) verdict(input int, offset int64) error {
	if r == nil || r.Rejected[Origin{Input: input, Offset: offset}] == nil {
		return nil
	}
	return rejection{r.Rejected[Origin{Input: input, Offset: offset}]}
}

// work is a kind of work. Each counts its own failures, or one that passes would
// keep another from ever running out of retries.
type work int

const (
	recordWork work = iota
	tickWork
	clockWork
	workKinds
)

type failures struct {
	working           work
	attempts          [workKinds]int
	retryAt, failedAt int64
	// releasing is set while the work in hand is a held result, and no input's doing.
	releasing bool
	// rejecting is set while a record that a step has held is given up.
	rejecting bool
}

// mark is a point to which a task can go back.
type mark struct {
	outputs, log, journal int
	touched               uint64
}

func (t *Task) mark() mark {
	return mark{outputs: t.queued.len(), log: len(t.config.State.Log()), journal: len(t.journal), touched: t.scope.UnrecoverableWrites}
}

// undo goes back to a mark, if it can.
func (t *Task) undo(m mark) bool {
	if !t.scope.WriteThrough && t.scope.UnrecoverableWrites != m.touched {
		return false
	}
	if t.queued != nil {
		t.queued.outputs = t.queued.outputs[:m.outputs]
	}
	t.config.State.Undo(m.log)
	for i := len(t.journal) - 1; i >= m.journal; i-- {
		t.journal[i].cell.value = t.journal[i].old
	}
	t.journal = t.journal[:m.journal]
	return true
}

func (t *Task) waiting() bool { return t.retryAt > t.wall }

// RetryAt returns the wall time at which failed work is tried again, if any is waiting.
func (t *Task) RetryAt() (at int64, waiting bool) { return t.retryAt, t.waiting() }

// WriteThrough reports whether the task is in a careful replay.
func (t *Task) WriteThrough() bool { return t.scope.WriteThrough }

// NextReplay returns a request to replay all that the task has done since its
// last commit, carefully.
func (t *Task) NextReplay() *Replay {
	next := &Replay{Rejected: map[Origin]error{}}
	for i, in := range t.inputs {
		next.Through = append(next.Through, in.position)
		if earlier := t.config.Replay; earlier != nil {
			next.Through[i] = max(in.position, earlier.Through[i])
			next.Rejected = earlier.Rejected
		}
	}
	return next
}

// UnfinishedReplay returns the replay that the task is in, or nil.
func (t *Task) UnfinishedReplay() *Replay { return t.config.Replay }

// relax ends a careful replay that has done its job.
func (t *Task) relax() {
	if !t.scope.WriteThrough || t.attempts != [workKinds]int{} || t.wall-t.failedAt < carefulFor.Milliseconds() {
		return
	}
	for i, in := range t.inputs {
		if in.position < t.config.Replay.Through[i] {
			return
		}
	}
	t.scope.WriteThrough = false
	t.config.Replay = nil
}

// blame places an error, and returns the policy for its stage.
func (t *Task) blame(in *input, err error) (*RecordError, topology.Policy) {
	node, policies := t.steps[t.activeStep.Load()].Node, t.config.Layout.Policies
	if fatal.Is(err) {
		policies = topology.Policies{}
	}
	e := &RecordError{Stage: StageProcess, Step: node.Label(), Partition: t.config.Spec.ID.Partition, Offset: -1, Err: err}
	if in != nil {
		e.Offset = in.head().Offset
		e.Topic = in.Topic
		e.Partition = in.Partition
	}
	_, tooLarge := errors.AsType[*record.TooLargeError](err)
	_, rejected := errors.AsType[rejection](err)
	switch {
	case tooLarge || rejected || node.Sink != nil:
		e.Stage = StageProduce
		return e, policies.Produce
	case node.Source != nil:
		e.Stage = StageDecode
		return e, policies.Decode
	default:
		return e, policies.Process
	}
}

// outage reports whether an error is no fault of the data.
func (t *Task) outage(err error) bool {
	_, disk := errors.AsType[*bytestore.Error](err) // A global table's, which its own task deals with.
	return disk || serde.IsRetryable(err) || t.ctx.Err() != nil
}

// retryable reports whether failed work should be tried again.
func (t *Task) retryable(e *RecordError, policy topology.Policy) bool {
	return t.outage(e.Err) || t.attempts[t.working] < policy.Retries
}

// triage undoes failed work and schedules its retry. It returns giveUp when the
// policy's last word applies instead, and an error when the task cannot go on.
func (t *Task) triage(e *RecordError, policy topology.Policy, m mark) (giveUp bool, err error) {
	if err := t.config.State.Err(); err != nil {
		return false, err
	}
	t.wall = t.config.Now().UnixMilli()
	t.failedAt = t.wall
	retry := t.retryable(e, policy)
	if !t.undo(m) {
		if retry || policy.Skip {
			return false, &Failure{RecordError: e, Replay: t.NextReplay()}
		}
		return false, &Failure{RecordError: e}
	}
	if !retry {
		return true, nil
	}
	backoff := Backoff(policy.Backoff, t.outage(e.Err), t.attempts[t.working])
	t.attempts[t.working]++
	t.retryAt = t.wall + backoff.Milliseconds()
	t.steps[t.activeStep.Load()].WillRetry(e.Offset, backoff, e.Err)
	return false, nil
}

// Backoff returns the wait before a retry that follows so many others.
func Backoff(first time.Duration, outage bool, retries int) time.Duration {
	if outage {
		first = outageBackoff
	}
	return min(max(first, maxBackoff), min(first, time.Hour)<<min(retries, 16))
}

// WillRetry logs that the step's failed work is tried again after a wait.
func (s *Step) WillRetry(offset int64, wait time.Duration, cause error) {
	if t := s.task; t.ctx.Err() == nil {
		t.config.Stats.logger.Warn("will try again", zap.Stringer("task", t.config.Spec.ID), zap.String("step", s.Node.Label()),
			zap.Int64("offset", offset), zap.Duration("in", wait), zap.Error(cause))
	}
}

func (t *Task) recordFailed(in *input, err error, m mark) error {
	in.prepared = false
	if failure, final := errors.AsType[*Failure](err); final {
		return failure
	}
	e, policy := t.blame(in, err)
	if asRefusal(err) != nil {
		policy = topology.Policy{Skip: true, DeadLetter: policy.DeadLetter}
	}
	if giveUp, err := t.triage(e, policy, m); !giveUp {
		return err
	}
	if !policy.Skip {
		return &Failure{RecordError: e, Clean: true}
	}
	if err := t.discard(e, policy, in.head()); err != nil {
		return err
	}
	in.activeAt = t.wall
	t.attempts[recordWork] = 0
	t.pop(in)
	return nil
}

// background runs work that no input record caused. There is nothing to skip
// here, so such work passes its results on through [Step.Release].
func (t *Task) background(kind work, run func() error) error {
	t.working = kind
	defer func() { t.working = recordWork }()
	t.journal = t.journal[:0]
	t.scope.Time = max(t.streamTime, 0)
	m := t.mark()
	err := Protect(run)
	if err == nil {
		t.attempts[kind] = 0
		return nil
	}
	if failure, final := errors.AsType[*Failure](err); final {
		return failure
	}
	e, policy := t.blame(nil, err)
	if giveUp, err := t.triage(e, policy, m); !giveUp {
		return err
	}
	return &Failure{RecordError: e}
}

// flushFailed asks for a replay, in which the failure will have a record to blame.
func (t *Task) flushFailed(err error) error {
	if err := t.config.State.Err(); err != nil {
		return err
	}
	e, _ := t.blame(nil, err)
	return &Failure{RecordError: e, Replay: t.NextReplay()}
}

// Release passes on a result that the step has been holding, such as a closed
// window. If that fails for good and the policy skips, the result alone is
// skipped, as the record that describe returns, and not the input record that
// happened to release it. Remove the result from its store outside forward.
func (s *Step) Release(forward func() error, describe func() record.Raw) error {
	t := s.task
	t.scope.UnrecoverableWrites++
	if !t.scope.WriteThrough {
		return forward()
	}
	m, nested := t.mark(), t.releasing
	t.releasing = true
	err := Protect(forward)
	t.releasing = nested
	if _, final := errors.AsType[*Failure](err); err == nil || final || t.config.State.Err() != nil {
		return err
	}
	e, policy := t.blame(nil, err)
	if !policy.Skip || t.retryable(e, policy) {
		return err
	}
	t.undo(m)
	t.failedAt = t.wall
	raw := describe()
	return t.discard(e, policy, &raw)
}
