package operator

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// writer encodes and places the records of a sink.
type writer struct {
	step  *task.Step
	codec *TopicCodec
	hash  func([]byte, int32) int32
}

func newWriter(ctx context.Context, s *task.Step, records *RecordType, topic *TopicSpec) *writer {
	c := serde.Context{Internal: s.Node.Sink.Repartition != nil}.WithContext(ctx)
	return &writer{step: s, codec: topic.codec(records, c), hash: s.Partition}
}

func (w *writer) write(topic *TopicSpec, to *task.Destination, r *record.Ref) error {
	w.codec.Context.Topic = to.Topic
	key, value, err := w.codec.Encode(r)
	if err != nil {
		return err
	}
	if w.codec.Context.Internal && task.IsWatermark(&record.Raw{Key: key, Value: value, Headers: r.Headers}) {
		return fmt.Errorf("the header %q is reserved in repartition topics: remove it", r.Headers[0].Key)
	}
	partition, err := topic.Place(r, key, to.Partitions, w.hash)
	if err != nil {
		return err
	}
	return w.step.Send(to, partition, key, value, r.Time, r.Headers)
}

// writeTo makes s the writer of one topic.
func writeTo(s *task.Step, records *RecordType, topic *TopicSpec, dropNullKeys bool) error {
	to, err := s.Topic(topic.Name)
	if err != nil {
		return err
	}
	ctx := s.Context()
	if r := s.Node.Sink.Repartition; r != nil {
		ctx = keyedContext(s, r.Reader, topic)
	}
	w := newWriter(ctx, s, records, topic)
	records.Receive(s, 0, func(r *record.Ref) error {
		s.MarkActive()
		if r.NullKey && dropNullKeys {
			return Drop(s, NullKey)
		}
		return w.write(topic, to, r)
	})
	return nil
}

// To writes the records of a port to a topic.
func To(in Port, records *RecordType, topic *TopicSpec) {
	step := in.Builder.Step("sink", "", nil)
	if err := topic.Check(); err != nil {
		step.Fail("%w", err)
	}
	step.Node.Sink = &topology.Sink{Topic: topic.Name}
	step.Add(func(s *task.Step) error { return writeTo(s, records, topic, false) }, in)
}

// ToEach adds step to write each record to the topic that route chooses.
func ToEach(step *Step, in Port, records *RecordType, route func(*record.Ref) *TopicSpec) {
	step.Node.Sink = &topology.Sink{}
	step.Add(func(s *task.Step) error {
		w := newWriter(s.Context(), s, records, &TopicSpec{})
		records.Receive(s, 0, func(r *record.Ref) error {
			s.MarkActive()
			topic := route(r)
			if err := topic.Check(); err != nil {
				return err
			}
			to, err := s.Topic(topic.Name)
			if err != nil {
				return err
			}
			w.codec.keys.Use(topic.Keys)
			w.codec.values.Use(topic.Values)
			return w.write(topic, to, r)
		})
		return nil
	}, in)
}
