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
	return aggregateWindows[K, int64](operator.Erase(s.s), s.spec, name, options, operator.Counter(1))
}

// Reduce is [GroupedStream.Reduce] for each session. The function also combines
// sessions that merge.
func (s SessionStream[K, V]) Reduce(name string, reduce func(acc, value V) V, options ...StepOption) WindowedTable[K, V] {
	return aggregateWindows[K, V](operator.Erase(s.s), s.spec, name, options, reducer(reduce))
}

// TryReduce is the fallible form of [SessionStream.Reduce], and also sees the key.
func (s SessionStream[K, V]) TryReduce(
	name string, reduce func(ctx context.Context, key K, acc, value V) (V, error), options ...StepOption,
) WindowedTable[K, V] {
	return aggregateWindows[K, V](operator.Erase(s.s), s.spec, name, options, tryReducer(reduce))
}

// Aggregate is [GroupedStream.Aggregate] for each session. For each record, the
// sessions within its reach are merged into what initial returns, oldest first, and
// then the record is added. The function merge may change acc or other in place
// and return it. If it gathers a list, have it return other when acc is empty: a
// copy for each record would make a long session slow.
func (s SessionStream[K, V]) Aggregate[A any](
	name string, initial func() A, add func(key K, value V, acc A) A, merge func(key K, acc, other A) A, options ...StepOption,
) WindowedTable[K, A] {
	a := folder(initial, add)
	a.Functions = append(a.Functions, merge)
	a.Merge = infallibleMerging(merge)
	return aggregateWindows[K, A](operator.Erase(s.s), s.spec, name, options, a)
}

// TryAggregate is the fallible form of [SessionStream.Aggregate]. [ErrTombstone]
// from add deletes the session, and from merge discards what was merged so far.
func (s SessionStream[K, V]) TryAggregate[A any](
	name string, initial func() A, add func(ctx context.Context, key K, value V, acc A) (A, error),
	merge func(ctx context.Context, key K, acc, other A) (A, error), options ...StepOption,
) WindowedTable[K, A] {
	a := tryFolder(initial, add)
	a.Functions = append(a.Functions, merge)
	a.Merge = tryMerging(merge)
	return aggregateWindows[K, A](operator.Erase(s.s), s.spec, name, options, a)
}
