package bytestore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"
)

// table is a hash table of Pebble's keys and values, of bounded size. It holds no
// pointers, so it costs the garbage collector nothing.
type table struct {
	limit int
	seed  maphash.Seed
	// A slot holds the top half of a hash and one more than its row's place in data, or zero.
	slots []uint64
	// A row is the sizes of its key and value, and then both. A delete has no value.
	data []byte
	rows int
}

const (
	rowHeader   = 8
	slotSize    = 8
	fewestSlots = 64
)

// size returns the memory that the table holds.
func (t *table) size() int { return cap(t.data) + slotSize*len(t.slots) }

func (t *table) row(slot uint64) (key, value []byte) {
	row := t.data[uint32(slot)-1:]
	keyEnd := rowHeader + binary.LittleEndian.Uint32(row)
	return row[rowHeader:keyEnd], row[keyEnd:][:binary.LittleEndian.Uint32(row[4:])]
}

// find returns a key's slot, which is zero if it has no row. There must be slots.
func (t *table) find(key []byte) (slot *uint64, hash uint64) {
	hash = maphash.Bytes(t.seed, key) >> 32
	for i := hash; ; i++ {
		slot = &t.slots[i&uint64(len(t.slots)-1)]
		if *slot == 0 {
			return slot, hash
		}
		if *slot>>32 == hash {
			if stored, _ := t.row(*slot); bytes.Equal(stored, key) {
				return slot, hash
			}
		}
	}
}

func (t *table) get(key []byte) (value []byte, found bool) {
	if t.rows == 0 {
		return nil, false
	}
	slot, _ := t.find(key)
	if *slot != 0 {
		_, value = t.row(*slot)
	}
	return value, *slot != 0
}

// set gives a key a value of so many bytes, for the caller to fill, unless the table is full.
func (t *table) set(key []byte, size int) (value []byte, ok bool) {
	if 4*t.rows >= 3*len(t.slots) && !t.growSlots() {
		return nil, false
	}
	slot, hash := t.find(key)
	if *slot != 0 {
		_, value = t.row(*slot)
		if size <= len(value) {
			binary.LittleEndian.PutUint32(t.data[uint32(*slot)-1+4:], uint32(size))
			return value[:size], true
		}
	}
	at := len(t.data)
	end := at + rowHeader + len(key) + size
	if end > cap(t.data) && !t.growData(end) {
		return nil, false
	}
	t.data = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(t.data, uint32(len(key))), uint32(size))
	t.data = append(t.data, key...)[:end]
	if *slot == 0 {
		t.rows++
	}
	*slot = hash<<32 | uint64(at+1)
	return t.data[end-size:], true
}

func (t *table) growData(least int) bool {
	room := t.limit - slotSize*len(t.slots)
	if least > room {
		return false
	}
	t.data = append(make([]byte, 0, min(max(2*cap(t.data), least), room)), t.data...)
	return true
}

func (t *table) growSlots() bool {
	count := max(2*len(t.slots), fewestSlots)
	room := t.limit - slotSize*count
	if len(t.data) > room {
		return false
	}
	if cap(t.data) > room {
		t.data = append(make([]byte, 0, room), t.data...)
	}
	slots := make([]uint64, count)
	for _, slot := range t.slots {
		for i := slot >> 32; slot != 0; i++ {
			if free := &slots[i&uint64(count-1)]; *free == 0 {
				*free, slot = slot, 0
			}
		}
	}
	t.slots = slots
	return true
}

// smallestKept is the least limit of a table that keeps its memory. Below it there are many
// tasks to a budget, and their tables would all stand beside the batches made from them.
const smallestKept = 512 << 10

// reset empties the table. It keeps memory that was well used.
func (t *table) reset() {
	if len(t.data) < cap(t.data)/4 || t.limit < smallestKept {
		t.data = nil
		t.slots = nil
	}
	clear(t.slots)
	t.data = t.data[:0]
	t.rows = 0
}

// ranked is a slot with eight bytes of its key, which spare most comparisons a cache miss.
type ranked struct{ word, slot uint64 }

// sorted returns the slots in use, in the order of their keys.
func (t *table) sorted() []ranked {
	all := make([]ranked, 0, t.rows)
	for _, slot := range t.slots {
		if slot != 0 {
			all = append(all, ranked{slot: slot})
		}
	}
	t.sortFrom(0, all)
	return all
}

// sortFrom orders rows whose keys, padded with zeros, agree in their first depth bytes.
func (t *table) sortFrom(depth int, rows []ranked) {
	const fewRows, deepest = 8, 64
	if len(rows) <= fewRows || depth >= deepest {
		slices.SortFunc(rows, func(a, b ranked) int {
			keyA, _ := t.row(a.slot)
			keyB, _ := t.row(b.slot)
			return bytes.Compare(keyA, keyB)
		})
		return
	}
	for i := range rows {
		var word [8]byte
		key, _ := t.row(rows[i].slot)
		copy(word[:], key[min(depth, len(key)):])
		rows[i].word = binary.BigEndian.Uint64(word[:])
	}
	slices.SortFunc(rows, func(a, b ranked) int { return cmp.Compare(a.word, b.word) })
	for len(rows) > 0 {
		equal := 1
		for equal < len(rows) && rows[equal].word == rows[0].word {
			equal++
		}
		if equal > 1 {
			t.sortFrom(depth+8, rows[:equal])
		}
		rows = rows[equal:]
	}
}
