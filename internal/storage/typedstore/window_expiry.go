package typedstore

import (
	"bytes"
	"math"
)

// sweepRows is how many rows a flush may expire beyond the number edited since the
// last. That keeps pace with the writes, and keeps each transaction small.
const sweepRows = 10_000

// DeletableBefore returns the place before which the store's rows may be removed, and with them
// whatever another store keeps for those windows.
func (s *AnyWindows) DeletableBefore() int64 { return s.sweepTo() }

// sweep removes expired rows without forwarding anything. No row may be dirty.
func (s *AnyWindows) sweep() error {
	floor, budget := s.sweepTo(), s.edits
	if !s.rows.scope.CommitFull { // Windows expire in all of a worker's tasks at once.
		budget += sweepRows
	}
	s.edits = 0
	if s.byKey == nil {
		return s.sweepStored(floor, budget)
	}
	scanTo := min(floor, s.byKey.completeFrom)
	if err := s.sweepStored(scanTo, budget); err != nil {
		return err
	}
	finished, err := s.byKey.sweep(floor, budget)
	if finished && s.oldest >= scanTo {
		s.oldest = max(s.oldest, floor) // Or a scan after an eviction would pass over all the tombstones so far.
	}
	return err
}

// sweepStored scans for the rows that are placed before floor, and removes up to so many.
func (s *AnyWindows) sweepStored(floor int64, budget int) error {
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
		place := s.layout.placeOf(row.Key)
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
