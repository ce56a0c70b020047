package streams

import (
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/serde"
)

// Topic is a Kafka topic with the types of its keys and values. It is a plain
// value: declare it once, and share it between topologies and tests.
type Topic[K, V any] operator.Topic[K, V]

// NewTopic describes a topic. It does not create one.
func NewTopic[K, V any](name string, keys serde.Serde[K], values serde.Serde[V]) Topic[K, V] {
	return topicOf[K, V](&operator.TopicSpec{Name: name, Keys: keys, Values: values})
}

// NewTopicPattern describes every topic whose whole name matches a regular
// expression, apart from the application's internal topics and those that it names
// as outputs. It can only be read. A topic that appears later is picked up while the
// application runs, and while none matches, the application waits.
func NewTopicPattern[K, V any](pattern string, keys serde.Serde[K], values serde.Serde[V]) Topic[K, V] {
	return topicOf[K, V](&operator.TopicSpec{Name: pattern, Pattern: true, Keys: keys, Values: values})
}

func topicOf[K, V any](spec *operator.TopicSpec) Topic[K, V] {
	return Topic[K, V](operator.TopicOf[K, V](spec))
}

func specOf[K, V any](t Topic[K, V]) *operator.TopicSpec {
	return operator.SpecOf(operator.Topic[K, V](t))
}

// Name returns the topic's name, or its pattern.
func (t Topic[K, V]) Name() string { return specOf(t).Name }

// KeySerde returns the serde of the topic's keys, for a step or another topic to share.
func (t Topic[K, V]) KeySerde() serde.Serde[K] {
	keys, _ := specOf(t).Keys.(serde.Serde[K])
	return keys
}

// ValueSerde returns the serde of the topic's values.
func (t Topic[K, V]) ValueSerde() serde.Serde[V] {
	values, _ := specOf(t).Values.(serde.Serde[V])
	return values
}

// WithTimestamp returns a copy of the topic whose records, when read, are dated
// by extract and not by their Kafka timestamp. An error from it is a decode
// error. A time before 1970, such as the zero time, drops the record and counts it.
//
// A tombstone on its way to a table is never lost in these ways. If extract gives it no
// time after 1970, it takes the largest timestamp so far in its partition.
//
//go:noinline
func (t Topic[K, V]) WithTimestamp(extract func(Record[K, V]) (time.Time, error)) Topic[K, V] {
	spec := specOf(t).With("WithTimestamp", extract == nil)
	spec.Timestamp = func(r *record.Ref) (int64, error) {
		at, err := extract(publicRef[K, V](r))
		return at.UnixMilli(), err
	}
	return topicOf[K, V](spec)
}

// WithPartitioner returns a copy of the topic whose keys are placed by partition,
// which returns a number from 0 to partitions-1. The default is Java's: murmur2
// of the key's bytes. On an input it declares how the producer placed the keys,
// so that the other side of a join can be placed alike.
//
//go:noinline
func (t Topic[K, V]) WithPartitioner(partition func(key K, partitions int) int) Topic[K, V] {
	spec := specOf(t).With("WithPartitioner", partition == nil)
	spec.ByKey = (*operator.Partitioner[K])(&partition)
	spec.ByRecord = nil
	return topicOf[K, V](spec)
}

// WithRecordPartitioner is like [Topic.WithPartitioner], but sees the whole
// record. One key may then be in many partitions, so a stream that reads the
// topic is repartitioned before it is aggregated or joined.
//
//go:noinline
func (t Topic[K, V]) WithRecordPartitioner(partition func(r Record[K, V], partitions int) int) Topic[K, V] {
	spec := specOf(t).With("WithRecordPartitioner", partition == nil)
	spec.ByKey = nil
	spec.ByRecord = func(r *record.Ref, partitions int) int { return partition(publicRef[K, V](r), partitions) }
	return topicOf[K, V](spec)
}

// WithKeylessSpread returns a copy of the topic whose records, if they have no key, are
// spread over all partitions when written. [SpreadKeyless] does the same for a repartition.
func (t Topic[K, V]) WithKeylessSpread() Topic[K, V] {
	spec := specOf(t).With("WithKeylessSpread", false)
	spec.SpreadKeyless = true
	return topicOf[K, V](spec)
}
