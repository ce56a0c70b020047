// Package record holds the shapes in which records travel: as bytes at the edges
// of a task, and typed between its steps. Times are Unix milliseconds.
package record

import (
	"bytes"
	"fmt"
	"math"

	"github.com/millrace/millrace/serde"
)

// NoTime stands for a clock that has not started.
const NoTime = -1

// MaxTime is the latest timestamp that the Kafka client can carry (the year
// 2262): it converts times through nanoseconds.
const MaxTime = math.MaxInt64 / 1_000_000

// Record is an event of a stream. A null key or value holds its type's zero.
type Record[K, V any] struct {
	Key       K
	Value     V
	Time      int64
	Headers   []serde.Header
	NullKey   bool
	NullValue bool
}

// WithValue returns r with another value.
func WithValue[K, V, V2 any](r Record[K, V], value V2) Record[K, V2] {
	return Record[K, V2]{Key: r.Key, Value: value, Time: r.Time, Headers: r.Headers, NullKey: r.NullKey}
}

// Tombstone returns r with a null value of another type.
func Tombstone[V2, K, V any](r Record[K, V]) Record[K, V2] {
	return Record[K, V2]{Key: r.Key, Time: r.Time, Headers: r.Headers, NullKey: r.NullKey, NullValue: true}
}

// Change is an update of one table row. A null value deletes the row.
type Change[K, V any] struct {
	Record[K, V]
	// Old is the value last forwarded for the key. It is filled in only when a
	// downstream step has asked for old values.
	Old    V
	HasOld bool
	// Superseded marks a version of a versioned table that is not the latest.
	Superseded bool
}

// Raw is a record as Kafka holds it. A nil key or value is null.
type Raw struct {
	Key, Value []byte
	Headers    []serde.Header
	Time       int64
	Offset     int64
}

// recordOverhead covers a batch's header and a record's own framing.
const recordOverhead = 128

// headerOverhead covers the two lengths of a header.
const headerOverhead = 10

// WireSize bounds the bytes that a record takes in a batch of its own.
func WireSize(key, value []byte, headers []serde.Header) int {
	size := recordOverhead + len(key) + len(value)
	for _, h := range headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return size
}

// TopicPartition names one partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (tp TopicPartition) String() string {
	return fmt.Sprintf("topic %q partition %d", tp.Topic, tp.Partition)
}

// TooLargeError reports a record that its topic would refuse.
type TooLargeError struct {
	Topic       string
	Size, Limit int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("a record of %d bytes exceeds the %d that topic %q accepts: "+
		"make the value smaller, or raise the topic's max.message.bytes",
		e.Size, e.Limit, e.Topic)
}

// CloneHeaders returns headers that share no memory with the given ones.
func CloneHeaders(headers []serde.Header) []serde.Header {
	if len(headers) == 0 {
		return nil
	}
	clones := make([]serde.Header, len(headers))
	for i, h := range headers {
		clones[i] = serde.Header{Key: h.Key, Value: bytes.Clone(h.Value)}
	}
	return clones
}

// DefaultMaxRecordBytes is the default of a topic's max.message.bytes.
const DefaultMaxRecordBytes = 1<<20 + 12
