package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/table"
)

// GroupedTable is a table's rows in groups, ready to be aggregated. When a row
// changes, its old value is subtracted from its old group and its new value is
// added to its new one. Each aggregate reads the changes through an internal
// topic, <application>-<name>-repartition.
type GroupedTable[K, V any] struct{ g table.Grouped[K, V] }

// GroupBy gives each row a group, and the value that it contributes. The function
// also runs on old values, so it must always give the same answer for the same
// row. It takes [KeySerde] and [ValueSerde], for what the function returns.
func (t Table[K, V]) GroupBy[K2, V2 any](group func(K, V) (K2, V2), options ...StepOption) GroupedTable[K2, V2] {
	step := unnamedStep(t.t.Builder, "table-group", group, options...)
	return GroupedTable[K2, V2]{table.GroupBy(step, t.t, func(_ context.Context, k K, v V) (K2, V2, error) {
		key, value := group(k, v)
		return key, value, nil
	})}
}

// TryGroupBy is the fallible form of [Table.GroupBy]. [ErrTombstone] puts the row in no group.
func (t Table[K, V]) TryGroupBy[K2, V2 any](group func(context.Context, K, V) (K2, V2, error), options ...StepOption) GroupedTable[K2, V2] {
	return GroupedTable[K2, V2]{table.GroupBy(unnamedStep(t.t.Builder, "table-group", group, options...), t.t, group)}
}

// Count keeps the number of rows of each group in the named store. A group that
// loses its last row stays, with a count of zero.
func (g GroupedTable[K, V]) Count(name string, options ...StepOption) Table[K, int64] {
	return Table[K, int64]{table.Aggregate[int64](g.g, name, stepOptions(options), operator.Counter(1), operator.Counter(-1))}
}

// Reduce combines each group's values in the named store. The first value is the
// first accumulator. Both functions may change acc in place and return it.
func (g GroupedTable[K, V]) Reduce(name string, add, subtract func(acc, value V) V, options ...StepOption) Table[K, V] {
	return Table[K, V]{table.Aggregate[V](g.g, name, stepOptions(options), reducer(add), reducer(subtract))}
}

// TryReduce is the fallible form of [GroupedTable.Reduce], and also sees the key.
func (g GroupedTable[K, V]) TryReduce(
	name string, add, subtract func(ctx context.Context, key K, acc, value V) (V, error), options ...StepOption,
) Table[K, V] {
	return Table[K, V]{table.Aggregate[V](g.g, name, stepOptions(options), tryReducer(add), tryReducer(subtract))}
}

// Aggregate folds each group's values into an accumulator, kept in the named
// store. The rules of [GroupedStream.Aggregate] hold for both functions.
func (g GroupedTable[K, V]) Aggregate[A any](
	name string, initial func() A, add, subtract func(key K, value V, acc A) A, options ...StepOption,
) Table[K, A] {
	return Table[K, A]{table.Aggregate[A](g.g, name, stepOptions(options), folder(initial, add), folder(initial, subtract))}
}

// TryAggregate is the fallible form of [GroupedTable.Aggregate]. [ErrTombstone]
// deletes the group, and the next value added to it starts afresh.
func (g GroupedTable[K, V]) TryAggregate[A any](
	name string, initial func() A, add, subtract func(ctx context.Context, key K, value V, acc A) (A, error), options ...StepOption,
) Table[K, A] {
	return Table[K, A]{table.Aggregate[A](g.g, name, stepOptions(options), tryFolder(initial, add), tryFolder(initial, subtract))}
}
