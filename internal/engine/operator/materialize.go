package operator

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Materialized is the key-value store that holds a step's table.
type Materialized[K, V any] struct {
	def       *topology.Store
	table     Table[K, V]
	keys      *SerdeRef[K]
	values    *SerdeRef[V]
	each, old bool
}

// Materialize gives step a store of its name. The serdes may be nil.
func Materialize[K, V any](step *Step, keys Keying[K], values serde.Serde[V]) *Materialized[K, V] {
	step.Node.Keyed = true
	m := &Materialized[K, V]{
		def:    step.Store(step.Node.Name, KeyValueKind(), ""),
		keys:   RequireSerde(step, "keys", keys.Serde),
		values: RequireSerde(step, "values", values),
		each:   EmitEveryUpdate.Of(step),
	}
	Readable(m.def, m.keys, m.values).Partitioning = QueryPartitioning(keys, m.keys)
	m.table = Table[K, V]{
		Port: step.Port(0), Keys: keys, Values: values, Stores: []*topology.Store{m.def},
		NeedOld: func() { m.old = true },
		Open: func(s *task.Step) Getter[K, V] {
			rows := m.open(s)
			return func(key K, _ int64) (typedstore.Stamped[V], bool, error) { return rows.Get(key) }
		},
	}
	return m
}

func (m *Materialized[K, V]) open(s *task.Step) *typedstore.KV[K, V] {
	return task.OpenKV(s, m.def, m.keys.Serde, m.values.Serde)
}

// Own opens the store for the step that writes it, and forwards its changes.
func (m *Materialized[K, V]) Own(s *task.Step) *typedstore.KV[K, V] {
	rows := m.open(s)
	if s.Attached(0) {
		rows.Listen(typedstore.Listener[K, V]{Emit: task.Forward[record.Change[K, V]](s, 0), Each: m.each, Old: m.old})
	}
	return rows
}

// Table returns the table that the store holds.
func (m *Materialized[K, V]) Table() Table[K, V] { return m.table }
