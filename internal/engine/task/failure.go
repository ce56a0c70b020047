package task

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// failureHandler applies the error policies to a task's failed work: it undoes the work, and
// then retries it, skips it, asks for a replay or stops. Only the goroutine that runs the task
// uses it. Failed work is either undone whole, or the task is not allowed to go on.
type failureHandler struct {
	task    *Task
	retries retries
	// replay is nil unless the task is in write-through mode.
	replay *Replay
	// releasing is set while the current work is a held result, and no input's doing.
	releasing bool
}

// classify places an error, and returns the policy for its stage. The input is nil if no record caused it.
func (f *failureHandler) classify(in *input, err error) (*RecordError, topology.Policy) {
	t := f.task
	node, policies := t.activeStep().Node, t.config.Layout.Policies
	if row := t.scope.UnreadableRow; row != nil && !fatal.Is(err) {
		err = fmt.Errorf("%w, after this: %w", err, row)
	}
	if fatal.Is(err) {
		policies = topology.Policies{}
	}
	e := &RecordError{Stage: StageProcess, Step: node.Label(), Partition: t.config.Spec.ID.Partition, Offset: -1, Err: err}
	if in != nil {
		e.Topic = in.Topic
		e.Partition = in.Partition
		e.Offset = in.head().Offset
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

// isOutage reports whether an error is no fault of the data.
func (f *failureHandler) isOutage(err error) bool {
	_, disk := errors.AsType[*bytestore.Error](err) // A global table's, which its own task deals with.
	return disk || serde.IsRetryable(err) || f.task.ctx.Err() != nil
}

// retryOrGiveUp undoes failed work and schedules its retry. It returns giveUp when the
// policy's last word applies instead, and an error when the task cannot go on.
func (f *failureHandler) retryOrGiveUp(e *RecordError, policy topology.Policy, start undoMark) (giveUp bool, err error) {
	t := f.task
	if err := t.config.State.Err(); err != nil {
		return false, err
	}
	t.readWallClock()
	f.retries.failedAt = t.wall
	outage := f.isOutage(e.Err)
	retry := f.retries.allowed(policy, outage)
	undone := t.undo.rollBack(start)
	switch {
	case !undone && (retry || policy.Skip):
		return false, &Failure{RecordError: e, Replay: t.NextReplay()}
	case !undone:
		return false, &Failure{RecordError: e}
	case !retry:
		return true, nil
	}
	wait := f.retries.schedule(t.wall, policy, outage)
	t.activeStep().WillRetry(e.Offset, wait, e.Err)
	return false, nil
}

// recordFailed handles the failure of an input's head record. If it returns neither skipped
// nor an error, the record is to be tried again.
func (f *failureHandler) recordFailed(in *input, cause error, start undoMark) (skipped bool, err error) {
	if failure, final := errors.AsType[*Failure](cause); final {
		return false, failure
	}
	e, policy := f.classify(in, cause)
	if asRefusal(cause) != nil {
		policy = topology.Policy{Skip: true, DeadLetter: policy.DeadLetter}
	}
	if giveUp, err := f.retryOrGiveUp(e, policy, start); !giveUp {
		return false, err
	}
	if from := in.group.Repartition; policy.Skip && from != nil && from.Combined {
		e.Err = fmt.Errorf("%w; skipping this partial result would lose all the records in it, so correct the cause and restart", e.Err)
		policy.Skip = false
	}
	if !policy.Skip {
		return false, &Failure{RecordError: e, Clean: true}
	}
	err = f.skip(e, policy, in.head(), false)
	return err == nil, err
}

// background runs work that no input record caused. There is nothing to skip
// here, so such work passes its results on through [Step.Release].
func (f *failureHandler) background(kind workKind, run func() error) error {
	t := f.task
	f.retries.current = kind
	defer func() { f.retries.current = recordWork }()
	t.scope.Time = max(t.processor.streamTime, 0)
	start := t.undo.begin()
	err := Protect(run)
	if err == nil {
		f.retries.finished(kind)
		return nil
	}
	if failure, final := errors.AsType[*Failure](err); final {
		return failure
	}
	e, policy := f.classify(nil, err)
	if giveUp, err := f.retryOrGiveUp(e, policy, start); !giveUp {
		return err
	}
	return &Failure{RecordError: e}
}

// flushFailed asks for a replay, in which the failure will have a record to be attributed to.
func (f *failureHandler) flushFailed(err error) error {
	if err := f.task.config.State.Err(); err != nil {
		return err
	}
	e, _ := f.classify(nil, err)
	return &Failure{RecordError: e, Replay: f.task.NextReplay()}
}

// release is [Step.Release] in write-through mode.
func (f *failureHandler) release(forward func() error, describe func() record.Raw) error {
	t := f.task
	start, nested := t.undo.mark(), f.releasing
	f.releasing = true
	err := Protect(forward)
	f.releasing = nested
	if _, final := errors.AsType[*Failure](err); err == nil || final || t.config.State.Err() != nil {
		return err
	}
	e, policy := f.classify(nil, err)
	if !policy.Skip || f.retries.allowed(policy, f.isOutage(err)) {
		return err
	}
	t.undo.rollBack(start)
	f.retries.failedAt = t.wall
	raw := describe()
	return f.skip(e, policy, &raw, true)
}

// reject is [Step.Reject].
func (f *failureHandler) reject(s *Step, cause error, from record.TopicPartition, raw *record.Raw) error {
	e := &RecordError{
		Stage:     StageProcess,
		Step:      s.Node.Label(),
		Topic:     from.Topic,
		Partition: from.Partition,
		Offset:    raw.Offset,
		Err:       cause,
	}
	policy := s.Layout().Policies.Process
	if !policy.Skip || fatal.Is(cause) {
		return &Failure{RecordError: e}
	}
	s.MarkActive()
	return f.skip(e, policy, raw, true)
}

// skip counts a failed record, and dead-letters it if the policy says so. Held says that a step had held it.
func (f *failureHandler) skip(e *RecordError, policy topology.Policy, raw *record.Raw, held bool) error {
	t := f.task
	step := t.activeStep()
	kind := taskstats.Drop{Step: step.Node.Label(), Reason: string(e.Stage) + " error"}
	if refusal := asRefusal(e.Err); refusal != nil {
		kind.Reason = refusal.Reason
	}
	// Every instance reads a global table, outside any transaction, so its dead
	// letters could not be written once.
	kind.DeadLettered = policy.DeadLetter != "" && !t.config.Spec.Subtopology.Global
	if kind.DeadLettered {
		if err := sendDeadLetter(step, policy.DeadLetter, e, raw, held); err != nil {
			failed := *e
			failed.Err = fmt.Errorf("%w; and it cannot be dead-lettered: %w", e.Err, err)
			return &Failure{RecordError: &failed}
		}
	}
	if kind.DeadLettered && t.Muted() {
		kind.DeadLettered = false
		t.countMutedLetter()
	}
	t.counters.dropFailed(kind, e)
	t.config.Stats.Logger().Debug("record skipped", zap.String("reason", kind.Reason), zap.Error(e))
	return nil
}

// endReplayIfDone leaves write-through mode once the replay has done its job.
func (f *failureHandler) endReplayIfDone() {
	t := f.task
	if f.replay.passedBy(t.inputs) && !f.replay.awaitsTimeout(t.wall-t.startedAt) && f.retries.recovered(t.wall) {
		t.scope.WriteThrough = false
		f.replay = nil
	}
}
