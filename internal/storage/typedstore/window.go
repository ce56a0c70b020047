package typedstore

import (
	"bytes"
	"fmt"
	"math"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Retention decides which rows of a [Windows] store are still alive.
type Retention interface {
	// Floor is the earliest place in time that has not expired. It never goes back.
	Floor() int64
	// Admit is told the place of a row that Put is about to write, and may refuse it.
	Admit(place int64) bool
}

// Windows is a typed window or session store with a write-back cache. Reads never
// see expired rows, which each flush then removes with tombstones. It exports no
// field, because the public state.Window and state.Session are defined as this struct.
type Windows[K, V any] struct {
	rows      *KV[WindowKey[K], V]
	layout    WindowLayout
	keys      Codec[K]
	retention Retention
	// sweepTo is the place before which rows are removed. It may trail the floor.
	sweepTo func() int64
	// oldest is at or before the place of every row.
	oldest int64
	// sweepFrom is the expired row at which the last sweep ran out of budget.
	sweepFrom []byte
	edits     int
}

// sweepRows is how many rows a flush may expire beyond the number edited since the
// last. That keeps pace with the writes, and keeps each transaction small.
const sweepRows = 10_000

// NewWindows returns a typed view of bytes, whose key mapping is a [WindowLayout].
func NewWindows[K, V any](
	bytes *bytestore.Store, scope *Scope, keys Codec[K], values Codec[V], retention Retention, sweepTo func() int64,
) *Windows[K, V] {
	layout := bytes.Keys.(WindowLayout)
	rowKeys := NewCodec(windowKeys[K]{layout: layout, inner: keys.Serde}, keys.Context)
	return &Windows[K, V]{rows: NewKV(bytes, scope, rowKeys, values), layout: layout, keys: keys, retention: retention, sweepTo: sweepTo}
}

// Layout returns the store's key order.
func (s *Windows[K, V]) Layout() WindowLayout { return s.layout }

// Rows returns the cache, to listen to it and to save what Edit opened.
func (s *Windows[K, V]) Rows() *KV[WindowKey[K], V] { return s.rows }

// Edit opens a row that has not expired, as [KV.Edit] does.
func (s *Windows[K, V]) Edit(key WindowKey[K]) (*Entry[WindowKey[K], V], error) {
	s.editing(key)
	return s.rows.Edit(key)
}

func (s *Windows[K, V]) editing(key WindowKey[K]) {
	s.oldest = min(s.oldest, s.layout.Place(key.Start, key.End))
	s.edits++
}

func (s *Windows[K, V]) alive(key WindowKey[K]) bool {
	return key.Start >= 0 && s.layout.Place(key.Start, key.End) >= s.retention.Floor()
}

// Get returns a copy of a window's value.
func (s *Windows[K, V]) Get(key WindowKey[K]) (row Stamped[V], found bool, err error) {
	if !s.alive(key) {
		return row, false, nil
	}
	return s.rows.Get(key)
}

// Put stores a copy of value, unless the retention refuses it.
func (s *Windows[K, V]) Put(key WindowKey[K], value V) error {
	place := s.layout.Place(key.Start, key.End)
	if key.Start < 0 || place < key.Start || place > record.MaxTime {
		return fmt.Errorf("store %q cannot keep a window from %d to %d ms: use times between 1970 and 2262, the start first",
			s.rows.bytes.Name, key.Start, key.End)
	}
	if !s.retention.Admit(place) {
		return nil
	}
	s.editing(key)
	return s.rows.Put(key, value, s.rows.scope.Time, nil)
}

// Delete removes a window.
func (s *Windows[K, V]) Delete(key WindowKey[K]) error {
	if !s.alive(key) {
		return nil
	}
	return s.rows.Delete(key, s.rows.scope.Time, nil)
}

// Flush implements [Cache].
func (s *Windows[K, V]) Flush() error {
	if err := s.rows.Flush(); err != nil {
		return err
	}
	budget := sweepRows + s.edits
	s.edits = 0
	return s.sweep(budget)
}

// sweep removes expired rows without forwarding anything. No row may be dirty.
func (s *Windows[K, V]) sweep(budget int) error {
	floor := s.sweepTo()
	if s.oldest >= floor {
		return nil
	}
	span := timeSpan([]byte{rowPrefix}, s.oldest, math.MaxInt64, false)
	if s.sweepFrom != nil {
		span.From = s.sweepFrom
		s.sweepFrom = nil
	}
	s.oldest = math.MaxInt64
	for row, err := range s.rows.bytes.Scan(span) {
		if err != nil {
			return err
		}
		place := s.layout.Place(s.layout.Bounds(row.Key))
		if place >= floor {
			s.oldest = place
			break
		}
		budget--
		if budget < 0 {
			s.oldest = place
			s.sweepFrom = bytes.Clone(row.Key)
			break
		}
		if e := s.rows.entries[string(row.Key)]; e != nil {
			delete(s.rows.entries, e.raw)
			s.rows.size -= footprint(e)
		}
		if err := s.rows.bytes.Delete(row.Key, row.Time); err != nil {
			return err
		}
	}
	return nil
}

// Dirty implements [Cache].
func (s *Windows[K, V]) Dirty() (rows, bytes int) { return s.rows.Dirty() }

// Size implements [Cache].
func (s *Windows[K, V]) Size() int { return s.rows.Size() }

// Trim implements [Cache].
func (s *Windows[K, V]) Trim(size int) { s.rows.Trim(size) }
