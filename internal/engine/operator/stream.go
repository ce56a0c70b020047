package operator

import (
	"fmt"
	"reflect"

	"github.com/millrace/millrace/internal/base/nulls"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/serde"
)

// AnyStream is a [Stream] whose types are values. Its serdes are those of its Records.
type AnyStream struct {
	Port
	Records *RecordType
	Keys    AnyKeying
	Values  any
	Late    map[Port]Port
}

// AnyKeying is a [Keying] of any type.
type AnyKeying struct {
	Serde               any
	Partitioner         AnyPartitioner
	RepartitionRequired bool
}

// AnyPartitioner is a *[Partitioner] of any type.
type AnyPartitioner interface {
	// keyType is nil if there is no function.
	keyType() reflect.Type
	place(key any, partitions int) int
}

// CopartitionedWith reports whether equal keys of both are known to be in the same
// partition number.
func (k AnyKeying) CopartitionedWith(other AnyKeying) bool {
	if k.RepartitionRequired || other.RepartitionRequired || k.Partitioner != other.Partitioner {
		return false
	}
	return k.Partitioner != nil || SameSerde(k.Serde, other.Serde)
}

// withKeySerde applies step's KeySerde. Keys count as moved under a new serde, because
// their bytes decide their partition.
func (in AnyStream) withKeySerde(step *Step) AnyStream {
	if keys := AnySerdeOption(step, KeySerde, in.Records.Key, nil); keys != nil {
		in.Keys.RepartitionRequired = in.Keys.RepartitionRequired || !SameSerde(keys, in.Keys.Serde)
		in.Keys.Serde = keys
	}
	return in
}

// withSerdes applies step's KeySerde and ValueSerde.
func (in AnyStream) withSerdes(step *Step) AnyStream {
	in.Values = AnySerdeOption(step, ValueSerde, in.Records.Value, in.Values)
	return in.withKeySerde(step)
}

// ErrTombstone is how a user's function returns a null value.
var ErrTombstone = nulls.ErrTombstone

// Common reasons to drop a record.
const (
	NullKey   = "null key"
	NullValue = "null value"
)

// Drop counts a record that a step lets go. It returns nil, to end a handler with.
func Drop(s *task.Step, reason string) error {
	s.Dropped(reason).Add(1)
	return nil
}

// sameType returns known if it also serves T.
func sameType[T, Known any](known serde.Serde[Known]) serde.Serde[T] {
	s, _ := known.(serde.Serde[T])
	return s
}

// ForwardDated forwards a record whose time a user's function has chosen, unless
// that time could not be stored or written.
func ForwardDated[K, V any](r record.Record[K, V], next func(record.Record[K, V]) error) error {
	if r.Time < 0 || r.Time > record.MaxTime {
		return fmt.Errorf("a result is dated %d ms: use a time between 1970 and 2262", r.Time)
	}
	return next(r)
}
