package join

import (
	"hash/maphash"
	"math"
)

const (
	// The tasks of a join share its slots, so that more partitions cost no more memory.
	sightingSlots   = 1 << 18
	fewestSightings = 1 << 10
	mostSightings   = 1 << 16
	// sightingShift makes a slot's unit about a second, so that a time fits in 32 bits.
	sightingShift = 10
)

// sightings bounds the time of each key's newest record outside the tail. That
// spares the first record of a pair a search of the disk. The bound is never too
// low, so it needs no undoing, and keys may share a slot.
type sightings struct {
	seed maphash.Seed
	// slots hold the unit after that of their keys' newest record.
	slots []uint32
	// inherited is the newest time that was stored before the task started.
	inherited int64
}

func newSightings(inherited int64, tasks int32) sightings {
	return sightings{
		seed:      maphash.MakeSeed(),
		slots:     make([]uint32, min(max(sightingSlots/tasks, fewestSightings), mostSightings)),
		inherited: inherited,
	}
}

func (s *sightings) slot(key []byte) *uint32 {
	return &s.slots[maphash.Bytes(s.seed, key)%uint64(len(s.slots))]
}

func (s *sightings) note(key []byte, time int64) {
	slot := s.slot(key)
	*slot = max(*slot, uint32(min(time>>sightingShift+1, math.MaxUint32)))
}

// newest returns a time that no stored record of the key is after.
func (s *sightings) newest(key []byte) int64 {
	unit := *s.slot(key)
	if unit == math.MaxUint32 {
		return math.MaxInt64
	}
	return max(s.inherited, int64(unit)<<sightingShift-1)
}
