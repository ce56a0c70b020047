package streams

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// ErrorPolicy says what happens to an input record that fails. Whatever it says,
// a failed record leaves nothing behind in stores or topics, and an error marked
// with serde.Retryable is retried until it passes. The zero value is [Stop].
type ErrorPolicy struct {
	policy     topology.Policy
	deadLetter bool
}

// Stop ends the application with a [RecordError], and commits nothing from the
// failed record on. It is the default.
func Stop() ErrorPolicy { return ErrorPolicy{} }

// Skip drops the record and counts it.
func Skip() ErrorPolicy { return ErrorPolicy{policy: topology.Policy{Skip: true}} }

// DeadLetter writes the record's original bytes to an existing topic, in the same
// transaction, with the cause and its place in headers named as Java's are.
func DeadLetter(topic string) ErrorPolicy {
	return ErrorPolicy{policy: topology.Policy{Skip: true, DeadLetter: topic}, deadLetter: true}
}

// AfterRetries returns a policy that first tries the record again up to the given
// number of times. The wait starts at backoff and doubles up to 30 seconds. Only
// the record's own task waits.
func (p ErrorPolicy) AfterRetries(retries int, backoff time.Duration) ErrorPolicy {
	p.policy.Retries = retries
	p.policy.Backoff = backoff
	return p
}

func (p ErrorPolicy) option(slot func(*topology.Policies) *topology.Policy) BuilderOption {
	return BuilderOption{func(b *operator.Builder) {
		if p.policy.Retries < 0 || p.policy.Backoff < 0 {
			b.Fail(fmt.Errorf("AfterRetries(%d, %v): neither can be negative", p.policy.Retries, p.policy.Backoff))
		}
		if err := topology.CheckName("dead-letter topic", p.policy.DeadLetter); p.deadLetter && err != nil {
			b.Fail(err)
		}
		*slot(&b.Policies) = p.policy
	}}
}

// OnDecodeError sets the policy for records that cannot be decoded or dated.
func OnDecodeError(p ErrorPolicy) BuilderOption {
	return p.option(func(all *topology.Policies) *topology.Policy { return &all.Decode })
}

// OnProcessError sets the policy for records on which a function fails or panics.
func OnProcessError(p ErrorPolicy) BuilderOption {
	return p.option(func(all *topology.Policies) *topology.Policy { return &all.Process })
}

// OnProduceError sets the policy for records whose results cannot be encoded, are
// too large, or are refused by the broker.
func OnProduceError(p ErrorPolicy) BuilderOption {
	return p.option(func(all *topology.Policies) *topology.Policy { return &all.Produce })
}

// Stage is where a record failed.
type Stage = task.Stage

// The stages, each with a policy of its own.
const (
	StageDecode  = task.StageDecode
	StageProcess = task.StageProcess
	StageProduce = task.StageProduce
)

// RecordError is the failure that stopped an application. Find it with
// errors.AsType. It unwraps to Err, and has these fields:
//
//	Stage     a Stage
//	Step      the step's kind, and its name or its file and line
//	Topic     the input record's topic; empty if no one record is to blame
//	Partition its partition
//	Offset    its offset, or -1
//	Err       the cause
type RecordError = task.RecordError
