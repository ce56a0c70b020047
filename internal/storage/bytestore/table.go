package bytestore

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
)

// table is a hash table of Pebble's keys and values. Its rows lie in chunks, in the order in which they were
// added, so it grows without copying them, and costs the garbage collector nothing. It takes every row: its owner bounds it.
type table struct {
	seed maphash.Seed
	// A slot holds a key's hash above its row's place, or zero. Collisions probe linearly.
	slots      []uint64
	chunks     []chunk
	chunkBytes int
	rows       int
	// generation changes whenever places that were given out become void.
	generation uint64
	// orders holds, by store, the order of the rows for those that have been scanned.
	orders map[uint16]*keyOrder
}

// chunk is rows, end to end. It is freed when none of them is live.
type chunk struct {
	data []byte
	live int
}

// place is where a row starts: the number of its chunk, above its offset there in units of rowAlignment.
// Later rows have greater places.
type place uint32

const (
	smallestChunk, largestChunk = 1 << 10, 64 << 10
	rowAlignment                = 8
	placesInChunk               = largestChunk / rowAlignment
	// manyChunks is half of what a place can number. A table that has so many must be reset.
	manyChunks = 1 << 31 / placesInChunk

	slotSize    = 8
	fewestSlots = 64
)

// tableRow starts with the sizes of the whole row, of its key and of its value. The key and the value
// follow, and then spare room. A delete has no value. The row's size is aligned, and has flags in its low bits.
type tableRow []byte

const (
	rowHeader = 12
	// deadRow flags a row that has been replaced or removed, and freshRow one whose key is not in Pebble.
	deadRow, freshRow = 1, 2
)

func (r tableRow) size() int                { return int(binary.LittleEndian.Uint32(r) &^ (rowAlignment - 1)) }
func (r tableRow) is(flag byte) bool        { return r[0]&flag != 0 }
func (r tableRow) mark(flag byte)           { r[0] |= flag }
func (r tableRow) keyEnd() int              { return rowHeader + int(binary.LittleEndian.Uint32(r[4:])) }
func (r tableRow) valueSize() uint32        { return binary.LittleEndian.Uint32(r[8:]) }
func (r tableRow) setValueSize(size uint32) { binary.LittleEndian.PutUint32(r[8:], size) }
func (r tableRow) key() []byte              { return r[rowHeader:r.keyEnd()] }
func (r tableRow) value() []byte            { return r[r.keyEnd():][:r.valueSize()] }

// size returns the memory that the table holds.
func (t *table) size() int { return t.chunkBytes + slotSize*len(t.slots) }

func (t *table) at(p place) tableRow {
	return t.chunks[p/placesInChunk].data[p%placesInChunk*rowAlignment:]
}

// live reports whether a place of this generation still has its key's row.
func (t *table) live(p place) bool { return !t.at(p).is(deadRow) }

// row returns the key and the value of a live row.
func (t *table) row(p place) (key, value []byte) {
	row := t.at(p)
	return row.key(), row.value()
}

// hash is never zero, so neither is a slot in use.
func (t *table) hash(key []byte) uint64 { return maphash.Bytes(t.seed, key)>>32 | 1<<31 }

