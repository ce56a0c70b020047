package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/engine/operator/join"
)

// JoinWindow says how close in time two streams' records must be to join. Its
// lengths are whole milliseconds, and [Builder.Build] checks them.
//
// A record's window closes when the join's event time, which both streams move,
// passes the window's end and the grace period.
type JoinWindow struct{ w join.Window }

// JoinWithin joins records that are at most distance apart, in either order.
func JoinWithin(distance time.Duration) JoinWindow { return JoinBetween(distance, distance) }

// JoinBetween joins a record with those of the other stream that are dated from
// before earlier to after later. Both ends are included, and neither length is negative.
func JoinBetween(before, after time.Duration) JoinWindow {
	return JoinWindow{join.Window{Before: before, After: after, Made: true}}
}

// WithGrace returns a window that keeps records for partners that are up to grace
// out of order. The default is zero.
func (w JoinWindow) WithGrace(grace time.Duration) JoinWindow {
	w.w.Grace = grace
	return w
}

// Join emits a result for each pair of records, one from each stream, that have
// the same key and are within the window. It is dated by the later of the two.
// Records with a null key or value are counted and dropped; see also [Stream.Late].
//
// A side whose keys have changed goes through <application>-<name>-left-repartition
// or -right-repartition, with the other's key serde and partitioner. A [ValueSerde]
// serves each side whose type it fits, so pass two for two types.
func (s Stream[K, V]) Join[R, O any](
	name string, other Stream[K, R], window JoinWindow, joiner func(V, R) O, options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.Streams(s.s, other.s, name, window.w, stepOptions(options), innerJoiner[K](joiner))}
}

// TryJoin is the fallible form of [Stream.Join], and also sees the key.
func (s Stream[K, V]) TryJoin[R, O any](
	name string, other Stream[K, R], window JoinWindow, joiner func(context.Context, K, V, R) (O, error), options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.Streams(s.s, other.s, name, window.w, stepOptions(options), tryInnerJoiner(joiner))}
}

// LeftJoin is like [Stream.Join], but also emits each record of this stream that
// finds no partner, with its own timestamp, when its window closes. Only later
// records close a window, unless there is an [IdleTimeout]. A record with a null
// key, or that arrives after its window's end and grace period, does not wait.
func (s Stream[K, V]) LeftJoin[R, O any](
	name string, other Stream[K, R], window JoinWindow, joiner func(V, Optional[R]) O, options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.Streams(s.s, other.s, name, window.w, stepOptions(options), leftJoiner[K](joiner))}
}

// TryLeftJoin is the fallible form of [Stream.LeftJoin], and also sees the key.
func (s Stream[K, V]) TryLeftJoin[R, O any](
	name string, other Stream[K, R], window JoinWindow, joiner func(context.Context, K, V, Optional[R]) (O, error), options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.Streams(s.s, other.s, name, window.w, stepOptions(options), tryLeftJoiner(joiner))}
}

// OuterJoin is like [Stream.LeftJoin], for the unmatched records of both streams.
func (s Stream[K, V]) OuterJoin[R, O any](
	name string, other Stream[K, R], window JoinWindow, joiner func(Optional[V], Optional[R]) O, options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.Streams(s.s, other.s, name, window.w, stepOptions(options), outerJoiner[K](joiner))}
}

// TryOuterJoin is the fallible form of [Stream.OuterJoin], and also sees the key.
func (s Stream[K, V]) TryOuterJoin[R, O any](
	name string, other Stream[K, R], window JoinWindow, joiner func(context.Context, K, Optional[V], Optional[R]) (O, error),
	options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.Streams(s.s, other.s, name, window.w, stepOptions(options), tryOuterJoiner(joiner))}
}

// Late returns this stream's records that are in no result of a join with another
// stream, because they found no partner and were too old to be kept for one. Pass
// what the join returned. They are counted as dropped, for the reason "late",
// whether or not they are read here. An outer side has none: it emits them unmatched.
func (s Stream[K, V]) Late[O any](joined Stream[K, O]) Stream[K, V] {
	return Stream[K, V]{join.Late(s.s, joined.s)}
}
