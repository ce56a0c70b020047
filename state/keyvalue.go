// Package state holds the typed stores that processors and tests see.
//
// A store belongs to one task, so it holds the keys of one partition. Use it
// only inside the call that was given it. Reads see the task's own uncommitted
// writes, and writes are committed or dropped together with the task's output.
// Values are copied on the way in and out: changing one never changes the store.
package state

import (
	"fmt"
	"iter"
	"time"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// KeyValue maps each key to one value.
//
// Iterators go in the order of the keys' encoded bytes, which is not always the
// type's own order: negative integers come after positive ones. They yield the
// entries as they were when the loop began, so the loop may write to the store.
// An error is the last thing that an iterator yields.
type KeyValue[K, V any] typedstore.KV[K, V]

// Entry is a key with its value.
type Entry[K, V any] struct {
	Key   K
	Value V
	// Time is the timestamp of the record that wrote the value.
	Time time.Time
}

// Order is the direction of an iterator.
type Order int

// The two directions.
const (
	Ascending Order = iota
	Descending
)

func (s *KeyValue[K, V]) kv() *typedstore.KV[K, V] { return (*typedstore.KV[K, V])(s) }

// Get returns the value of key, and whether there is one.
func (s *KeyValue[K, V]) Get(key K) (V, bool, error) {
	row, found, err := s.kv().Get(key)
	return row.Value, found, err
}

// GetEntry is [KeyValue.Get] with the timestamp of the record that wrote the value.
func (s *KeyValue[K, V]) GetEntry(key K) (Entry[K, V], bool, error) {
	row, found, err := s.kv().Get(key)
	if !found {
		return Entry[K, V]{}, false, err
	}
	return Entry[K, V]{Key: key, Value: row.Value, Time: time.UnixMilli(row.Time).UTC()}, true, err
}

// Put sets the value of key.
func (s *KeyValue[K, V]) Put(key K, value V) error {
	return s.kv().Put(key, value, s.kv().Scope().Time, nil)
}

// Delete removes key, if it is there.
func (s *KeyValue[K, V]) Delete(key K) error { return s.kv().Delete(key, s.kv().Scope().Time, nil) }

// All yields every entry.
func (s *KeyValue[K, V]) All(order Order) iter.Seq2[Entry[K, V], error] {
	return s.scan(bytestore.Span{}, order, nil)
}

// Range yields the entries with keys between from and to, both included.
func (s *KeyValue[K, V]) Range(from, to K, order Order) iter.Seq2[Entry[K, V], error] {
	lowest, err := s.kv().EncodeKey(from)
	if err != nil {
		return s.scan(bytestore.Span{}, order, err)
	}
	highest, err := s.kv().EncodeKey(to)
	return s.scan(bytestore.Span{From: lowest, To: append(highest, 0)}, order, err)
}

// Prefix yields the entries whose encoded key starts with the encoded prefix.
// It suits string and byte keys.
func (s *KeyValue[K, V]) Prefix(prefix K, order Order) iter.Seq2[Entry[K, V], error] {
	encoded, err := s.kv().EncodeKey(prefix)
	return s.scan(bytestore.PrefixSpan(encoded), order, err)
}

//go:noinline
func (s *KeyValue[K, V]) scan(span bytestore.Span, order Order, boundErr error) iter.Seq2[Entry[K, V], error] {
	span.Reverse = order == Descending
	return func(yield func(Entry[K, V], error) bool) {
		if boundErr != nil {
			yield(Entry[K, V]{}, fmt.Errorf("bound of an iterator: %w", boundErr))
			return
		}
		for r, err := range s.kv().Scan(span) {
			if !yield(Entry[K, V]{Key: r.Key, Value: r.Value, Time: time.UnixMilli(r.Time).UTC()}, err) {
				return
			}
		}
	}
}
