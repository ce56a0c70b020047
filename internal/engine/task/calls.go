package task

import (
	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
)

// Calls declares that the step makes calls beside the task. active counts those that
// will lead to a Wake with no help from the wall clock.
func (s *Step) Calls(active func() int) { s.activeCalls = active }

// ActiveCalls returns how many calls the task's steps are waiting for.
func (t *Task) ActiveCalls() (total int) {
	for _, s := range t.steps {
		if s.activeCalls != nil {
			total += s.activeCalls()
		}
	}
	return total
}

// ExtendWriteThrough keeps a careful replay from ending just yet.
func (s *Step) ExtendWriteThrough() { s.task.failedAt = s.task.wall }

// Reject gives the policy's last word on a held record whose work has failed for
// good, and has changed nothing. Unlike an error from a hook, it needs no replay.
func (s *Step) Reject(cause error, from record.TopicPartition, raw *record.Raw) error {
	t := s.task
	e := &RecordError{
		Stage:     StageProcess,
		Step:      s.Node.Label(),
		Topic:     from.Topic,
		Partition: from.Partition,
		Offset:    raw.Offset,
		Err:       cause,
	}
	policy := t.config.Layout.Policies.Process
	if !policy.Skip || fatal.Is(cause) {
		return &Failure{RecordError: e}
	}
	s.MarkActive()
	t.rejecting = true
	defer func() { t.rejecting = false }()
	return t.discard(e, policy, raw)
}
