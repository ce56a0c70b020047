package typedstore

import (
	"fmt"
	"reflect"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Retention decides which rows of a [AnyWindows] store are still alive.
type Retention interface {
	// Floor is the earliest place in time that has not expired. It never goes back.
	Floor() int64
	// Admit is told the place of a row that Put is about to write, and may refuse it.
	Admit(place int64) bool
}

// AnyWindows is a window or session store with a write-back cache. Reads never
// see expired rows, which each flush then removes with tombstones.
type AnyWindows struct {
	rows *AnyKV
	// byKey, if set, caches the rows instead.
	byKey     *WindowCache
	layout    WindowLayout
	retention Retention
	// sweepTo is the place before which rows are removed. It may trail the floor.
	sweepTo func() int64
	// oldest is at or before the place of every row.
	oldest int64
	// sweepFrom is the expired row at which the last sweep ran out of budget.
	sweepFrom []byte
	edits     int
	prefixBuf []byte
}

// NewAnyWindows takes over an unused cache, whose bytes' key mapping is a [WindowLayout].
func NewAnyWindows(rows *AnyKV, retention Retention, sweepTo func() int64) *AnyWindows {
	layout := rows.bytes.Keys.(WindowLayout)
	rows.prefixSize = 1 + layout.timesSize()
	return &AnyWindows{rows: rows, layout: layout, retention: retention, sweepTo: sweepTo}
}

// CheckTypes implements [Store].
func (s *AnyWindows) CheckTypes(key, value reflect.Type) error { return s.rows.CheckTypes(key, value) }

// Layout returns the store's key order.
func (s *AnyWindows) Layout() WindowLayout { return s.layout }

// Rows returns the cache, to listen to it and to save what Edit opened.
func (s *AnyWindows) Rows() *AnyKV { return s.rows }

func (s *AnyWindows) prefix(w Window) []byte {
	s.prefixBuf = s.layout.appendRowPrefix(s.prefixBuf[:0], w)
	return s.prefixBuf
}

// Edit opens a row that has not expired, as [AnyKV.Edit] does.
func (s *AnyWindows) Edit(key any, w Window) (*AnyEntry, error) {
	s.editing(w)
	return s.rows.edit(s.prefix(w), key)
}

func (s *AnyWindows) editing(w Window) {
	s.oldest = min(s.oldest, s.layout.Place(w.Start, w.End))
	s.edits++
}

func (s *AnyWindows) alive(w Window) bool {
	return w.Start >= 0 && s.layout.Place(w.Start, w.End) >= s.retention.Floor()
}

// Get finds a key's row in a window, as [AnyKV.Get] does.
func (s *AnyWindows) Get(key any, w Window) (row Stamped[any], found bool, err error) {
	if !s.alive(w) {
		return row, false, nil
	}
	if s.byKey != nil {
		return s.byKey.get(key, w)
	}
	return s.rows.get(s.prefix(w), key)
}

// Put stores a copy of value, unless the retention refuses it.
func (s *AnyWindows) Put(key any, w Window, value any) error {
	place := s.layout.Place(w.Start, w.End)
	if w.Start < 0 || place < w.Start || place > record.MaxTime {
		return fmt.Errorf("store %q cannot keep a window from %d to %d ms: use times between 1970 and 2262, the start first",
			s.rows.bytes.Name, w.Start, w.End)
	}
	if !s.retention.Admit(place) {
		return nil
	}
	if s.byKey != nil {
		return s.byKey.put(key, w, value)
	}
	s.editing(w)
	return s.rows.put(s.prefix(w), key, value, s.rows.scope.Time, nil)
}

// Delete removes a key's row in a window.
func (s *AnyWindows) Delete(key any, w Window) error {
	if !s.alive(w) {
		return nil
	}
	if s.byKey != nil {
		return s.byKey.put(key, w, nil)
	}
	return s.rows.delete(s.prefix(w), key, s.rows.scope.Time, nil)
}

// Bytes returns the store's bytes, with every change written to them.
func (s *AnyWindows) Bytes() (*bytestore.Store, error) {
	if s.byKey != nil {
		return s.rows.bytes, s.byKey.spill()
	}
	return s.rows.Bytes()
}

// Flush implements [Cache].
func (s *AnyWindows) Flush() (err error) {
	if s.byKey != nil {
		err = s.byKey.flush(s.sweepTo())
	} else {
		err = s.rows.Flush()
	}
	if err != nil {
		return err
	}
	return s.sweep()
}

// Dirty implements [Cache].
func (s *AnyWindows) Dirty() (rows, bytes int) {
	if s.byKey != nil {
		return s.byKey.dirtyCount, s.byKey.dirtySize
	}
	return s.rows.Dirty()
}

// Size implements [Cache].
func (s *AnyWindows) Size() int {
	if s.byKey != nil {
		return s.byKey.size
	}
	return s.rows.Size()
}

// Trim implements [Cache].
func (s *AnyWindows) Trim(size int) {
	if s.byKey != nil {
		s.byKey.trim(size)
	} else {
		s.rows.Trim(size)
	}
}
