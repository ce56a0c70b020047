// Package nulls lets a serde tell a source that some bytes stand for a null, as the
// JSON text null and a Debezium delete do.
//
// The permission travels in the context, so it passes through serdes that wrap others.
package nulls

import (
	"context"
	"errors"
)

// ErrTombstone is how a serde, or a user's function, returns a null.
var ErrTombstone = errors.New("tombstone")

type contextKey struct{}

// Allow returns a context for a caller that turns [ErrTombstone] into a null.
func Allow(ctx context.Context) context.Context { return context.WithValue(ctx, contextKey{}, true) }

// Allowed reports whether the caller does. A store, for one, has no null rows.
func Allowed(ctx context.Context) bool { return ctx.Value(contextKey{}) != nil }
