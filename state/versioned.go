package state

import (
	"iter"
	"math"
	"time"

	"github.com/millrace/millrace/internal/storage/typedstore"
)

// Versioned maps each key to its values over time.
//
// Its history reaches back for its retention from the newest timestamp written to
// any key. Each key's latest value stays however old it is. Iterators behave as
// those of [KeyValue] do.
type Versioned[K, V any] typedstore.Versioned[K, V]

// Version is a key's value from one time until its next version.
type Version[V any] struct {
	// Value is the zero value if Deleted is set.
	Value V
	// Time is when the version began to hold.
	Time time.Time
	// Deleted says that the key had no value. Only [Versioned.History] yields such versions.
	Deleted bool
}

// ErrTooOld is returned by a write to a [Versioned] store that is dated before the
// store's history. The store is unchanged.
var ErrTooOld = typedstore.ErrTooOld

func (s *Versioned[K, V]) versions() *typedstore.Versioned[K, V] {
	return (*typedstore.Versioned[K, V])(s)
}

// Get returns the latest version of key, and whether it has a value.
func (s *Versioned[K, V]) Get(key K) (Version[V], bool, error) { return s.get(key, math.MaxInt64) }

// GetAsOf returns the version of key that held at a time, and whether it had a
// value. For a time before the history it finds only the key's latest version.
func (s *Versioned[K, V]) GetAsOf(key K, at time.Time) (Version[V], bool, error) {
	return s.get(key, at.UnixMilli())
}

func (s *Versioned[K, V]) get(key K, asOf int64) (Version[V], bool, error) {
	row, found, err := s.versions().Get(key, asOf)
	if !found {
		return Version[V]{}, false, err
	}
	return Version[V]{Value: row.Value, Time: time.UnixMilli(row.Time).UTC()}, true, nil
}

// Put sets the value of key from a time until its next version. It replaces a
// version of the same millisecond.
func (s *Versioned[K, V]) Put(key K, value V, at time.Time) error {
	_, err := s.versions().Put(key, typedstore.Version[V]{Stamped: typedstore.Stamped[V]{Value: value, Time: at.UnixMilli()}})
	return err
}

// Delete leaves key with no value from a time until its next version.
func (s *Versioned[K, V]) Delete(key K, at time.Time) error {
	_, err := s.versions().Put(key, typedstore.Version[V]{Stamped: typedstore.Stamped[V]{Time: at.UnixMilli()}, Deleted: true})
	return err
}

// History yields, in order of time, the versions of key that held at any moment
// from first to last, both included. It starts no earlier than the store's history.
//
//go:noinline
func (s *Versioned[K, V]) History(key K, first, last time.Time, order Order) iter.Seq2[Version[V], error] {
	return func(yield func(Version[V], error) bool) {
		for v, err := range s.versions().History(key, first.UnixMilli(), last.UnixMilli(), order == Descending) {
			if !yield(Version[V]{Value: v.Value, Time: time.UnixMilli(v.Time).UTC(), Deleted: v.Deleted}, err) {
				return
			}
		}
	}
}

// All yields every key's latest value.
//
//go:noinline
func (s *Versioned[K, V]) All(order Order) iter.Seq2[Entry[K, V], error] {
	return func(yield func(Entry[K, V], error) bool) {
		for r, err := range s.versions().All(order == Descending) {
			if !yield(Entry[K, V]{Key: r.Key, Value: r.Value, Time: time.UnixMilli(r.Time).UTC()}, err) {
				return
			}
		}
	}
}
