package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
)

// WindowedStream is a grouped stream that is ready to be aggregated in windows.
// Its aggregates work as those of [GroupedStream] do, once for each key and window,
// and also take [FinalResults], [IdleTimeout] and [WindowRetention]. A result is
// dated by the latest record in its window.
type WindowedStream[K, V any] struct {
	s    operator.Stream[K, V]
	spec window.Spec
}

// WindowedBy cuts the stream into tumbling, hopping, sliding or calendar windows.
func (g GroupedStream[K, V]) WindowedBy[_ onUse](windows Windows) WindowedStream[K, V] {
	return WindowedStream[K, V]{g.s, windows.spec}
}

// Late returns this stream's records that came too late for any window of a table
// that aggregates it. They are counted as dropped, for the reason "late", whether
// or not they are read here.
func (g GroupedStream[K, V]) Late[A any](table WindowedTable[K, A]) Stream[K, V] {
	return Stream[K, V]{window.Late(g.s, table.t)}
}

//go:noinline
func aggregateWindows[K, A any](
	in operator.AnyStream, spec window.Spec, name string, options []StepOption, a operator.Aggregator,
) WindowedTable[K, A] {
	step := in.Builder.Step("windowed-"+a.Kind, name, stepOptions(options))
	return WindowedTable[K, A]{window.Aggregate[K, A](step, spec, []operator.Feed{{In: in, Aggregator: a}}, a)}
}

// Count keeps the number of records of each key and window in the named store. As
// in Java, tumbling and hopping windows count tombstones too.
func (w WindowedStream[K, V]) Count(name string, options ...StepOption) WindowedTable[K, int64] {
	return aggregateWindows[K, int64](operator.Erase(w.s), w.spec, name, options, operator.Counter(1))
}

// Reduce is [GroupedStream.Reduce] for each key and window.
func (w WindowedStream[K, V]) Reduce(name string, reduce func(acc, value V) V, options ...StepOption) WindowedTable[K, V] {
	return aggregateWindows[K, V](operator.Erase(w.s), w.spec, name, options, reducer(reduce))
}

// TryReduce is the fallible form of [WindowedStream.Reduce], and also sees the key.
func (w WindowedStream[K, V]) TryReduce(
	name string, reduce func(ctx context.Context, key K, acc, value V) (V, error), options ...StepOption,
) WindowedTable[K, V] {
	return aggregateWindows[K, V](operator.Erase(w.s), w.spec, name, options, tryReducer(reduce))
}

// Aggregate is [GroupedStream.Aggregate] for each key and window.
func (w WindowedStream[K, V]) Aggregate[A any](
	name string, initial func() A, add func(key K, value V, acc A) A, options ...StepOption,
) WindowedTable[K, A] {
	return aggregateWindows[K, A](operator.Erase(w.s), w.spec, name, options, folder(initial, add))
}

// TryAggregate is the fallible form of [WindowedStream.Aggregate]. [ErrTombstone]
// deletes the window's row, and its next record starts afresh.
func (w WindowedStream[K, V]) TryAggregate[A any](
	name string, initial func() A, add func(ctx context.Context, key K, value V, acc A) (A, error), options ...StepOption,
) WindowedTable[K, A] {
	return aggregateWindows[K, A](operator.Erase(w.s), w.spec, name, options, tryFolder(initial, add))
}
