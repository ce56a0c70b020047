package operator

import (
	"fmt"

	"context"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

type writer[K, V any] struct {
	step             *task.Step
	ctx              context.Context
	hash             func([]byte, int32) int32
	record           record.Record[K, V]
	keyBuf, valueBuf []byte
}

func newWriter[K, V any](s *task.Step) *writer[K, V] {
	return &writer[K, V]{step: s, ctx: s.Context(), hash: s.Partition}
}

func (w *writer[K, V]) write(topic *TopicSpec[K, V], to *task.Destination, r record.Record[K, V]) error {
	w.record = r // A field, so that taking its address allocates nothing.
	c := serde.Context{Topic: to.Topic, Internal: w.step.Node.Sink.Repartition != nil}.WithContext(w.ctx)
	key, value, err := topic.Encode(c, &w.record, &w.keyBuf, &w.valueBuf)
	if err != nil {
		return err
	}
	if c.Internal && task.IsWatermark(&record.Raw{Key: key, Value: value, Headers: r.Headers}) {
		return fmt.Errorf("the header %q is reserved in repartition topics: remove it", r.Headers[0].Key)
	}
	partition, err := topic.Place(&w.record, key, to.Partitions, w.hash)
	if err != nil {
		return err
	}
	return w.step.Send(to, partition, key, value, r.Time, r.Headers)
}

// writeTo makes s the writer of one topic.
func writeTo[K, V any](s *task.Step, topic TopicSpec[K, V], dropNullKeys bool) error {
	to, err := s.Topic(topic.Name)
	if err != nil {
		return err
	}
	w := newWriter[K, V](s)
	if r := s.Node.Sink.Repartition; r != nil {
		w.ctx = keyedContext(s, r.Reader, topic)
	}
	task.Receive(s, 0, func(r record.Record[K, V]) error {
		s.MarkActive()
		if r.NullKey && dropNullKeys {
			return Drop(s, NullKey)
		}
		return w.write(&topic, to, r)
	})
	return nil
}

// To writes a stream to a topic.
func To[K, V any](in Stream[K, V], topic TopicSpec[K, V]) {
	step := in.Builder.Step("sink", "", nil)
	if err := topic.Check(); err != nil {
		step.Fail("%w", err)
	}
	step.Node.Sink = &topology.Sink{Topic: topic.Name}
	step.Add(func(s *task.Step) error { return writeTo(s, topic, false) }, in.Port)
}

// ToEach adds step to write each record to the topic that route chooses.
func ToEach[K, V any](step *Step, in Stream[K, V], route func(record.Record[K, V]) TopicSpec[K, V]) {
	step.Node.Sink = &topology.Sink{}
	step.Add(func(s *task.Step) error {
		w := newWriter[K, V](s)
		task.Receive(s, 0, func(r record.Record[K, V]) error {
			s.MarkActive()
			topic := route(r)
			if err := topic.Check(); err != nil {
				return err
			}
			to, err := s.Topic(topic.Name)
			if err != nil {
				return err
			}
			return w.write(&topic, to, r)
		})
		return nil
	}, in.Port)
}

// RepartitionSpec says how a stream goes through an internal topic.
type RepartitionSpec[K, V any] struct {
	Topic *topology.Repartition
	// Keys gives the serde and the partitioner.
	Keys Keying[K]
	// ByRecord, if set, places records in the partitioner's stead.
	ByRecord     func(r record.Record[K, V], partitions int) int
	KeepNullKeys bool
}

// RepartitionThrough sends a stream through an internal topic, on behalf of step.
func RepartitionThrough[K, V any](step *Step, in Stream[K, V], c RepartitionSpec[K, V]) Stream[K, V] {
	keys, values := RequireSerde(step, "keys", c.Keys.Serde), RequireSerde(step, "input values", in.Values)
	spec := func(s *task.Step) TopicSpec[K, V] {
		name := topology.RepartitionTopic(s.Layout().App, c.Topic)
		return TopicSpec[K, V]{Name: name, Keys: keys.Serde, Values: values.Serde, ByKey: c.Keys.Partitioner, ByRecord: c.ByRecord}
	}
	sink, source := step.Part("sink", c.Topic.Name), step.Part("source", c.Topic.Name)
	sink.Node.Sink = &topology.Sink{Repartition: c.Topic}
	source.Node.Source = &topology.Source{Repartition: c.Topic}
	source.Node.Source.CustomPartitioned = c.Keys.Partitioner != nil || c.ByRecord != nil
	step.AtBuild(func() { source.Node.Source.KeySerde = keys.Serde })
	sink.Add(func(s *task.Step) error { return writeTo(s, spec(s), !c.KeepNullKeys) }, in.Port)
	port := source.Add(func(s *task.Step) error {
		next := task.Forward[record.Record[K, V]](s, 0)
		s.Read(func(from record.TopicPartition) task.Reader { return newReader(s, spec(s), from, next) })
		return nil
	})
	c.Keys.RepartitionRequired = false
	return Stream[K, V]{Port: port, Keys: c.Keys, Values: in.Values}
}

// PartitionBy is the option that gives Repartition a partitioner.
const PartitionBy Setting[any] = "PartitionBy"

// Repartition sends a stream through an internal topic of its own.
func Repartition[K, V any](in Stream[K, V], name string, options []Option) Stream[K, V] {
	step := in.Builder.Step("repartition", name, options).CheckName()
	in = WithSerdes(step, in)
	keys := Keying[K]{Serde: in.Keys.Serde}
	if given, set := PartitionBy.Get(step); set {
		keys.Partitioner, _ = given.(*Partitioner[K])
		if keys.Partitioner == nil || *keys.Partitioner == nil {
			step.Fail("PartitionBy needs a function of the stream's key type, %T", *new(K))
		}
	}
	return RepartitionThrough(step, in, RepartitionSpec[K, V]{
		Topic: step.InternalTopic(name + "-repartition"), Keys: keys, KeepNullKeys: true,
	})
}

// ByKey brings each key's records to one task: through the topic
// <name>-repartition if their keys have changed, and untouched otherwise.
func ByKey[K, V any](step *Step, in Stream[K, V], name string) Stream[K, V] {
	if !in.Keys.RepartitionRequired {
		return in
	}
	return RepartitionThrough(step, in, RepartitionSpec[K, V]{
		Topic: step.InternalTopic(name + "-repartition"), Keys: Keying[K]{Serde: in.Keys.Serde},
	})
}
