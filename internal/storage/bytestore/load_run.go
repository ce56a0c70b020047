package bytestore

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
)

// run gathers Pebble's keys and values in any order, and gives them back sorted. It reuses its memory.
type run struct {
	// chunks hold the rows, each as the sizes of its key and value, whether it is an index row, and then the key and
	// the value. A delete has no value. Only the first used of them have rows.
	chunks [][]byte
	used   int
	// filled is the memory of the used chunks but the last.
	filled int
	// A slot is a chunk's index times runChunkSize, plus an offset in it. A larger row has a chunk to itself.
	// So a later row has a higher slot.
	entries []ranked
}

const (
	runChunkSize = 128 << 10
	runRowHeader = 9
	runEntrySize = 16
	// largestRun leaves the slots room for the records that come after a run is full.
	largestRun = 1 << 30
)

// size returns the memory that the rows take.
func (r *run) size() int {
	if r.used == 0 {
		return 0
	}
	return r.filled + len(r.chunks[r.used-1]) + runEntrySize*len(r.entries)
}

// add copies a row of a store. A nil value is a delete.
func (r *run) add(id uint16, key, value []byte, time int64, derived bool) {
	keySize, valueSize := idSize+len(key), 0
	if value != nil {
		valueSize = timeSize + len(value)
	}
	row := r.allocate(runRowHeader + keySize + valueSize)
	binary.LittleEndian.PutUint32(row, uint32(keySize))
	binary.LittleEndian.PutUint32(row[4:], uint32(valueSize))
	row[8] = 0
	if derived {
		row[8] = 1
	}
	diskKey(row[:runRowHeader], id, key)
	if value != nil {
		stamped := row[runRowHeader+keySize:]
		binary.BigEndian.PutUint64(stamped, uint64(time))
		copy(stamped[timeSize:], value)
	}
}

// allocate returns the memory of a new row.
func (r *run) allocate(size int) []byte {
	if r.used == 0 || size > cap(r.chunks[r.used-1])-len(r.chunks[r.used-1]) {
		r.startChunk(size)
	}
	chunk := &r.chunks[r.used-1]
	at := len(*chunk)
	*chunk = (*chunk)[:at+size]
	if len(r.entries) == cap(r.entries) { // Append would grow it by a quarter, and copy far more.
		r.entries = slices.Grow(r.entries, len(r.entries))
	}
	r.entries = append(r.entries, ranked{slot: place((r.used-1)*runChunkSize + at)})
	return (*chunk)[at:]
}

func (r *run) startChunk(least int) {
	if r.used > 0 {
		r.filled += cap(r.chunks[r.used-1])
	}
	if r.used == len(r.chunks) {
		r.chunks = append(r.chunks, nil)
	}
	if cap(r.chunks[r.used]) < least {
		r.chunks[r.used] = make([]byte, 0, max(least, runChunkSize))
	}
	r.used++
}

// reset empties the run, and keeps the chunks of the usual size that it has used.
func (r *run) reset() {
	clear(r.chunks[r.used:])
	for i, chunk := range r.chunks[:r.used] {
		r.chunks[i] = chunk[:0]
		if cap(chunk) > runChunkSize {
			r.chunks[i] = nil
		}
	}
	r.used = 0
	r.filled = 0
	r.entries = r.entries[:0]
}

func (r *run) at(slot place) []byte { return r.chunks[slot/runChunkSize][slot%runChunkSize:] }

func (r *run) key(slot place) []byte {
	row := r.at(slot)
	return row[runRowHeader:][:binary.LittleEndian.Uint32(row)]
}

func (r *run) row(slot place) (key, stamped []byte) {
	row := r.at(slot)
	keyEnd := runRowHeader + binary.LittleEndian.Uint32(row)
	return row[runRowHeader:keyEnd], row[keyEnd:][:binary.LittleEndian.Uint32(row[4:])]
}

// added yields the rows of a run that is not sorted, with their stores' ids. It leaves out index rows.
func (r *run) added() iter.Seq2[uint16, Row] {
	return func(yield func(uint16, Row) bool) {
		for _, e := range r.entries {
			if derived := r.at(e.slot)[8] != 0; derived {
				continue
			}
			key, stamped := r.row(e.slot)
			row := Row{Key: key[idSize:]}
			if len(stamped) > 0 {
				row = diskRow(row.Key, stamped)
			}
			if !yield(binary.BigEndian.Uint16(key), row) {
				return
			}
		}
	}
}

// sorted yields each key once, in order, with the last value that it was given.
func (r *run) sorted() iter.Seq2[[]byte, []byte] {
	keySorter(r.key).sort(r.entries)
	return func(yield func(key, stamped []byte) bool) {
		for i, e := range r.entries {
			key, stamped := r.row(e.slot)
			if i+1 < len(r.entries) && r.entries[i+1].word == e.word && bytes.Equal(r.key(r.entries[i+1].slot), key) {
				continue
			}
			if !yield(key, stamped) {
				return
			}
		}
	}
}
