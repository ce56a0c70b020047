package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/table"
)

// Table is the latest value of each key, and the changes that lead to it. By
// default it forwards only each key's last change in a commit; see
// [EmitEveryUpdate]. The zero value cannot be used.
type Table[K, V any] struct{ t operator.Table[K, V] }

// ToStream returns the table's changes as records. A deleted row is a tombstone.
func (t Table[K, V]) ToStream() Stream[K, V] { return Stream[K, V]{operator.ToStream(t.t)} }

// Filter keeps the rows for which keep returns true. A row that stops passing is
// deleted. The result has no store, so keep also runs on old values and on each
// lookup, and must always give the same answer for the same row.
func (t Table[K, V]) Filter(keep func(K, V) bool) Table[K, V] {
	return Table[K, V]{table.Filter(unnamedStep(t.t.Builder, "table-filter", keep), t.t, func(_ context.Context, k K, v V) (bool, error) {
		return keep(k, v), nil
	})}
}

// TryFilter is the fallible form of [Table.Filter].
func (t Table[K, V]) TryFilter(keep func(context.Context, K, V) (bool, error)) Table[K, V] {
	return Table[K, V]{table.Filter(unnamedStep(t.t.Builder, "table-filter", keep), t.t, keep)}
}

// MapValues replaces each row's value. The result has no store, so f may also run
// on old values and on each lookup. If f is slow, or can give two answers for one
// value, follow it with [Table.Materialize].
func (t Table[K, V]) MapValues[V2 any](f func(V) V2) Table[K, V2] {
	step := unnamedStep(t.t.Builder, "table-map-values", f)
	return Table[K, V2]{table.MapValues(step, t.t, func(_ context.Context, _ K, v V) (V2, error) {
		return f(v), nil
	})}
}

// TryMapValues is the fallible form of [Table.MapValues], and also sees the key.
// [ErrTombstone] leaves the row out.
func (t Table[K, V]) TryMapValues[V2 any](f func(context.Context, K, V) (V2, error)) Table[K, V2] {
	return Table[K, V2]{table.MapValues(unnamedStep(t.t.Builder, "table-map-values", f), t.t, f)}
}

// Materialize keeps a copy of the table in the named store, where it can be
// queried and where later steps find its rows and old values. It takes the options
// of [Stream.ToTable]. Give the copy of a [Versioned] table that option too, or it
// keeps each key's last version to arrive.
func (t Table[K, V]) Materialize[_ onUse](name string, options ...StepOption) Table[K, V] {
	return Table[K, V]{table.Materialize(t.t.Builder.Step("table", name, stepOptions(options)), t.t)}
}

// Versioned makes [Builder.Table], [Stream.ToTable] or [Table.Materialize] keep
// each key's history for the given span of event time, so that a stream joins with
// the row that held at each record's time. The row with the newest timestamp is
// the current one, whatever the order of arrival. Records from before the history
// are counted and dropped; every other one is forwarded.
func Versioned(history time.Duration) StepOption { return StepOption(operator.Versioned.Is(history)) }
