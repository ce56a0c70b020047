package typedstore

import (
	"hash/maphash"
	"slices"
)

// entryTable finds a cache's entries by row key, and keeps them in the order in which they may be evicted.
//
// It is a hash table with linear probing. Unlike Go's map it compares a key inside its entry, hashes
// it once to find and add it, and removes an entry without reading its key.
type entryTable struct {
	seed maphash.Seed
	// hashes[i] is the hash of entries[i], or zero if that slot is free. A probe reads no other entry than the one it finds.
	hashes  []uint32
	entries []*AnyEntry
	count   int
	// queue has each entry once, the oldest first. It also has removed ones, but no more of those than of the others.
	queue []*AnyEntry
}

const fewestSlots = 16

// hash is never zero.
func (t *entryTable) hash(key []byte) uint32 { return uint32(maphash.Bytes(t.seed, key)) | 1<<31 }

func (t *entryTable) mask() uint32 { return uint32(len(t.hashes) - 1) }

// find returns a key's entry, or nil.
func (t *entryTable) find(key []byte, hash uint32) *AnyEntry {
	if t.count == 0 {
		return nil
	}
	mask := t.mask()
	for i := hash & mask; t.hashes[i] != 0; i = (i + 1) & mask {
		if t.hashes[i] == hash && t.entries[i].raw == string(key) {
			return t.entries[i]
		}
	}
	return nil
}

// likely returns the first entry with a hash, or nil. It reads no entry.
func (t *entryTable) likely(hash uint32) *AnyEntry {
	mask := t.mask()
	for i := hash & mask; t.hashes[i] != 0; i = (i + 1) & mask {
		if t.hashes[i] == hash {
			return t.entries[i]
		}
	}
	return nil
}

// add takes an entry with its hash set, whose key the table does not have.
func (t *entryTable) add(e *AnyEntry) {
	if 3*t.count >= 2*len(t.hashes) {
		t.resize(max(2*len(t.hashes), fewestSlots))
	}
	t.place(e, e.hash)
	t.count++
	t.queue = append(t.queue, e)
}

func (t *entryTable) place(e *AnyEntry, hash uint32) {
	mask := t.mask()
	i := hash & mask
	for t.hashes[i] != 0 {
		i = (i + 1) & mask
	}
	t.hashes[i] = hash
	t.entries[i] = e
}

func (t *entryTable) resize(slots int) {
	hashes, entries := t.hashes, t.entries
	t.hashes = make([]uint32, slots)
	t.entries = make([]*AnyEntry, slots)
	for i, hash := range hashes {
		if hash != 0 {
			t.place(entries[i], hash)
		}
	}
}

// remove takes out an entry of the table.
func (t *entryTable) remove(e *AnyEntry) {
	mask := t.mask()
	free := e.hash & mask
	for t.entries[free] != e {
		free = (free + 1) & mask
	}
	// Those after it that a probe would no longer reach move back.
	for i := (free + 1) & mask; t.hashes[i] != 0; i = (i + 1) & mask {
		if home := t.hashes[i]; (i-home)&mask >= (i-free)&mask {
			t.hashes[free] = t.hashes[i]
			t.entries[free] = t.entries[i]
			free = i
		}
	}
	t.hashes[free] = 0
	t.entries[free] = nil
	t.count--
	e.evicted = true

	if len(t.queue) > 2*t.count {
		t.queue = slices.Clone(slices.DeleteFunc(t.queue, func(e *AnyEntry) bool { return e.evicted }))
	}
	if len(t.hashes) > max(16*t.count, fewestSlots) {
		t.resize(len(t.hashes) / 2)
	}
}

// takeOldest takes the first entry off the queue. The caller removes it or calls requeue. The table must not be empty.
func (t *entryTable) takeOldest() *AnyEntry {
	for {
		e := t.queue[0]
		t.queue[0] = nil
		t.queue = t.queue[1:]
		if !e.evicted {
			return e
		}
	}
}

func (t *entryTable) requeue(e *AnyEntry) { t.queue = append(t.queue, e) }
