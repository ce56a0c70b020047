package typedstore

import (
	"slices"
	"unsafe"

	"github.com/millrace/millrace/serde"
)

// WindowRow is one key's row in one window, in a [WindowCache].
type WindowRow struct {
	// Value points to the accumulator. Between Edit and Save it may be changed in place.
	Value any
	Time  int64
	// Present is false for a row that is being made, and for a removed one until the next flush.
	Present bool

	logged  bool  // bytes have the row
	written bool  // bytes have its latest change
	existed bool  // it was present before the change that is yet to be forwarded
	saves   uint8 // since the last flush; it wraps
	slot    int32 // one more than the index in dirty; zero when clean
	size    int32 // of the value's bytes, when last seen
	Window
	key *KeyWindows
	// extra is nil unless the change that is yet to be forwarded has headers or an old value.
	extra *rowExtra
}

// Dirty reports whether the row has changed since the last flush.
func (r *WindowRow) Dirty() bool { return r.slot != 0 }

type rowExtra struct {
	headers []serde.Header
	// old points to the value before the change, if the listener wants it and there was one.
	old any
}

func (r *WindowRow) needExtra() *rowExtra {
	if r.extra == nil {
		r.extra = &rowExtra{}
	}
	return r.extra
}

// WindowRowType makes rows that have their value in the same allocation.
type WindowRowType struct {
	size int
	new  func() *WindowRow
}

// WindowRowTypeOf returns the type of rows with values of type V.
//
//go:noinline
func WindowRowTypeOf[V any]() *WindowRowType {
	type whole struct {
		row   WindowRow
		value V
	}
	return &WindowRowType{
		size: int(unsafe.Sizeof(whole{})),
		new: func() *WindowRow {
			w := new(whole)
			w.row.Value = &w.value
			return &w.row
		},
	}
}

// KeyWindows is one key's cached rows, in the store's order. It is valid until the cache is next flushed or trimmed.
type KeyWindows struct {
	rows []placedRow
	// inline spares a key with few rows an allocation and a cache miss.
	inline [2]placedRow
	// completeFrom is the place from which rows lacks none of the key's.
	completeFrom int64
	// queuedAt is the key's place in each [windowQueue].
	queuedAt  [queueCount]int64
	dirtyRows int32
	// cached is false until the key has a row, and always in write-through mode.
	cached bool
	tally  *tally

	encoded string
	// decoded points to the key, once it has been forwarded. Only a flat one is kept.
	decoded any
}

// placedRow repeats a row's place, so that a search reads no row.
type placedRow struct {
	place int64
	row   *WindowRow
}

// Len returns the number of rows, including those that are not present.
func (k *KeyWindows) Len() int { return len(k.rows) }

// At returns a row by its index.
func (k *KeyWindows) At(i int) *WindowRow { return k.rows[i].row }

// nearEnd is how many rows a search tries from the end, where most records fall.
const nearEnd = 8

// Search returns the index of the first row at or after a place.
func (k *KeyWindows) Search(place int64) int {
	low, high := 0, len(k.rows)
	for stop := max(high-nearEnd, 0); high > stop; high-- {
		if k.rows[high-1].place < place {
			return high
		}
	}
	for low < high {
		if middle := (low + high) / 2; k.rows[middle].place < place {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// Latest returns the last present row that is placed from first to last, or nil.
func (k *KeyWindows) Latest(first, last int64) *WindowRow {
	for i := k.Search(last+1) - 1; i >= 0 && k.rows[i].place >= first; i-- {
		if row := k.rows[i].row; row.Present {
			return row
		}
	}
	return nil
}

// find returns the index at which the row with a place and a start is or belongs, and the row if it is there.
func (k *KeyWindows) find(place, start int64) (int, *WindowRow) {
	i := k.Search(place)
	for ; i < len(k.rows) && k.rows[i].place == place; i++ {
		if row := k.rows[i].row; row.Start == start {
			return i, row
		} else if row.Start > start {
			break
		}
	}
	return i, nil
}

func (k *KeyWindows) insert(i int, rows ...placedRow) {
	room := cap(k.rows)
	k.rows = slices.Insert(k.rows, i, rows...)
	if cap(k.rows) != room {
		clear(k.inline[:])
	}
}

// dropFirst removes the first rows, at a cost that does not grow with the rest.
func (k *KeyWindows) dropFirst(count int) {
	if len(k.rows) <= nearEnd*count { // Moving the rest is cheap, and keeps the room.
		k.rows = slices.Delete(k.rows, 0, count)
		return
	}
	clear(k.rows[:count])
	k.rows = k.rows[count:]
}
