package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator/join"
)

// These fit each form of a user's joiner to the one shape that joins call.

func innerJoiner[K, L, R, O any](f func(L, R) O) join.Joiner[K, L, R, O] {
	return join.Joiner[K, L, R, O]{Kind: join.Inner, User: f,
		Join: func(_ context.Context, _ K, l join.Side[L], r join.Side[R]) (O, error) {
			return f(l.Value, r.Value), nil
		}}
}

func tryInnerJoiner[K, L, R, O any](f func(context.Context, K, L, R) (O, error)) join.Joiner[K, L, R, O] {
	return join.Joiner[K, L, R, O]{Kind: join.Inner, User: f,
		Join: func(ctx context.Context, key K, l join.Side[L], r join.Side[R]) (O, error) {
			return f(ctx, key, l.Value, r.Value)
		}}
}

func leftJoiner[K, L, R, O any](f func(L, Optional[R]) O) join.Joiner[K, L, R, O] {
	return join.Joiner[K, L, R, O]{Kind: join.Left, User: f, Join: func(_ context.Context, _ K, l join.Side[L], r join.Side[R]) (O, error) {
		return f(l.Value, Optional[R](r)), nil
	}}
}

func tryLeftJoiner[K, L, R, O any](f func(context.Context, K, L, Optional[R]) (O, error)) join.Joiner[K, L, R, O] {
	return join.Joiner[K, L, R, O]{Kind: join.Left, User: f,
		Join: func(ctx context.Context, key K, l join.Side[L], r join.Side[R]) (O, error) {
			return f(ctx, key, l.Value, Optional[R](r))
		}}
}

func outerJoiner[K, L, R, O any](f func(Optional[L], Optional[R]) O) join.Joiner[K, L, R, O] {
	return join.Joiner[K, L, R, O]{Kind: join.Outer, User: f,
		Join: func(_ context.Context, _ K, l join.Side[L], r join.Side[R]) (O, error) {
			return f(Optional[L](l), Optional[R](r)), nil
		}}
}

func tryOuterJoiner[K, L, R, O any](f func(context.Context, K, Optional[L], Optional[R]) (O, error)) join.Joiner[K, L, R, O] {
	return join.Joiner[K, L, R, O]{Kind: join.Outer, User: f,
		Join: func(ctx context.Context, key K, l join.Side[L], r join.Side[R]) (O, error) {
			return f(ctx, key, Optional[L](l), Optional[R](r))
		}}
}
