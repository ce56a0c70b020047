package query

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
)

// Row is what a wait has found for its key.
type Row[V any] struct {
	// Value is the zero value unless Found is set.
	Value V
	Found bool
	// Revision names the row's value and timestamp, or its absence. It is never empty, is safe in a URL,
	// and means the same on every instance. Revisions have no order.
	Revision string
}

// Wait returns the row of key as soon as its revision is not seen. Give it the [Row.Revision] that the last call returned, or
// empty text to read the row at once. A row that is written or deleted between two calls ends the second at once.
//
// It waits through rebalances, restores and an owner's crash. Once the timeout has passed, it returns the row with its revision
// unchanged, or an [UnavailableError] if the row cannot be read then. A read that is under way is finished first. Only the end of
// ctx cuts that short.
//
// It gives the latest row, and no history: several changes may come as one, and a row that has come and gone is no change.
// To see each of them, read a topic. It refuses [MaxStaleness].
func (s *KeyValue[K, V]) Wait(ctx context.Context, key K, seen string, timeout time.Duration, options ...Option) (Row[V], error) {
	page, err := s.h.wait(ctx, key, seen, timeout, options)
	if len(page.Entries) == 0 {
		return Row[V]{Revision: page.Revision}, err
	}
	return Row[V]{Value: as[V](page.Entries[0].Value), Found: true, Revision: page.Revision}, err
}

// Wait is [KeyValue.Wait] for the key's latest version.
func (s *Versioned[K, V]) Wait(ctx context.Context, key K, seen string, timeout time.Duration, options ...Option) (Row[V], error) {
	return s.latest.Wait(ctx, key, seen, timeout, options...)
}

func (h handle) wait(ctx context.Context, key any, seen string, timeout time.Duration, options []Option) (storequery.Page, error) {
	q := storequery.NewQuery()
	q.Key = &storequery.Key{Value: key}
	return h.client.Wait(ctx, h.store, withOptions(q, options), seen, timeout)
}
