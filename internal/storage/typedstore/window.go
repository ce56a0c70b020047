package typedstore

import (
	"bytes"
	"fmt"
	"math"
	"reflect"

	"github.com/millrace/millrace/internal/base/record"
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
	rows      *AnyKV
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

// sweepRows is how many rows a flush may expire beyond the number edited since the
// last. That keeps pace with the writes, and keeps each transaction small.
const sweepRows = 10_000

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
	s.editing(w)
	return s.rows.put(s.prefix(w), key, value, s.rows.scope.Time, nil)
}

// Delete removes a key's row in a window.
func (s *AnyWindows) Delete(key any, w Window) error {
	if !s.alive(w) {
		return nil
	}
	return s.rows.delete(s.prefix(w), key, s.rows.scope.Time, nil)
}

// Flush implements [Cache].
func (s *AnyWindows) Flush() error {
	if err := s.rows.Flush(); err != nil {
		return err
	}
	budget := s.edits
	if !s.rows.scope.CommitFull { // Windows expire in all of a worker's tasks at once.
		budget += sweepRows
	}
	s.edits = 0
	return s.sweep(budget)
}

// sweep removes expired rows without forwarding anything. No row may be dirty.
func (s *AnyWindows) sweep(budget int) error {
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
		s.rows.forget(row.Key)
		if err := s.rows.bytes.Delete(row.Key, row.Time); err != nil {
			return err
		}
	}
	return nil
}

// Dirty implements [Cache].
func (s *AnyWindows) Dirty() (rows, bytes int) { return s.rows.Dirty() }

// Size implements [Cache].
func (s *AnyWindows) Size() int { return s.rows.Size() }

// Trim implements [Cache].
func (s *AnyWindows) Trim(size int) { s.rows.Trim(size) }
