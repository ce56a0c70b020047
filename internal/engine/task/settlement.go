package task

import (
	"context"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/topology"
)

// SinkTopics is what a shell knows of the topics that feed sinks outside Kafka. Any goroutine may use it.
// An error that may pass is marked as retryable.
type SinkTopics interface {
	// Range returns what a partition holds now. It fails if the topic is no longer the one that the task reads.
	Range(context.Context, record.TopicPartition) (LogRange, error)
	// Origin returns the point from which a topic carries on, or nil if it began with the application's first start or a reset.
	Origin(context.Context, *topology.Repartition) (*topology.SinkOrigin, error)
	// AllowPurge says that the records before an offset may be deleted. It does not wait.
	AllowPurge(tp record.TopicPartition, before int64)
}

// LogRange is the offsets that a partition holds. End is the high watermark.
type LogRange struct {
	TopicID    string
	Start, End int64
}

// Settlement lets a step read its task's only input ahead of the offset that the task commits. The step
// keeps the records, and settles them when it is done with them; a new incarnation reads the rest again.
// Only the goroutine that runs the task may use it.
type Settlement struct {
	step  *Step
	input *input
	// settled is the offset for the next commit, sealed that of the commit in flight, and committed that of the last.
	settled, sealed, committed int64
}

// SettleInput makes the step the one that moves the committed offset of the task's only input.
func (s *Step) SettleInput() *Settlement {
	in := s.task.inputs[0]
	in.settlement = &Settlement{step: s, input: in, settled: in.position, sealed: in.position, committed: in.position}
	return in.settlement
}

// SinkTopics returns the shell's view of the topics that feed sinks.
func (s *Step) SinkTopics() SinkTopics { return s.task.config.SinkTopics }

// SinkStats returns where the step reports on its partition of a sink.
func (s *Step) SinkStats() *taskstats.SinkReporter {
	return s.task.config.Stats.Sink(s.Node.Name)
}

// Partition names the input.
func (s *Settlement) Partition() record.TopicPartition { return s.input.TopicPartition }

// Read returns the first offset that the step has not been given.
func (s *Settlement) Read() int64 { return s.input.position }

// CaughtUp reports whether the step has been given all that the partition is known to hold.
func (s *Settlement) CaughtUp() bool { return len(s.input.queue) == 0 && !s.input.lagging() }

// Redriven reports whether the record being delivered is a dead letter. It has no offset of its own, so its batch does not move the input.
func (s *Settlement) Redriven() bool { return s.input.queue[0].Next == s.input.position }

// Settled returns the offset that the next commit will have.
func (s *Settlement) Settled() int64 { return s.settled }

// Committed returns the offset of the last commit that Kafka has confirmed. The step gets a tick when it changes.
func (s *Settlement) Committed() int64 { return s.committed }

// Settle sets the offset of the next commit. It may go back, and is not undone with a failure.
func (s *Settlement) Settle(offset int64) {
	s.input.consumed = s.input.consumed || offset != s.settled
	s.settled = offset
}

// Policy returns the policy for records that fail at a stage: decode or produce.
func (s *Settlement) Policy(stage Stage) topology.Policy {
	if stage == StageDecode {
		return s.step.Layout().Policies.Decode
	}
	return s.step.Layout().Policies.Produce
}

// GiveUp gives the policy's last word on a record that has been read, and is the first not to be settled.
// Final keeps a redrive from taking its dead letter.
func (s *Settlement) GiveUp(stage Stage, cause error, raw *record.Raw, final bool) error {
	e := &RecordError{
		Stage: stage, Step: s.step.Node.Label(), Topic: s.input.Topic, Partition: s.input.Partition, Offset: raw.Offset, Err: cause,
	}
	policy := s.Policy(stage)
	if !policy.Skip {
		return &Failure{RecordError: e, Clean: true}
	}
	s.step.MarkActive()
	return s.step.task.failures.skip(e, policy, raw, final)
}

// Restart returns the error that has the shell start the task again from its committed offset.
func (s *Settlement) Restart(reason error) error {
	e := &RecordError{Stage: StageProduce, Step: s.step.Node.Label(), Partition: s.input.Partition, Offset: -1, Err: reason}
	return &Failure{RecordError: e, Replay: &Replay{Through: []int64{s.committed}}}
}

// committable returns the offset that a commit would have now.
func (in *input) committable() int64 {
	if in.settlement != nil {
		return in.settlement.settled
	}
	return in.position
}

// seal returns the input's offset for a commit.
func (in *input) seal() int64 {
	if s := in.settlement; s != nil {
		s.sealed = s.settled
	}
	return in.committable()
}

// commitApplied notes that Kafka has confirmed the sealed offset.
func (in *input) commitApplied() {
	if s := in.settlement; s != nil && s.committed != s.sealed {
		s.committed = s.sealed
		s.step.Wake()
	}
}
