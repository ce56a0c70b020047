package operator

import (
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// This file has the typed ports, and the wrappers that take their types off and put them back.

// Stream is a port that carries record.Record[K, V].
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

// Table is a port that carries record.Change[K, V], and a way to look rows up.
type Table[K, V any] struct {
	Port
	Keys   Keying[K]
	Values serde.Serde[V]
	// Stores are what Open reads. A step that calls Open lists them in its Reads.
	Stores []*topology.Store
	// Open returns the table's getter in one task.
	Open func(*task.Step) Getter[K, V]
	// NeedOld makes the table's changes carry old values.
	NeedOld func()
	// Versioned says that the getter heeds asOf, for History back, and that
	// changes may be superseded.
	Versioned bool
	History   time.Duration
	// Versions returns, in one task, the store behind a versioned table. Its keys are the table's, and its values may not be.
	Versions func(*task.Step) *typedstore.AnyVersioned
}

// Getter returns a copy of a key's row. Only a versioned table heeds asOf.
type Getter[K, V any] func(key K, asOf int64) (row typedstore.Stamped[V], found bool, err error)

// Erase takes the types off a stream.
//
//go:noinline
func Erase[K, V any](in Stream[K, V]) AnyStream {
	return AnyStream{Port: in.Port, Records: RecordTypeOf[K, V](), Keys: EraseKeying(in.Keys), Values: in.Values, Late: in.Late}
}

// TypedStream is the inverse of [Erase].
//
//go:noinline
func TypedStream[K, V any](in AnyStream) Stream[K, V] {
	values, _ := in.Values.(serde.Serde[V])
	return Stream[K, V]{Port: in.Port, Keys: TypedKeying[K](in.Keys), Values: values, Late: in.Late}
}

// EraseKeying takes the type off a keying.
//
//go:noinline
func EraseKeying[K any](keys Keying[K]) AnyKeying {
	erased := AnyKeying{Serde: keys.Serde, RepartitionRequired: keys.RepartitionRequired}
	if keys.Partitioner != nil {
		erased.Partitioner = keys.Partitioner
	}
	return erased
}

// TypedKeying is the inverse of [EraseKeying].
//
//go:noinline
func TypedKeying[K any](keys AnyKeying) Keying[K] {
	typed := Keying[K]{RepartitionRequired: keys.RepartitionRequired}
	typed.Serde, _ = keys.Serde.(serde.Serde[K])
	typed.Partitioner, _ = keys.Partitioner.(*Partitioner[K])
	return typed
}

// TypedTable gives a table its types.
//
//go:noinline
func TypedTable[K, V any](t AnyTable) Table[K, V] {
	values, _ := t.Values.(serde.Serde[V])
	open := t.Open
	return Table[K, V]{
		Port: t.Port, Keys: TypedKeying[K](t.Keys), Values: values, Stores: t.Stores,
		NeedOld: t.NeedOld, Versioned: t.Versioned, History: t.History, Versions: t.Versions,
		Open: func(s *task.Step) Getter[K, V] {
			get, wanted := open(s), new(K)
			return func(key K, asOf int64) (typedstore.Stamped[V], bool, error) {
				*wanted = key
				return typedstore.Typed[V](get(wanted, asOf))
			}
		},
	}
}

// Source adds step as the reader of a user's topic. A global source is read
// whole by every instance, always from its start.
func Source[K, V any](step *Step, topic Topic[K, V], global bool) Stream[K, V] {
	return TypedStream[K, V](addSource(step, RecordTypeOf[K, V](), SpecOf(topic), global))
}

// WithKeySerde applies step's KeySerde to its input. Keys count as moved under a
// new serde, because their bytes decide their partition.
func WithKeySerde[K, V any](step *Step, in Stream[K, V]) Stream[K, V] {
	return TypedStream[K, V](Erase(in).withKeySerde(step))
}

// WithSerdes applies step's KeySerde and ValueSerde to its input.
func WithSerdes[K, V any](step *Step, in Stream[K, V]) Stream[K, V] {
	return TypedStream[K, V](Erase(in).withSerdes(step))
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
	spec := repartitionSpec{topic: c.Topic, keys: EraseKeying(c.Keys), keepNullKeys: c.KeepNullKeys}
	if c.ByRecord != nil {
		spec.byRecord = func(r *record.Ref, partitions int) int { return c.ByRecord(record.Deref[K, V](r), partitions) }
	}
	return TypedStream[K, V](Erase(in).through(step, spec))
}

// ByKey brings each key's records to one task: through the topic
// <name>-repartition if their keys have changed, and untouched otherwise.
func ByKey[K, V any](step *Step, in Stream[K, V], name string) Stream[K, V] {
	return TypedStream[K, V](Erase(in).byKey(step, name))
}

// ToTable adds step to keep each key's latest value, in a store of the step's name.
func ToTable[K, V any](step *Step, in Stream[K, V]) Table[K, V] {
	return TypedTable[K, V](Erase(in).toTable(step, TableTypeOf[K, V]()))
}

// Aggregate keeps one accumulator, of type A, for each key.
//
//go:noinline
func Aggregate[K, A any](in AnyStream, name string, options []Option, a Aggregator) Table[K, A] {
	return TypedTable[K, A](in.aggregate(name, options, a, TableTypeOf[K, A](), RecordTypeOf[K, A]()))
}

// Cogroup adds step to keep one accumulator, of type A, for each key of several streams.
func Cogroup[K, A any](step *Step, feeds []Feed) Table[K, A] {
	return TypedTable[K, A](cogroup(step, feeds, TableTypeOf[K, A]()))
}

// Materialized is the key-value store that holds a step's table.
type Materialized[K, V any] struct{ erased *AnyMaterialized }

// Materialize gives step a store of its name. The serdes may be nil.
func Materialize[K, V any](step *Step, keys Keying[K], values serde.Serde[V]) *Materialized[K, V] {
	return &Materialized[K, V]{MaterializeAny(step, TableTypeOf[K, V](), EraseKeying(keys), values)}
}

// Own opens the store for the step that writes it, and forwards its changes.
func (m *Materialized[K, V]) Own(s *task.Step) *typedstore.KV[K, V] {
	return typedstore.ViewKV[K, V](m.erased.Own(s))
}

// Table returns the table that the store holds.
func (m *Materialized[K, V]) Table() Table[K, V] { return TypedTable[K, V](m.erased.Table()) }

// SerdeOption returns the serde that an option gives the step, or else upstream's,
// which may be nil.
func SerdeOption[T any](s *Step, option Setting[any], upstream serde.Serde[T]) serde.Serde[T] {
	chosen, _ := AnySerdeOption(s, option, record.TypeOf[T](), upstream).(serde.Serde[T])
	return chosen
}

// Default returns the registered or built-in serde for a type, or nil. Call it
// no earlier than Build.
func Default[T any](b *Builder) serde.Serde[T] {
	found, _ := b.defaultSerde(record.TypeOf[T]()).(serde.Serde[T])
	return found
}

// SerdeRef holds a serde that is settled in Build. It has no other field, because
// [SameSerde] compares the serdes that contain one.
type SerdeRef[T any] struct{ serde.Serde[T] }

// RequireSerde is [RequireAnySerde] for a known type.
func RequireSerde[T any](s *Step, what string, known serde.Serde[T]) *SerdeRef[T] {
	return TypedSerdeRef[T](s, RequireAnySerde(s, what, record.TypeOf[T](), known))
}

// TypedSerdeRef returns a slot that Build settles as it does the given one.
//
//go:noinline
func TypedSerdeRef[T any](s *Step, slot *AnySerdeRef) *SerdeRef[T] {
	typed := &SerdeRef[T]{}
	settle := func() { typed.Serde, _ = slot.Serde.(serde.Serde[T]) }
	settle()
	s.AtBuild(settle)
	return typed
}

// Readable is [AnyReadable] for known types.
func Readable[K, V any](def *topology.Store, keys *SerdeRef[K], values *SerdeRef[V]) *storequery.Store {
	return newReadable(def, codingOf(keys), codingOf(values))
}

//go:noinline
func codingOf[T any](slot *SerdeRef[T]) *coding {
	return newCoding(record.TypeOf[T](), func() any { return slot.Serde })
}
