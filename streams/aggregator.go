package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
)

// This file turns users' typed functions into aggregators, which take pointers.

//go:noinline
func reducer[V any](reduce func(acc, value V) V) operator.Aggregator {
	return operator.Reducer(reduce, merging(reduce))
}

//go:noinline
func merging[A any](merge func(acc, other A) A) operator.Fold {
	return func(_ context.Context, _, other, acc any) error {
		total := acc.(*A)
		*total = merge(*total, *other.(*A))
		return nil
	}
}

//go:noinline
func tryReducer[K, V any](reduce func(ctx context.Context, key K, acc, value V) (V, error)) operator.Aggregator {
	a := operator.Reducer(reduce, tryMerging(reduce))
	a.MergeMayFail = true
	return a
}

//go:noinline
func tryMerging[K, A any](merge func(ctx context.Context, key K, acc, other A) (A, error)) operator.Fold {
	return func(ctx context.Context, key, other, acc any) error {
		total := acc.(*A)
		merged, err := merge(ctx, *key.(*K), *total, *other.(*A))
		if err == nil {
			*total = merged
		}
		return err
	}
}

//go:noinline
func starting[A any](initial func() A) func(acc any) {
	return func(acc any) { *acc.(*A) = initial() }
}

//go:noinline
func folder[K, V, A any](initial func() A, add func(K, V, A) A) operator.Aggregator {
	return operator.Folder(starting(initial), func(_ context.Context, key, value, acc any) error {
		total := acc.(*A)
		*total = add(*key.(*K), *value.(*V), *total)
		return nil
	}, initial, add)
}

//go:noinline
func tryFolder[K, V, A any](initial func() A, add func(context.Context, K, V, A) (A, error)) operator.Aggregator {
	return operator.Folder(starting(initial), func(ctx context.Context, key, value, acc any) error {
		total := acc.(*A)
		added, err := add(ctx, *key.(*K), *value.(*V), *total)
		if err == nil {
			*total = added
		}
		return err
	}, initial, add)
}

func infallibleMerging[K, A any](merge func(key K, acc, other A) A) operator.Fold {
	return tryMerging(func(_ context.Context, key K, acc, other A) (A, error) { return merge(key, acc, other), nil })
}
