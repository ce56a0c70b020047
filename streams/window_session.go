package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
)

// SessionStream is a grouped stream that is ready to be aggregated in sessions. Its
// aggregates take the options of [WindowedStream]. A result is dated by its
// session's end. A session that grows gets a new key, so its updates include a
// tombstone for the old one; [FinalResults] have none.
type SessionStream[K, V any] struct {
	s    operator.Stream[K, V]
	spec window.Spec
}

// SessionedBy gathers each key's records into sessions.
func (g GroupedStream[K, V]) SessionedBy[_ onUse](sessions Sessions) SessionStream[K, V] {
	return SessionStream[K, V]{g.s, sessions.spec}
}

// Count keeps the number of records of each session in the named store. As in
// Java, it counts tombstones too.
func (s SessionStream[K, V]) Count(name string, options ...StepOption) WindowedTable[K, int64] {
	sum := func(_ context.Context, _ K, count int64, _ bool, other int64) (int64, error) {
		return count + other, nil
	}
	return aggregateWindows(s.s, s.spec, name, options, operator.Counter[K, V](), sum)
}

// Reduce is [GroupedStream.Reduce] for each session. The function also combines
// sessions that merge.
func (s SessionStream[K, V]) Reduce(name string, reduce func(acc, value V) V, options ...StepOption) WindowedTable[K, V] {
	merge := reducingMerger(func(_ context.Context, _ K, acc, other V) (V, error) { return reduce(acc, other), nil })
	return aggregateWindows(s.s, s.spec, name, options, reducer[K](reduce), merge)
}

// TryReduce is the fallible form of [SessionStream.Reduce], and also sees the key.
func (s SessionStream[K, V]) TryReduce(
	name string, reduce func(ctx context.Context, key K, acc, value V) (V, error), options ...StepOption,
) WindowedTable[K, V] {
	return aggregateWindows(s.s, s.spec, name, options, operator.Reducer(reduce, reduce), reducingMerger(reduce))
}

// Aggregate is [GroupedStream.Aggregate] for each session. For each record, the
// sessions within its reach are merged into what initial returns, oldest first, and
// then the record is added. The function merge may change acc or other in place
// and return it.
func (s SessionStream[K, V]) Aggregate[A any](
	name string, initial func() A, add func(key K, value V, acc A) A, merge func(key K, acc, other A) A, options ...StepOption,
) WindowedTable[K, A] {
	a := folder(initial, add)
	a.Functions = append(a.Functions, merge)
	return aggregateWindows(s.s, s.spec, name, options, a, foldingMerger(initial, infallibleMerge(merge)))
}

// TryAggregate is the fallible form of [SessionStream.Aggregate]. [ErrTombstone]
// from add deletes the session, and from merge discards what was merged so far.
func (s SessionStream[K, V]) TryAggregate[A any](
	name string, initial func() A, add func(ctx context.Context, key K, value V, acc A) (A, error),
	merge func(ctx context.Context, key K, acc, other A) (A, error), options ...StepOption,
) WindowedTable[K, A] {
	a := operator.Folder(add, initial, add)
	a.Functions = append(a.Functions, merge)
	return aggregateWindows(s.s, s.spec, name, options, a, foldingMerger(initial, merge))
}

func infallibleMerge[K, A any](merge func(K, A, A) A) func(context.Context, K, A, A) (A, error) {
	return func(_ context.Context, key K, acc, other A) (A, error) { return merge(key, acc, other), nil }
}

func reducingMerger[K, V any](reduce func(context.Context, K, V, V) (V, error)) window.Merger[K, V] {
	return func(ctx context.Context, key K, acc V, present bool, other V) (V, error) {
		if !present {
			return other, nil
		}
		return reduce(ctx, key, acc, other)
	}
}

func foldingMerger[K, A any](initial func() A, merge func(context.Context, K, A, A) (A, error)) window.Merger[K, A] {
	return func(ctx context.Context, key K, acc A, present bool, other A) (A, error) {
		if !present {
			acc = initial()
		}
		return merge(ctx, key, acc, other)
	}
}
