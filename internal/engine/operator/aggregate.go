package operator

import (
	"context"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

// Aggregator is a count, a reduce or an aggregate, for any kind of store.
type Aggregator[K, V, A any] struct {
	Kind string
	// Fold adds a value to an accumulator, which it may change in place. Without
	// one, present is false. Own copies a value for the store to keep.
	Fold func(ctx context.Context, key K, value V, acc A, present bool, own func(A) (A, error)) (A, error)
	// Merge adds one accumulator to another. It is nil if only the user could say how.
	Merge func(ctx context.Context, key K, acc, other A) (A, error)
	// Initial is nil unless the user chooses the first accumulator.
	Initial func() A
	// IgnoresValues spares the values a serde on their way through a repartition.
	IgnoresValues bool
	// Functions are the user's, for the check that none is nil.
	Functions []any
}

// Counter counts records.
func Counter[K, V any]() Aggregator[K, V, int64] {
	return Aggregator[K, V, int64]{Kind: "count", IgnoresValues: true,
		Merge: func(_ context.Context, _ K, count, other int64) (int64, error) { return count + other, nil },
		Fold: func(_ context.Context, _ K, _ V, count int64, _ bool, _ func(int64) (int64, error)) (int64, error) {
			return count + 1, nil
		}}
}

// Reducer combines values. User is the function that reduce wraps.
func Reducer[K, V any](user any, reduce func(ctx context.Context, key K, acc, value V) (V, error)) Aggregator[K, V, V] {
	return Aggregator[K, V, V]{Kind: "reduce", Functions: []any{user}, Merge: reduce,
		Fold: func(ctx context.Context, key K, value, acc V, present bool, own func(V) (V, error)) (V, error) {
			// Always a copy: a reducer may return the new value, which other steps share.
			value, err := own(value)
			if err != nil || !present {
				return value, err
			}
			return reduce(ctx, key, acc, value)
		}}
}

// Folder adds values to what initial returns. User is the function that add wraps.
func Folder[K, V, A any](user any, initial func() A, add func(ctx context.Context, key K, value V, acc A) (A, error)) Aggregator[K, V, A] {
	return Aggregator[K, V, A]{Kind: "aggregate", Initial: initial, Functions: []any{initial, user},
		Fold: func(ctx context.Context, key K, value V, acc A, present bool, _ func(A) (A, error)) (A, error) {
			if !present {
				acc = initial()
			}
			return add(ctx, key, value, acc)
		}}
}

// Apply folds a record into its key's row. The row's time never goes back.
func (a *Aggregator[K, V, A]) Apply(s *task.Step, rows *typedstore.KV[K, A], own func(A) (A, error), r *record.Record[K, V]) error {
	row, err := rows.Edit(r.Key)
	if err != nil {
		return err
	}
	time := r.Time
	if row.Present {
		time = max(time, row.Time)
	}
	acc, err := a.Fold(s.Context(), r.Key, r.Value, row.Value, row.Present, own)
	return Settle(rows, row, acc, err, time, r.Headers)
}

// Receive makes the aggregator the handler of one of a step's inputs.
func (a Aggregator[K, V, A]) Receive(s *task.Step, input int, rows *typedstore.KV[K, A]) {
	own := rows.CopyValue
	task.Receive(s, input, func(r record.Record[K, V]) error {
		s.MarkActive()
		switch {
		case r.NullKey:
			return Drop(s, NullKey)
		case r.NullValue:
			return Drop(s, NullValue)
		default:
			return a.Apply(s, rows, own, &r)
		}
	})
}

// Aggregate keeps one accumulator for each key.
func Aggregate[K, V, A any](in Stream[K, V], name string, options []Option, a Aggregator[K, V, A]) Table[K, A] {
	step := in.Builder.Step(a.Kind, name, options).Uses(a.Functions...)
	var inherited serde.Serde[A]
	if a.IgnoresValues {
		in.Values = blank[V]{}
	} else {
		inherited = sameType[A](in.Values)
	}
	in, values := WithKeySerde(step, in), SerdeOption(step, ValueSerde, inherited)
	if merge := a.merger(step); merge != nil && in.Keys.RepartitionRequired {
		return combined(step, in, a, values, merge)
	}
	in = ByKey(step, in, name)
	m := Materialize(step, in.Keys, values)
	step.Add(func(s *task.Step) error {
		a.Receive(s, 0, m.Own(s))
		return nil
	}, Expiring(step, m, in))
	return m.Table()
}
