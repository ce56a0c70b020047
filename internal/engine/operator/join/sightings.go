package join

import (
	"math"

	"github.com/millrace/millrace/internal/base/record"
)

const (
	// The tasks of a join share its slots, so that more partitions cost no more memory.
	sightingSlots   = 1 << 18
	fewestSightings = 1 << 10
	mostSightings   = 1 << 16
	// sightingShift makes a slot's unit about a second, so that a time fits in 32 bits.
	sightingShift = 10
)

// sightings bounds the time of each key's newest record outside a [rowIndex]. That
// spares the first record of a pair a search of the disk. The bound is never too
// low, so it needs no undoing, and keys may share a slot.
type sightings struct {
	// slots hold the unit after that of their keys' newest record. They are made for the first note.
	slots []uint32
	size  int32
	// noted is the newest time in any slot, and anyKey that of the records whose keys are not known.
	noted, anyKey int64
}

// newSightings takes the newest time that was stored before the task started.
func newSightings(inherited int64, tasks int32) sightings {
	return sightings{size: min(max(sightingSlots/tasks, fewestSightings), mostSightings), noted: record.NoTime, anyKey: inherited}
}

func (s *sightings) slot(hash uint32) *uint32 { return &s.slots[hash%uint32(len(s.slots))] }

func (s *sightings) note(hash uint32, time int64) {
	if s.slots == nil {
		s.slots = make([]uint32, s.size)
	}
	slot := s.slot(hash)
	*slot = max(*slot, uint32(min(time>>sightingShift+1, math.MaxUint32)))
	s.noted = max(s.noted, time)
}

// noteAll is note for every key.
func (s *sightings) noteAll(time int64) { s.anyKey = max(s.anyKey, time) }

// newest returns a time that no record with the hash is after.
func (s *sightings) newest(hash uint32) int64 {
	if s.noted <= s.anyKey {
		return s.anyKey
	}
	unit := *s.slot(hash)
	if unit == math.MaxUint32 {
		return s.noted
	}
	return max(s.anyKey, min(s.noted, int64(unit)<<sightingShift-1))
}
