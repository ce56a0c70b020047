package table

import (
	"fmt"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Global is a table that every instance holds whole.
type Global[K, V any] struct {
	Builder *operator.Builder
	Store   *topology.Store
	keys    *operator.SerdeRef[K]
	values  *operator.SerdeRef[V]
}

// NewGlobal adds step to read a topic into a global table. The topic is the
// store's only log, so a restore decodes and skips records as a live run does.
func NewGlobal[K, V any](step *operator.Step, topic operator.Topic[K, V]) Global[K, V] {
	in := operator.Source(step.Part("source", ""), topic, true)
	g := Global[K, V]{
		Builder: step.Builder,
		Store: &topology.Store{
			Name: step.Node.Name, StoreKind: operator.KeyValueKind(), InMemory: operator.InMemory.Of(step), Unlogged: true,
		},
		keys:   operator.RequireSerde(step, "keys", in.Keys.Serde),
		values: operator.RequireSerde(step, "values", operator.SerdeOption(step, operator.ValueSerde, in.Values)),
	}
	operator.Readable(g.Store, g.keys, g.values)
	step.Node.Upserts = true
	step.Node.Stores = append(step.Node.Stores, g.Store)
	step.Add(func(s *task.Step) error {
		rows := task.OpenAnyKV(s, g.Store, typedstore.EntryTypeOf[K, V](), g.keys.Serde, g.values.Serde)
		operator.Upsert(s, operator.RecordTypeOf[K, V](), rows)
		return nil
	}, in.Port)
	return g
}

// Open returns the table's getter for a task.
func (g Global[K, V]) Open(s *task.Step) func(key K) (V, bool, error) {
	reader := g.Reader(s)
	return func(key K) (V, bool, error) {
		row, found, err := reader.Get(key)
		return row.Value, found, err
	}
}

// GlobalReader is a global table as one task sees it: the committed rows, which another goroutine writes.
type GlobalReader[K, V any] struct {
	Bytes           *bytestore.Store
	keys            typedstore.Codec[K]
	values          typedstore.Codec[V]
	keyBuf, scratch []byte
}

// Reader returns the table's reader for a task.
func (g Global[K, V]) Reader(s *task.Step) *GlobalReader[K, V] {
	return &GlobalReader[K, V]{
		Bytes:  s.Bytes(g.Store),
		keys:   task.StoreCodec(s, g.Store, g.keys.Serde, true),
		values: task.StoreCodec(s, g.Store, g.values.Serde, false),
	}
}

// Get returns a copy of a key's row.
func (r *GlobalReader[K, V]) Get(key K) (row typedstore.Stamped[V], found bool, err error) {
	r.keyBuf, err = r.keys.Encode(r.keyBuf[:0], key)
	if err != nil {
		return row, false, fmt.Errorf("store %q: encode a key: %w", r.Bytes.Name, err)
	}
	return r.Stored(r.keyBuf)
}

// Stored is Get for an encoded key.
func (r *GlobalReader[K, V]) Stored(key []byte) (row typedstore.Stamped[V], found bool, err error) {
	stored, found, err := r.Bytes.GetCommitted(key, &r.scratch)
	if err != nil {
		// This task's own state is sound, so an error policy would skip the record.
		return row, false, serde.Retryable(err)
	}
	if !found {
		return row, false, nil
	}
	row, err = r.Decode(stored)
	return row, err == nil, err
}

// Decode reads a stored row's value and time.
func (r *GlobalReader[K, V]) Decode(stored bytestore.Row) (typedstore.Stamped[V], error) {
	value, err := r.values.Decode(stored.Value)
	if err != nil {
		return typedstore.Stamped[V]{}, fmt.Errorf("store %q: decode a stored value: %w", r.Bytes.Name, err)
	}
	return typedstore.Stamped[V]{Value: value, Time: stored.Time}, nil
}

// DecodeKey reads a stored key.
func (r *GlobalReader[K, V]) DecodeKey(stored []byte) (K, error) {
	key, err := r.keys.Decode(stored)
	if err != nil {
		err = fmt.Errorf("store %q: decode a stored key: %w", r.Bytes.Name, err)
	}
	return key, err
}
