package external

import (
	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/serde"
)

// reader decodes a task's records into its feed's queue. It is a [task.Reader].
type reader struct {
	feed  *feed
	codec *operator.TopicCodec
	// The rest describes the record that was last prepared.
	raw       *record.Raw
	decoded   record.Ref
	decodeErr error
}

// Prepare keeps a decode error for later. The task would send its dead letter at once, ahead of the
// committed offset, and the next incarnation would send it again.
func (r *reader) Prepare(raw *record.Raw) (int64, error) {
	r.raw = raw
	r.decodeErr = task.Protect(r.decode)
	if r.decodeErr == nil {
		return raw.Time, nil
	}
	if serde.IsRetryable(r.decodeErr) || fatal.Is(r.decodeErr) || r.feed.step.Context().Err() != nil {
		return 0, r.decodeErr
	}
	r.decoded.NullKey = true
	r.decoded.NullValue = true
	return raw.Time, nil
}

func (r *reader) decode() error { return r.codec.Decode(r.raw, &r.decoded) }

// Deliver implements [task.Reader].
func (r *reader) Deliver() error {
	f := r.feed
	if f.input.Redriven() {
		return r.appendToTopic()
	}
	f.queue.add(r.raw, &r.decoded)
	if r.decodeErr != nil {
		f.queue.failures[r.raw.Offset] = failure{stage: task.StageDecode, cause: r.decodeErr}
	}
	f.noteArrival()
	return nil
}

// appendToTopic gives a dead letter a new offset, since the sink has passed its first.
func (r *reader) appendToTopic() error {
	step, partition := r.feed.step, r.feed.input.Partition()
	to, err := step.Topic(partition.Topic)
	if err != nil {
		return err
	}
	return step.Send(to, partition.Partition, r.raw.Key, r.raw.Value, r.raw.Time, r.raw.Headers)
}
