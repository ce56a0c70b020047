package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
)

// WindowedTable is the value of each key in each window or session. [AsTable] gives
// it every operator of a [Table]. The zero value cannot be used.
type WindowedTable[K, V any] struct{ t window.Table[K, V] }

// AsTable returns a windowed table as a table with windowed keys, to filter or join.
// It adds no step. A window that expires leaves the table silently, with no tombstone, so a
// [Table.GroupBy] of the result keeps its groups for ever: [WindowedTable.GroupBy] does not.
// (As a method it would make the types refer to each other without end.)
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

// WindowResult is a window's value so far or, if it is Final, its last.
type WindowResult[V any] struct {
	Value V
	Final bool
}

// EarlyResults returns the results of a table that has [FinalResults], with early ones before them. At most once
// an interval on the wall clock, each task gives the value of its open windows that have changed. An early result
// covers all of the window's records so far, and may be repeated. The final one comes once, and last.
// Sessions have no early results.
func EarlyResults[K, V any](table WindowedTable[K, V], interval time.Duration) Stream[Windowed[K], WindowResult[V]] {
	step := table.t.Builder.Step("early-results", "", nil)
	return Stream[Windowed[K], WindowResult[V]]{window.Early(step, table.t, interval, func(value V, final bool) WindowResult[V] {
		return WindowResult[V]{Value: value, Final: final}
	})}
}
