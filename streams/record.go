package streams

import (
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/serde"
)

// Record is an event with all that Kafka knows of it.
type Record[K, V any] struct {
	// Key is the zero value if NullKey is set.
	Key K
	// Value is the zero value if NullValue is set.
	Value V
	// Time is the event's timestamp, which Kafka keeps to the millisecond. In a
	// record that a function returns, the zero time means the input's.
	Time time.Time
	// Headers may be shared with other steps: change a copy, or append.
	Headers []serde.Header
	// NullKey says that the record has no key.
	NullKey bool
	// NullValue says that the record is a tombstone.
	NullValue bool
}

// Pair is a key and a value: a result of [Stream.FlatMap], or a row in a list of [Table.TopN].
type Pair[K, V any] struct {
	Key   K
	Value V
}

// Optional is a value that may be absent, such as one side of an outer join.
type Optional[T any] struct {
	// Value is the zero value unless Present is set.
	Value   T
	Present bool
}

// Or returns the value if it is present, and fallback otherwise.
func (o Optional[T]) Or(fallback T) T {
	if o.Present {
		return o.Value
	}
	return fallback
}

// ErrTombstone is what a mapper, an aggregator or a joiner returns to make its result
// a null value. That deletes a table's row. It is not a failure. A serde
// returns it from Decode for bytes in an input topic that stand for a null.
var ErrTombstone = operator.ErrTombstone

func publicRecord[K, V any](r record.Record[K, V]) Record[K, V] {
	// With no spare capacity, an append to the headers makes a copy.
	headers := r.Headers[:len(r.Headers):len(r.Headers)]
	return Record[K, V]{Key: r.Key, Value: r.Value, Time: time.UnixMilli(r.Time).
		UTC(), Headers: headers, NullKey: r.NullKey, NullValue: r.NullValue}
}

//go:noinline
func publicRef[K, V any](r *record.Ref) Record[K, V] { return publicRecord(record.Deref[K, V](r)) }

// flowRecord converts a user's record, which is dated inputTime if it has no time.
func flowRecord[K, V any](r Record[K, V], inputTime int64) record.Record[K, V] {
	out := record.Record[K, V]{Time: inputTime, Headers: r.Headers, NullKey: r.NullKey, NullValue: r.NullValue}
	if !r.NullKey {
		out.Key = r.Key
	}
	if !r.NullValue {
		out.Value = r.Value
	}
	if !r.Time.IsZero() {
		out.Time = r.Time.UnixMilli()
	}
	return out
}
