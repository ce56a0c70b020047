package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
)

// WindowedTable is the value of each key in each window or session. [AsTable] gives
// it every operator of a [Table]. The zero value cannot be used.
type WindowedTable[K, V any] struct{ t window.Table[K, V] }

// AsTable returns a windowed table as a table with windowed keys, to filter, join
// or regroup. It adds no step. A window that expires leaves the table silently, with
// no tombstone. (As a method it would make the types refer to each other without end.)
func AsTable[K, V any](table WindowedTable[K, V]) Table[Windowed[K], V] {
	return Table[Windowed[K], V]{table.t.Table}
}

// To writes the table's changes to a topic, whose key serde is usually a
// [WindowedSerde] or a [SessionSerde].
func (w WindowedTable[K, V]) To(topic Topic[Windowed[K], V]) {
	operator.To(operator.ToStream(w.t.Table).Port, operator.RecordTypeOf[Windowed[K], V](), specOf(topic))
}

// Map turns each of the table's changes into a record with a new key and value.
// Tombstones have no value to give to f, so they are counted and dropped.
func (w WindowedTable[K, V]) Map[K2, V2 any](f func(Windowed[K], V) (K2, V2)) Stream[K2, V2] {
	return w.mapChanges(f, func(_ context.Context, key Windowed[K], value V) (K2, V2, error) {
		key2, value2 := f(key, value)
		return key2, value2, nil
	})
}

// TryMap is the fallible form of [WindowedTable.Map].
func (w WindowedTable[K, V]) TryMap[K2, V2 any](f func(context.Context, Windowed[K], V) (K2, V2, error)) Stream[K2, V2] {
	return w.mapChanges(f, f)
}

func (w WindowedTable[K, V]) mapChanges[K2, V2 any](user any, f func(context.Context, Windowed[K], V) (K2, V2, error)) Stream[K2, V2] {
	changes := operator.ToStream(w.t.Table)
	return Stream[K2, V2]{operator.Map(changes.Builder.Step("map", "", nil).Uses(user), changes, f)}
}
