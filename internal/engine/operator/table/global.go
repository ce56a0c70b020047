package table

import (
	"fmt"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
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

// Open returns the table's getter for a task, which may run on any goroutine. It
// sees committed rows only.
func (g Global[K, V]) Open(s *task.Step) func(key K) (V, bool, error) {
	bytes, keys, values := s.Bytes(g.Store), task.StoreCodec(s, g.Store, g.keys.Serde, true), task.StoreCodec(s,
		g.Store, g.values.Serde, false)
	var keyBuf, scratch []byte
	return func(key K) (value V, _ bool, err error) {
		keyBuf, err = keys.Encode(keyBuf[:0], key)
		if err != nil {
			return value, false, fmt.Errorf("store %q: encode a key: %w", g.Store.Name, err)
		}
		row, found, err := bytes.GetCommitted(keyBuf, &scratch)
		if err != nil {
			// This task's own state is sound, so an error policy would skip the record.
			return value, false, serde.Retryable(err)
		}
		if !found {
			return value, false, nil
		}
		value, err = values.Decode(row.Value)
		if err != nil {
			return value, false, fmt.Errorf("store %q: decode a stored value: %w", g.Store.Name, err)
		}
		return value, true, nil
	}
}
