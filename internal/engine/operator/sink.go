package operator

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// writer encodes and places the records of a sink.
type writer struct {
	step  *task.Step
	codec *TopicCodec
	hash  func([]byte, int32) int32
	// internal says that the topic is a repartition topic.
	internal bool
	// output is the name of the output, or empty if the records stay in the application.
	output string
}

func newWriter(ctx context.Context, s *task.Step, records *RecordType, topic *TopicSpec) *writer {
	c := serde.Context{Topic: topic.Name, Internal: s.Node.Sink.Repartition != nil}.WithContext(ctx)
	w := &writer{step: s, codec: topic.codec(records, c), hash: s.Partition, internal: c.Internal}
	if s.Node.IsOutput() {
		w.output = s.Node.OutputName()
	}
	return w
}

func (w *writer) write(topic *TopicSpec, to *task.Destination, r *record.Ref) error {
	key, value, err := w.codec.Encode(r)
	if err != nil {
		return err
	}
	if w.internal && key == nil && watermark.IsRecord(&record.Raw{Key: key, Value: value, Headers: r.Headers}) {
		return fmt.Errorf("the header %q is reserved in repartition topics: remove it", r.Headers[0].Key)
	}
	partition, err := topic.Place(r, key, to.Partitions, w.hash)
	if err != nil {
		return err
	}
	if key == nil && topic.SpreadKeyless && topic.ByRecord == nil {
		partition = w.spread(value, to.Partitions)
	}
	headers := r.Headers
	if len(headers) > 0 && !w.internal {
		headers = topic.withoutSchemaIDs(headers)
	}
	if w.output != "" {
		return w.step.SendOutput(w.output, to, partition, key, value, r.Time, headers)
	}
	return w.step.Send(to, partition, key, value, r.Time, headers)
}

// spread goes by the value and the input's offset, so that the same input gives the same partitions.
func (w *writer) spread(value []byte, count int32) int32 {
	_, offset, _ := w.step.Origin()
	var place [8]byte
	binary.BigEndian.PutUint64(place[:], uint64(offset))
	return (record.Partition(value, count) + record.Partition(place[:], count)) % count
}

// withoutSchemaIDs drops the headers that name the schemas of an input's bytes, if the topic's
// serdes write ids of their own. A reader would believe the header.
func (t *TopicSpec) withoutSchemaIDs(headers []serde.Header) []serde.Header {
	names := func(s any, isKey bool, header string) bool {
		framed, ok := record.Innermost(s).(interface{ IDHeader(isKey bool) string })
		return ok && framed.IDHeader(isKey) == header
	}
	isStale := func(h serde.Header) bool {
		return strings.HasPrefix(h.Key, "__") && (names(t.Keys, true, h.Key) || names(t.Values, false, h.Key))
	}
	if !slices.ContainsFunc(headers, isStale) {
		return headers
	}
	return slices.DeleteFunc(slices.Clone(headers), isStale)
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

// routesKey names a task's one [topology.Routes].
type routesKey struct{}

// ToEach adds step to write each record to the topic that route chooses.
func ToEach(step *Step, in Port, records *RecordType, route func(*record.Ref) *TopicSpec) {
	step.Node.Sink = &topology.Sink{}
	step.Add(func(s *task.Step) error {
		w := newWriter(s.Context(), s, records, &TopicSpec{})
		routes := task.Shared(s, routesKey{}, s.Layout().NewRoutes)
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
			if err := routes.Check(s.Node, s.OriginTopic(), topic.Name); err != nil {
				return fatal.Mark(err)
			}
			w.codec.setTopic(to.Topic)
			w.codec.keys.Use(topic.Keys)
			w.codec.values.Use(topic.Values)
			return w.write(topic, to, r)
		})
		return nil
	}, in)
}
