package operator

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/serde"
)

// Stream is a port that carries flow.Record[K, V].
type Stream[K, V any] struct {
	Port
	Keys Keying[K]
	// Values is nil unless a topic or an option has given the values a serde.
	Values serde.Serde[V]
	// Late is set on a join's results. It gives the port of each input's late records.
	Late map[Port]Port
}

// Keying is what is known of how keys are encoded and placed.
type Keying[K any] struct {
	// Serde is nil unless a topic or an option has given the keys one.
	Serde serde.Serde[K]
	// Partitioner is nil for the default.
	Partitioner *Partitioner[K]
	// RepartitionRequired says that one key's records may be spread over many tasks.
	RepartitionRequired bool
}

// CopartitionedWith reports whether equal keys of both are known to be in the same
// partition number.
func (k Keying[K]) CopartitionedWith(other Keying[K]) bool {
	return !k.RepartitionRequired && !other.RepartitionRequired && k.Partitioner == other.Partitioner && (k.Partitioner != nil ||
		SameSerde(k.Serde, other.Serde))
}

// WithKeySerde applies step's KeySerde to its input. Keys count as moved under a
// new serde, because their bytes decide their partition.
func WithKeySerde[K, V any](step *Step, in Stream[K, V]) Stream[K, V] {
	if keys := SerdeOption[K](step, KeySerde, nil); keys != nil {
		in.Keys.RepartitionRequired = in.Keys.RepartitionRequired || !SameSerde(keys, in.Keys.Serde)
		in.Keys.Serde = keys
	}
	return in
}

// WithSerdes applies step's KeySerde and ValueSerde to its input.
func WithSerdes[K, V any](step *Step, in Stream[K, V]) Stream[K, V] {
	in.Values = SerdeOption(step, ValueSerde, in.Values)
	return WithKeySerde(step, in)
}

// ErrTombstone is how a user's function returns a null value.
var ErrTombstone = errors.New("tombstone")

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