// find returns the index of a key's slot, which is zero if it has no row. There must be slots.
func (t *table) find(key []byte, hash uint64) uint64 {
	mask := uint64(len(t.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		slot := t.slots[i]
		if slot == 0 || slot>>32 == hash && bytes.Equal(t.at(place(slot)).key(), key) {
			return i
		}
	}
}

func (t *table) get(key []byte) (value []byte, found bool) {
	if t.rows == 0 {
		return nil, false
	}
	slot := t.slots[t.find(key, t.hash(key))]
	if slot == 0 {
		return nil, false
	}
	return t.at(place(slot)).value(), true
}

// set gives a key a value of so many bytes, for the caller to fill. A value that has outgrown its row moves to a new one.
// Fresh says that Pebble does not have the key either, if the table does not. A delete of such a key just removes its row.
func (t *table) set(key []byte, size int, fresh bool) (value []byte) {
	if 4*t.rows >= 3*len(t.slots) {
		t.growSlots()
	}
	hash := t.hash(key)
	index := t.find(key, hash)
	room := size
	if slot := t.slots[index]; slot == 0 {
		t.rows++
	} else {
		row := t.at(place(slot))
		fresh = row.is(freshRow)
		switch {
		case fresh && size == 0:
			t.remove(index)
			return nil
		case row.keyEnd()+size <= row.size():
			row.setValueSize(uint32(size))
			return row.value()
		}
		t.retire(place(slot))
		room += size / 4 // It is likely to grow again.
	}
	p := t.add(key, room)
	t.slots[index] = hash<<32 | uint64(p)
	row := t.at(p)
	if fresh {
		row.mark(freshRow)
	}
	row.setValueSize(uint32(size))
	return row.value()
}

// add appends a row with room for a value.
func (t *table) add(key []byte, room int) place {
	size := (rowHeader + len(key) + room + rowAlignment - 1) &^ (rowAlignment - 1)
	last := len(t.chunks) - 1
	if last < 0 || size > cap(t.chunks[last].data)-len(t.chunks[last].data) {
		t.addChunk(size)
		last++
	}
	c := &t.chunks[last]
	start := len(c.data)
	c.data = c.data[:start+size]
	c.live++
	row := c.data[start:]
	binary.LittleEndian.PutUint32(row, uint32(size))
	binary.LittleEndian.PutUint32(row[4:], uint32(len(key)))
	copy(row[rowHeader:], key)
	return place(last*placesInChunk + start/rowAlignment)
}

// retire marks a row as dead. The last chunk is kept, since rows are still being added to it.
func (t *table) retire(p place) {
	t.at(p).mark(deadRow)
	number := int(p / placesInChunk)
	t.chunks[number].live--
	if number < len(t.chunks)-1 {
		t.freeIfDead(number)
	}
}

func (t *table) freeIfDead(number int) {
	if c := &t.chunks[number]; c.live == 0 {
		t.chunkBytes -= cap(c.data)
		c.data = nil
		t.generation++
	}
}

// addChunk makes room for a whole number of rows of a size. A small table gets a small chunk, and a large row one of its own.
func (t *table) addChunk(rowSize int) {
	if len(t.chunks) > 0 {
		t.freeIfDead(len(t.chunks) - 1)
	}
	usual := min(max(t.chunkBytes/4, smallestChunk), largestChunk)
	size := max(usual/rowSize, 1) * rowSize
	t.chunks = append(t.chunks, chunk{data: make([]byte, 0, size)})
	t.chunkBytes += size
}

func (t *table) growSlots() {
	slots := make([]uint64, max(2*len(t.slots), fewestSlots))
	mask := uint64(len(slots) - 1)
	for _, slot := range t.slots {
		if slot == 0 {
			continue
		}
		i := slot >> 32 & mask
		for slots[i] != 0 {
			i = (i + 1) & mask
		}
		slots[i] = slot
	}
	t.slots = slots
}

// end returns a place that is after every row, and at or before each that is added later.
func (t *table) end() place {
	last := len(t.chunks) - 1
	if last < 0 {
		return 0
	}
	return place(last*placesInChunk + min(len(t.chunks[last].data), largestChunk)/rowAlignment)
}

// since yields the live rows that have been added since end returned from, in that order.
func (t *table) since(from place) iter.Seq[place] {
	return func(yield func(place) bool) {
		start := int(from%placesInChunk) * rowAlignment
		for number := int(from / placesInChunk); number < len(t.chunks); number++ {
			for data := t.chunks[number].data; start < len(data); start += tableRow(data[start:]).size() {
				if !tableRow(data[start:]).is(deadRow) && !yield(place(number*placesInChunk+start/rowAlignment)) {
					return
				}
			}
			start = 0
		}
	}
}

// removeSpan removes the keys from one up to, but not including, another.
func (t *table) removeSpan(from, to []byte) {
	for p := range t.since(0) {
		if key := t.at(p).key(); bytes.Compare(key, from) >= 0 && bytes.Compare(key, to) < 0 {
			t.remove(t.find(key, t.hash(key)))
		}
	}
}

// remove takes out the row of a slot, and moves back the slots after it that a probe would no longer reach.
func (t *table) remove(free uint64) {
	t.retire(place(t.slots[free]))
	t.rows--
	mask := uint64(len(t.slots) - 1)
	for i := (free + 1) & mask; t.slots[i] != 0; i = (i + 1) & mask {
		if home := t.slots[i] >> 32; (i-home)&mask >= (i-free)&mask {
			t.slots[free] = t.slots[i]
			free = i
		}
	}
	t.slots[free] = 0
}

// reset empties the table, and gives back its memory.
func (t *table) reset() { *t = table{seed: t.seed, generation: t.generation + 1} }
