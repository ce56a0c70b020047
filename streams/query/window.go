package query

import (
	"context"
	"reflect"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/state"
)

// Window reads tumbling, hopping or sliding windows, or a processor's window store.
// It shows open windows too, even of a step that emits only final results. Its pages
// go in order of start, and then of the keys' encoded bytes.
type Window[K, V any] struct{ h handle }

// Window opens the window store of a name. K is the type of the key inside a window.
func (s *Stores) Window[K, V any](name string) (*Window[K, V], error) {
	h, err := s.open(name, storequery.Window, reflect.TypeFor[K](), reflect.TypeFor[V]())
	if err != nil {
		return nil, err
	}
	return &Window[K, V]{h}, nil
}

// Get returns the value of key in the window that begins at start, and whether
// there is one.
func (s *Window[K, V]) Get(ctx context.Context, key K, start time.Time, options ...Option) (V, bool, error) {
	entry, found, err := s.h.one(ctx, period(&storequery.Key{Value: key}, start, start, state.Ascending), options)
	return as[V](entry.Value), found, err
}

// Fetch returns a page of the windows of key that start from first to last, both included.
func (s *Window[K, V]) Fetch(
	ctx context.Context, key K, first, last time.Time, order state.Order, options ...Option,
) (Page[state.Windowed[K], V], error) {
	return windowedPage[K, V](s.h.run(ctx, period(&storequery.Key{Value: key}, first, last, order), options))
}

// FetchAll is [Window.Fetch] for every key.
func (s *Window[K, V]) FetchAll(
	ctx context.Context, first, last time.Time, order state.Order, options ...Option,
) (Page[state.Windowed[K], V], error) {
	return windowedPage[K, V](s.h.run(ctx, period(nil, first, last, order), options))
}

// Session reads session windows, or a processor's session store. Its pages go in
// order of end, then of start, then of the keys' encoded bytes.
type Session[K, V any] struct{ h handle }

// Session opens the session store of a name. K is the type of the key inside a session.
func (s *Stores) Session[K, V any](name string) (*Session[K, V], error) {
	h, err := s.open(name, storequery.Session, reflect.TypeFor[K](), reflect.TypeFor[V]())
	if err != nil {
		return nil, err
	}
	return &Session[K, V]{h}, nil
}

// Fetch returns a page of the sessions of key that overlap the time from first to
// last, both included.
func (s *Session[K, V]) Fetch(
	ctx context.Context, key K, first, last time.Time, order state.Order, options ...Option,
) (Page[state.Windowed[K], V], error) {
	return windowedPage[K, V](s.h.run(ctx, period(&storequery.Key{Value: key}, first, last, order), options))
}

// FetchAll is [Session.Fetch] for every key.
func (s *Session[K, V]) FetchAll(
	ctx context.Context, first, last time.Time, order state.Order, options ...Option,
) (Page[state.Windowed[K], V], error) {
	return windowedPage[K, V](s.h.run(ctx, period(nil, first, last, order), options))
}

func period(key *storequery.Key, first, last time.Time, order state.Order) storequery.Query {
	q := ordered(order)
	q.Key, q.First, q.Last = key, first.UnixMilli(), last.UnixMilli()
	return q
}

func windowedPage[K, V any](page storequery.Page, err error) (Page[state.Windowed[K], V], error) {
	typed := Page[state.Windowed[K], V]{Next: page.Next}
	for _, e := range page.Entries {
		key := state.Windowed[K]{Key: as[K](e.Key), Start: utc(e.Start), End: utc(e.End)}
		typed.Entries = append(typed.Entries, state.Entry[state.Windowed[K], V]{Key: key, Value: as[V](e.Value), Time: utc(e.Time)})
	}
	return typed, err
}
