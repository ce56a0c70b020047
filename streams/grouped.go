package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
)

// GroupedStream is a stream that is ready to be aggregated by key. If its keys
// have changed, each aggregate reads it through an internal topic,
// <application>-<name>-repartition. Records with a null key or value are counted
// and dropped.
type GroupedStream[K, V any] struct{ s operator.Stream[K, V] }

// GroupByKey groups the stream by its keys. It takes [KeySerde] and [ValueSerde].
func (s Stream[K, V]) GroupByKey[_ onUse](options ...StepOption) GroupedStream[K, V] {
	return GroupedStream[K, V]{operator.WithSerdes(s.s.Builder.Step("group", "", stepOptions(options)), s.s)}
}

// GroupBy groups the stream by a new key. It takes [KeySerde] and [ValueSerde].
func (s Stream[K, V]) GroupBy[K2 any](key func(K, V) K2, options ...StepOption) GroupedStream[K2, V] {
	return s.SelectKey(key).GroupByKey(options...)
}

// Count keeps the number of records of each key in the named store.
func (g GroupedStream[K, V]) Count(name string, options ...StepOption) Table[K, int64] {
	return Table[K, int64]{operator.Aggregate[K, int64](operator.Erase(g.s), name, stepOptions(options), operator.Counter(1))}
}

// Reduce combines each key's values in the named store. The first value is the
// first accumulator. The function may change acc in place and return it.
func (g GroupedStream[K, V]) Reduce(name string, reduce func(acc, value V) V, options ...StepOption) Table[K, V] {
	return Table[K, V]{operator.Aggregate[K, V](operator.Erase(g.s), name, stepOptions(options), reducer(reduce))}
}

// TryReduce is the fallible form of [GroupedStream.Reduce], and also sees the key.
func (g GroupedStream[K, V]) TryReduce(
	name string, reduce func(ctx context.Context, key K, acc, value V) (V, error), options ...StepOption,
) Table[K, V] {
	return Table[K, V]{operator.Aggregate[K, V](operator.Erase(g.s), name, stepOptions(options), tryReducer(reduce))}
}

// Aggregate folds each key's values into an accumulator, kept in the named store.
// A key's first accumulator comes from initial. The function add may change acc
// in place and return it, but must copy any part of value that it means to change.
func (g GroupedStream[K, V]) Aggregate[A any](
	name string, initial func() A, add func(key K, value V, acc A) A, options ...StepOption,
) Table[K, A] {
	return Table[K, A]{operator.Aggregate[K, A](operator.Erase(g.s), name, stepOptions(options), folder(initial, add))}
}

// TryAggregate is the fallible form of [GroupedStream.Aggregate]. [ErrTombstone]
// deletes the row, and the key's next record starts afresh.
func (g GroupedStream[K, V]) TryAggregate[A any](
	name string, initial func() A, add func(ctx context.Context, key K, value V, acc A) (A, error), options ...StepOption,
) Table[K, A] {
	return Table[K, A]{operator.Aggregate[K, A](operator.Erase(g.s), name, stepOptions(options), tryFolder(initial, add))}
}
