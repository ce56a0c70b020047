// Package copartition tells a key's serde which topics must agree on the bytes
// of equal keys, because one step keeps state for the keys of them all.
//
// The set travels in the context, so it passes through serdes that wrap others.
//
// The topology and the engine make the sets, and the registry serdes read them.
package copartition

import (
	"context"
	"slices"
	"strings"
)

// Topic is an input or repartition topic.
type Topic struct {
	Name     string
	Internal bool
}

// Set is the topics whose equal keys must share a partition number.
type Set struct {
	// Name is the same for sets of the same topics.
	Name   string
	Topics []Topic
}

type contextKey struct{}

// With returns a context that carries the set of topics, if there are any.
func With(ctx context.Context, topics []Topic) context.Context {
	if len(topics) == 0 {
		return ctx
	}
	topics = slices.Compact(slices.SortedFunc(slices.Values(topics), func(a, b Topic) int { return strings.Compare(a.Name, b.Name) }))
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	return context.WithValue(ctx, contextKey{}, &Set{Name: strings.Join(names, ","), Topics: topics})
}

// Without returns a context that carries no set, for a key that is inside a record's value and so places nothing.
func Without(ctx context.Context) context.Context {
	if From(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, contextKey{}, (*Set)(nil))
}

// From returns the context's set, or nil if no step depends on the keys' partitions.
func From(ctx context.Context) *Set {
	set, _ := ctx.Value(contextKey{}).(*Set)
	return set
}
