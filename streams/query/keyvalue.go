package query

import (
	"context"
	"reflect"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/state"
)

// KeyValue reads a table, a global table or a processor's key-value store. Its pages
// go in the order of the keys' encoded bytes, as those of [state.KeyValue] do.
type KeyValue[K, V any] struct{ h handle }

// KeyValue opens the key-value store of a name.
func (s *Stores) KeyValue[K, V any](name string) (*KeyValue[K, V], error) {
	h, err := s.open(name, storequery.KeyValue, reflect.TypeFor[K](), reflect.TypeFor[V]())
	if err != nil {
		return nil, err
	}
	return &KeyValue[K, V]{h}, nil
}

// Get returns the value of key, and whether there is one. It fails if several
// partitions of a processor's store hold the key.
func (s *KeyValue[K, V]) Get(ctx context.Context, key K, options ...Option) (V, bool, error) {
	q := storequery.NewQuery()
	q.Key = &storequery.Key{Value: key}
	entry, found, err := s.h.one(ctx, q, options)
	return as[V](entry.Value), found, err
}

// All returns a page of every entry.
func (s *KeyValue[K, V]) All(ctx context.Context, order state.Order, options ...Option) (Page[K, V], error) {
	return keyedPage[K, V](s.h.run(ctx, ordered(order), options))
}

// Range returns a page of the entries with keys between from and to, both included.
func (s *KeyValue[K, V]) Range(ctx context.Context, from, to K, order state.Order, options ...Option) (Page[K, V], error) {
	q := ordered(order)
	q.From = &storequery.Key{Value: from}
	q.To = &storequery.Key{Value: to}
	return keyedPage[K, V](s.h.run(ctx, q, options))
}

// Prefix returns a page of the entries whose encoded key starts with the encoded
// prefix. It suits string and byte keys.
func (s *KeyValue[K, V]) Prefix(ctx context.Context, prefix K, order state.Order, options ...Option) (Page[K, V], error) {
	q := ordered(order)
	q.Prefix = &storequery.Key{Value: prefix}
	return keyedPage[K, V](s.h.run(ctx, q, options))
}

func keyedPage[K, V any](page storequery.Page, err error) (Page[K, V], error) {
	typed := Page[K, V]{Next: page.Next}
	for _, e := range page.Entries {
		typed.Entries = append(typed.Entries, state.Entry[K, V]{Key: as[K](e.Key), Value: as[V](e.Value), Time: utc(e.Time)})
	}
	return typed, err
}

// Versioned reads a versioned table or a processor's versioned store.
type Versioned[K, V any] struct{ latest KeyValue[K, V] }

// Versioned opens the versioned store of a name.
func (s *Stores) Versioned[K, V any](name string) (*Versioned[K, V], error) {
	h, err := s.open(name, storequery.Versioned, reflect.TypeFor[K](), reflect.TypeFor[V]())
	if err != nil {
		return nil, err
	}
	return &Versioned[K, V]{KeyValue[K, V]{h}}, nil
}

// Get returns the latest version of key, and whether it has a value.
func (s *Versioned[K, V]) Get(ctx context.Context, key K, options ...Option) (state.Version[V], bool, error) {
	return s.get(ctx, key, storequery.Latest, options)
}

// GetAsOf returns the version of key that held at a time, and whether it had a
// value. For a time before the history it finds only the key's latest version.
func (s *Versioned[K, V]) GetAsOf(ctx context.Context, key K, at time.Time, options ...Option) (state.Version[V], bool, error) {
	return s.get(ctx, key, at.UnixMilli(), options)
}

func (s *Versioned[K, V]) get(ctx context.Context, key K, asOf int64, options []Option) (state.Version[V], bool, error) {
	q := storequery.NewQuery()
	q.Key = &storequery.Key{Value: key}
	q.Last = asOf
	entry, found, err := s.latest.h.one(ctx, q, options)
	if !found {
		return state.Version[V]{}, false, err
	}
	return state.Version[V]{Value: as[V](entry.Value), Time: utc(entry.Time)}, true, nil
}

// All is [KeyValue.All] for the keys' latest values.
func (s *Versioned[K, V]) All(ctx context.Context, order state.Order, options ...Option) (Page[K, V], error) {
	return s.latest.All(ctx, order, options...)
}

// Range is [KeyValue.Range] for the keys' latest values.
func (s *Versioned[K, V]) Range(ctx context.Context, from, to K, order state.Order, options ...Option) (Page[K, V], error) {
	return s.latest.Range(ctx, from, to, order, options...)
}

// Prefix is [KeyValue.Prefix] for the keys' latest values.
func (s *Versioned[K, V]) Prefix(ctx context.Context, prefix K, order state.Order, options ...Option) (Page[K, V], error) {
	return s.latest.Prefix(ctx, prefix, order, options...)
}
