package operator

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/wholetable"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// AnyMaterialized is the key-value store that holds a step's table.
type AnyMaterialized struct {
	def          *topology.Store
	types        *TableType
	table        AnyTable
	keys, values *AnySerdeRef
	each, old    bool
	// combined says that partial results fill the store.
	combined bool
}

// MaterializeAny gives step a store of its name. The serdes may be nil.
func MaterializeAny(step *Step, types *TableType, keys AnyKeying, values any) *AnyMaterialized {
	step.Node.Keyed = true
	m := &AnyMaterialized{
		def:    step.Store(step.Node.Name, KeyValueKind(), ""),
		types:  types,
		keys:   RequireAnySerde(step, "keys", types.Entries.Key, keys.Serde),
		values: RequireAnySerde(step, "values", types.Entries.Value, values),
		each:   EmitEveryUpdate.Of(step),
	}
	m.def.WritesOut = true
	AnyReadable(m.def, m.keys, m.values).Partitioning = keys.QueryPartitioning(m.keys)
	m.table = AnyTable{
		Port: step.Port(0), Keys: keys, Values: values, Stores: []*topology.Store{m.def},
		NeedOld: func() { m.old = true },
		Open: func(s *task.Step) AnyGetter {
			rows := m.open(s)
			return func(key any, _ int64) (typedstore.Stamped[any], bool, error) { return rows.Get(key) }
		},
	}
	return m
}

func (m *AnyMaterialized) open(s *task.Step) *typedstore.AnyKV {
	return task.OpenAnyKV(s, m.def, m.types.Entries, m.keys.Serde, m.values.Serde)
}

// Own opens the store for the step that writes it, and forwards its changes.
func (m *AnyMaterialized) Own(s *task.Step) *typedstore.AnyKV {
	rows := m.open(s)
	if s.Attached(0) {
		next := m.types.Changes(s)
		emit := func(_ string, change *record.Ref) error { return next(change) }
		listener := typedstore.Listener{Emit: emit, Each: m.each, Old: m.old}
		if m.combined {
			listener = SkipUpdatesAlone(s, rows, listener, func(key []byte) []byte { return key })
		}
		rows.Listen(listener)
		wholetable.Offer(s, m.def, rows, next)
		if !m.each && !m.def.Uncoalesced {
			s.Coalesces()
		}
	}
	return rows
}

// Table returns the table that the store holds.
func (m *AnyMaterialized) Table() AnyTable { return m.table }
