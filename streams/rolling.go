package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/order"
	"github.com/millrace/millrace/internal/engine/operator/rolling"
)

// RollingWindow says which of a key's records an [Ordered.Rolling] aggregate covers.
// It always ends with the record in hand.
type RollingWindow struct{ spec rolling.Spec }

// LastRecords is a count window: a key's last n records, or all of them while it has had fewer.
// They are kept however old they are, unless [RollingWindow.Within] says otherwise.
func LastRecords(n int) RollingWindow { return RollingWindow{rolling.Spec{Records: n, ByCount: true}} }

// LastSpan is a key's records that are at most span older than the one in hand.
func LastSpan(span time.Duration) RollingWindow { return RollingWindow{}.Within(span) }

// Within leaves out the records that are more than span older than the one in hand.
// A key that has been quiet for longer has no state.
func (w RollingWindow) Within(span time.Duration) RollingWindow {
	w.spec.Span = span
	w.spec.BySpan = true
	return w
}

// RollingStream is an ordered stream that is ready for rolling aggregates. Each gives
// one result for each record, with its key, time and headers, and never revises it.
// Tombstones are counted and dropped.
type RollingStream[K, V any] struct {
	sorted order.Sorted
	window RollingWindow
}

// Rolling prepares aggregates over each key's latest records. Their cost for a record does
// not depend on the size of the window.
func (o Ordered[K, V]) Rolling[_ onUse](window RollingWindow) RollingStream[K, V] {
	return RollingStream[K, V]{sorted: o.sorted, window: window}
}

// Count gives the number of records in each record's window, which it keeps in the named store.
func (r RollingStream[K, V]) Count[_ onUse](name string, options ...StepOption) Stream[K, int64] {
	r.sorted.Values = nil // Even if the values are int64s, their serde is not meant for counts.
	one := func(context.Context, K, V) (int64, error) { return 1, nil }
	return roll(r, r.sorted.Builder.Step("rolling-count", name, stepOptions(options)), one, func(a, b int64) int64 { return a + b })
}

// Reduce merges the values in each record's window, which it keeps in the named store.
// The rules for merge are those of [RollingStream.Aggregate].
func (r RollingStream[K, V]) Reduce[_ onUse](name string, merge func(earlier, later V) V, options ...StepOption) Stream[K, V] {
	itself := func(_ context.Context, _ K, value V) (V, error) { return value, nil }
	return roll(r, r.sorted.Builder.Step("rolling-reduce", name, stepOptions(options)).Uses(merge), itself, merge)
}

// Aggregate gives each record an accumulator with of, and merges those in each record's
// window. They are kept in the named store, and [ValueSerde] encodes them.
//
// Merge must be associative, as it is called on the totals of neighbouring runs of records.
// It need not be commutative or have an inverse, and it may change or return either argument.
func (r RollingStream[K, V]) Aggregate[A any](
	name string, of func(key K, value V) A, merge func(earlier, later A) A, options ...StepOption,
) Stream[K, A] {
	fallible := func(_ context.Context, key K, value V) (A, error) { return of(key, value), nil }
	return roll(r, r.sorted.Builder.Step("rolling-aggregate", name, stepOptions(options)).Uses(of, merge), fallible, merge)
}

// TryAggregate is the fallible form of [RollingStream.Aggregate]. [ErrTombstone] keeps
// a record out of all windows, and makes its result a tombstone.
func (r RollingStream[K, V]) TryAggregate[A any](
	name string, of func(ctx context.Context, key K, value V) (A, error), merge func(earlier, later A) A, options ...StepOption,
) Stream[K, A] {
	return roll(r, r.sorted.Builder.Step("rolling-aggregate", name, stepOptions(options)).Uses(of, merge), of, merge)
}

//go:noinline
func roll[K, V, A any](
	r RollingStream[K, V], step *operator.Step, of func(context.Context, K, V) (A, error), merge func(earlier, later A) A,
) Stream[K, A] {
	return Stream[K, A]{operator.TypedStream[K, A](rolling.Add(step, r.sorted, r.window.spec, rolling.Fold{
		Results: operator.RecordTypeOf[K, A](),
		Of: func(ctx context.Context, key, value, acc any) (err error) {
			*acc.(*A), err = of(ctx, *key.(*K), *value.(*V))
			return err
		},
		Merge: func(earlier, later any) { *earlier.(*A) = merge(*earlier.(*A), *later.(*A)) },
	}))}
}
