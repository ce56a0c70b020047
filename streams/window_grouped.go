package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
)

// GroupedWindowedTable is a windowed table's rows in groups within each window, ready to be
// aggregated. Each aggregate reads them through <application>-<name>-repartition, and works as that
// of a [GroupedTable] does. Its result has the same windows and grace period, and expires with
// them unless it is given a [WindowRetention] of its own.
//
// If the table has [FinalResults], so has the aggregate, with the same [IdleTimeout]. No row is then
// ever taken out of a group, and subtract may be nil. Otherwise the aggregate can be given those options.
type GroupedWindowedTable[K, V any] struct{ g window.Grouped[K, V] }

// GroupBy gives each row a group within its window, and the value that it contributes. The
// function also runs on old values, so it must always give the same answer for the same row. It
// takes [KeySerde] and [ValueSerde], for what the function returns. The windows must be
// tumbling, hopping or calendar ones, of event time.
func (w WindowedTable[K, V]) GroupBy[K2, V2 any](group func(Windowed[K], V) (K2, V2), options ...StepOption) GroupedWindowedTable[K2, V2] {
	step := unnamedStep(w.t.Builder, "windowed-table-group", group, options...)
	return GroupedWindowedTable[K2, V2]{window.GroupBy(step, w.t, func(_ context.Context, k Windowed[K], v V) (K2, V2, error) {
		key, value := group(k, v)
		return key, value, nil
	})}
}

// TryGroupBy is the fallible form of [WindowedTable.GroupBy]. [ErrTombstone] puts the row in no group.
func (w WindowedTable[K, V]) TryGroupBy[K2, V2 any](
	group func(context.Context, Windowed[K], V) (K2, V2, error), options ...StepOption,
) GroupedWindowedTable[K2, V2] {
	return GroupedWindowedTable[K2, V2]{window.GroupBy(unnamedStep(w.t.Builder, "windowed-table-group", group, options...), w.t, group)}
}

func regroupWindows[A, K, V any](
	g window.Grouped[K, V], name string, options []StepOption, add, subtract operator.Aggregator,
) WindowedTable[K, A] {
	step := g.Builder.Step("windowed-table-"+add.Kind, name, stepOptions(options))
	return WindowedTable[K, A]{window.Regroup[A](step, g, add, subtract)}
}

// Count is [GroupedTable.Count] for each group and window.
func (g GroupedWindowedTable[K, V]) Count(name string, options ...StepOption) WindowedTable[K, int64] {
	return regroupWindows[int64](g.g, name, options, operator.Counter(1), operator.Counter(-1))
}

// Reduce is [GroupedTable.Reduce] for each group and window.
func (g GroupedWindowedTable[K, V]) Reduce(name string, add, subtract func(acc, value V) V, options ...StepOption) WindowedTable[K, V] {
	return regroupWindows[V](g.g, name, options, reducer(add), reducer(subtract))
}

// TryReduce is the fallible form of [GroupedWindowedTable.Reduce], and also sees the key.
func (g GroupedWindowedTable[K, V]) TryReduce(
	name string, add, subtract func(ctx context.Context, key K, acc, value V) (V, error), options ...StepOption,
) WindowedTable[K, V] {
	return regroupWindows[V](g.g, name, options, tryReducer(add), tryReducer(subtract))
}

// Aggregate is [GroupedTable.Aggregate] for each group and window.
func (g GroupedWindowedTable[K, V]) Aggregate[A any](
	name string, initial func() A, add, subtract func(key K, value V, acc A) A, options ...StepOption,
) WindowedTable[K, A] {
	return regroupWindows[A](g.g, name, options, folder(initial, add), folder(initial, subtract))
}

// TryAggregate is the fallible form of [GroupedWindowedTable.Aggregate]. [ErrTombstone]
// deletes the group's row in that window.
func (g GroupedWindowedTable[K, V]) TryAggregate[A any](
	name string, initial func() A, add, subtract func(ctx context.Context, key K, value V, acc A) (A, error), options ...StepOption,
) WindowedTable[K, A] {
	return regroupWindows[A](g.g, name, options, tryFolder(initial, add), tryFolder(initial, subtract))
}
