// Package query reads an application's stores from outside its topology.
//
//	counts, err := query.From(app).KeyValue[string, int64]("word-counts")
//	count, found, err := counts.Get(ctx, "be")
//
// Queries are safe from any goroutine while the application runs, and see committed
// rows only. They pass over rows that have expired. Any instance answers for any key
// if each serves a handler of package web that names the store; without one, an
// instance answers for the partitions that it holds.
//
// While a partition is being moved or restored, or its owner cannot be reached, a
// query fails with an [UnavailableError]. It never leaves the partition out.
package query

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
)

// Stores is an application's stores. Its methods check a store's name, kind and
// types, and return a handle that lasts as long as the application.
type Stores storequery.Client

// From returns the stores of an application, which need not have started. In a test,
// testutil.Driver.Stores takes its place.
func From(app *streams.App) *Stores { return (*Stores)(storequery.NewClient((*runtime.App)(app))) }

// UnavailableError is the error of a query that may succeed when it is tried again:
//
//	Store     the store's name
//	Partition the partition that could not be read, or -1 for all
//	Reason    why, for people
type UnavailableError = storequery.UnavailableError

// IsRetryable reports whether err is or wraps an [UnavailableError].
func IsRetryable(err error) bool {
	_, ok := errors.AsType[*UnavailableError](err)
	return ok
}

// Page is part of a query's answer, from all partitions in one order.
type Page[K, V any] struct {
	// Entries may be fewer than the limit, or none, on any page.
	Entries []state.Entry[K, V]
	// Next is empty on the last page. Otherwise repeat the query with [After], on any instance.
	Next string
}

// Option is a setting of one query.
type Option struct{ apply func(*storequery.Query) }

// Limit sets the most entries in a page, from 1 to 1,000. The default is 100. A page
// also ends once it holds 1 MiB.
func Limit(entries int) Option { return Option{func(q *storequery.Query) { q.Limit = entries }} }

// After asks for the page that follows the one with this [Page.Next]. Empty text
// asks for the first. Each page shows the rows as they are when it is read.
func After(next string) Option { return Option{func(q *storequery.Query) { q.After = next }} }

// MaxStaleness lets a standby answer, if it had everything that was committed that
// long ago. This instance's own standby is preferred to the owner, and the owner to
// other standbys. For a global table it bounds how far this instance's copy may be behind.
func MaxStaleness(bound time.Duration) Option {
	return Option{func(q *storequery.Query) { q.Staleness = bound }}
}

// Everywhere looks for a key in every partition. Use it when an input's producer
// places keys in a way that the topology does not declare.
func Everywhere() Option { return Option{func(q *storequery.Query) { q.Everywhere = true }} }

// handle is what the typed stores share.
type handle struct {
	client *storequery.Client
	store  *storequery.Store
}

func (s *Stores) open(name, kind string, key, value reflect.Type) (handle, error) {
	client := (*storequery.Client)(s)
	store, err := client.Find(name)
	switch {
	case err != nil:
		return handle{}, err
	case store.Kind != kind:
		return handle{}, fmt.Errorf("store %q is a %s store, not a %s store: open it as one", name, store.Kind, kind)
	case store.Keys.Type() != key || store.Values.Type() != value:
		return handle{}, fmt.Errorf("store %q maps %v to %v, not %v to %v: open it with those types",
			name, store.Keys.Type(), store.Values.Type(), key, value)
	}
	return handle{client, store}, nil
}

func withOptions(q storequery.Query, options []Option) storequery.Query {
	for _, option := range options {
		if option.apply != nil {
			option.apply(&q)
		}
	}
	return q
}

func (h handle) run(ctx context.Context, q storequery.Query, options []Option) (storequery.Page, error) {
	return h.client.Run(ctx, h.store, withOptions(q, options))
}

// one runs a query that selects at most one row of a key.
func (h handle) one(ctx context.Context, q storequery.Query, options []Option) (entry storequery.Entry, found bool, err error) {
	page, err := h.run(ctx, q, append(options[:len(options):len(options)], Limit(2), After("")))
	switch {
	case err != nil || len(page.Entries) == 0:
		return entry, false, err
	case len(page.Entries) > 1:
		return entry, false, fmt.Errorf("several partitions of store %q hold that window of the key: read them all with Fetch",
			h.store.Name)
	}
	return page.Entries[0], true, nil
}

func ordered(order state.Order) storequery.Query {
	q := storequery.NewQuery()
	q.Reverse = order == state.Descending
	return q
}

// as gives a value its type back. A nil interface becomes the zero value.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

func utc(millis int64) time.Time { return time.UnixMilli(millis).UTC() }
