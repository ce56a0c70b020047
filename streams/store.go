package streams

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/process"
	"github.com/millrace/millrace/internal/engine/operator/table"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/state"
)

// Store is what [Stores] connects to a processor: a store that a [Builder] has
// declared, a [Table] or a [GlobalTable].
type Store interface{ processorStore() *process.Store }

// Stores connects stores to a processor. Processors that share one run in the
// same tasks, so their inputs must be partitioned alike.
func Stores(stores ...Store) StepOption {
	connected := make([]*process.Store, len(stores))
	for i, s := range stores {
		if s != nil {
			connected[i] = s.processorStore()
		}
	}
	return StepOption(process.Stores.Is(connected))
}

// KeyedByRecord promises that processors use a declared store, or timers, only under
// the key of the record or timer in hand. A query for a key then goes to that key's
// partition, and a savepoint can be restored into another number of partitions.
// Without it, a query asks every partition, and such a restore is refused.
func KeyedByRecord() StepOption { return StepOption(process.KeyedByRecord.Is(true)) }

// declaredStore is the part that all kinds of declared store share.
type declaredStore struct{ store *process.Store }

func (d declaredStore) processorStore() *process.Store { return d.store }

// KeyValueStore is a declared [state.KeyValue].
type KeyValueStore[K, V any] struct{ declaredStore }

// KeyValueStore declares a store for processors. It takes [KeySerde], [ValueSerde],
// [TTL], [InMemory], [KeyedByRecord] and the options of changelogs.
func (b *Builder) KeyValueStore[K, V any](name string, options ...StepOption) KeyValueStore[K, V] {
	return KeyValueStore[K, V]{declaredStore{process.KeyValue[K, V](b.steps.Step("store", name, stepOptions(options)))}}
}

// KeyValue returns the task's part of a connected store. The processor may keep it.
func (p *ProcessorContext[K, V]) KeyValue[SK, SV any](s KeyValueStore[SK, SV]) *state.KeyValue[SK, SV] {
	return (*state.KeyValue[SK, SV])(process.Opened[*typedstore.KV[SK, SV]](p.runner, s.store))
}

// WindowStore is a declared [state.Window].
type WindowStore[K, V any] struct{ declaredStore }

// WindowStore declares a store of windows of one size, for processors. A window is
// kept until its start is retention behind the latest start written. It takes the
// options of [Builder.KeyValueStore], but for [TTL].
func (b *Builder) WindowStore[K, V any](name string, size, retention time.Duration, options ...StepOption) WindowStore[K, V] {
	step := b.steps.Step("store", name, stepOptions(options))
	return WindowStore[K, V]{declaredStore{process.Windows[K, V](step, window.StoreSpec{Size: size, Retention: retention})}}
}

// Window returns the task's part of a connected store. The processor may keep it.
func (p *ProcessorContext[K, V]) Window[SK, SV any](s WindowStore[SK, SV]) *state.Window[SK, SV] {
	return (*state.Window[SK, SV])(process.Opened[*typedstore.Windows[SK, SV]](p.runner, s.store))
}

// SessionStore is a declared [state.Session].
type SessionStore[K, V any] struct{ declaredStore }

// SessionStore declares a store of sessions, for processors. A session is kept until
// its end is retention behind the latest end written. It takes the options of
// [Builder.KeyValueStore], but for [TTL].
func (b *Builder) SessionStore[K, V any](name string, retention time.Duration, options ...StepOption) SessionStore[K, V] {
	step := b.steps.Step("store", name, stepOptions(options))
	return SessionStore[K, V]{declaredStore{process.Windows[K, V](step, window.StoreSpec{Sessions: true, Retention: retention})}}
}

// Session returns the task's part of a connected store. The processor may keep it.
func (p *ProcessorContext[K, V]) Session[SK, SV any](s SessionStore[SK, SV]) *state.Session[SK, SV] {
	return (*state.Session[SK, SV])(process.Opened[*typedstore.Windows[SK, SV]](p.runner, s.store))
}

// VersionedStore is a declared [state.Versioned].
type VersionedStore[K, V any] struct{ declaredStore }

// VersionedStore declares a store for processors that keeps each key's versions for
// history back from the latest time written. It takes the options of
// [Builder.KeyValueStore], but for [TTL].
func (b *Builder) VersionedStore[K, V any](name string, history time.Duration, options ...StepOption) VersionedStore[K, V] {
	return VersionedStore[K, V]{declaredStore{process.Versioned[K, V](b.steps.Step("store", name, stepOptions(options)), history)}}
}

// Versioned returns the task's part of a connected store. The processor may keep it.
func (p *ProcessorContext[K, V]) Versioned[SK, SV any](s VersionedStore[SK, SV]) *state.Versioned[SK, SV] {
	return (*state.Versioned[SK, SV])(process.Opened[*typedstore.Versioned[SK, SV]](p.runner, s.store))
}

func (t Table[K, V]) processorStore() *process.Store { return process.Table(t.t) }

func (g GlobalTable[K, V]) processorStore() *process.Store { return process.Global(g.g) }

// TableReader looks up the rows of a table from a processor.
type TableReader[K, V any] struct {
	runner *process.Runner
	get    operator.Getter[K, V]
}

// Table returns a reader of a connected table. It sees the rows of the task's own
// partition, such as that of the key in hand. The processor may keep it.
func (p *ProcessorContext[K, V]) Table[TK, TV any](t Table[TK, TV]) *TableReader[TK, TV] {
	return &TableReader[TK, TV]{runner: p.runner, get: process.Opened[operator.Getter[TK, TV]](p.runner, t.processorStore())}
}

// GlobalTable returns a reader of a connected global table, which sees every row.
func (p *ProcessorContext[K, V]) GlobalTable[TK, TV any](g GlobalTable[TK, TV]) *TableReader[TK, TV] {
	rows := process.Opened[*table.GlobalReader[TK, TV]](p.runner, g.processorStore())
	return &TableReader[TK, TV]{runner: p.runner, get: func(key TK, _ int64) (typedstore.Stamped[TV], bool, error) { return rows.Get(key) }}
}

// Get returns a copy of a key's row, and whether there is one. It finds what a
// join with the record in hand would.
func (r *TableReader[K, V]) Get(key K) (V, bool, error) {
	row, found, err := r.GetEntry(key)
	return row.Value, found, err
}

// GetEntry is [TableReader.Get] with the row's timestamp.
func (r *TableReader[K, V]) GetEntry(key K) (state.Entry[K, V], bool, error) {
	row, found, err := r.get(key, r.runner.LookupTime())
	if err == nil {
		r.runner.Resume()
	}
	if !found {
		return state.Entry[K, V]{}, false, err
	}
	return state.Entry[K, V]{Key: key, Value: row.Value, Time: time.UnixMilli(row.Time).UTC()}, true, err
}
