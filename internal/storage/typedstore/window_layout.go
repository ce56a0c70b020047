package typedstore

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Window is the bounds of a window or a session.
type Window struct{ Start, End int64 }

// WindowEnds finds the end of a window from its start, which is all that a key holds.
type WindowEnds interface{ End(start int64) int64 }

// WindowLayout is the key order of a window or session store. A row's place in
// time is its window's start, or its session's end.
//
//	row    00 ‖ times ‖ key
//	index  01 ‖ i32 length of key ‖ key ‖ times
//
// The times are a window's start, or a session's end and start. Rows are in time
// order, so what closes or expires next is always at the front.
type WindowLayout struct {
	Sessions bool
	// Size is the length of a window. Sessions have none.
	Size int64
	// Ends takes the place of Size for windows that differ in length.
	Ends WindowEnds
	// Indexed keeps each row by key as well. A store needs that unless its keys
	// share a few window starts.
	Indexed bool
}

const (
	rowPrefix   = 0
	indexPrefix = 1
	timeSize    = 8
	// sequenceSize is the counter that ends the key of Java's window changelogs.
	// It is zero in a store that keeps no duplicates.
	sequenceSize = 4
)

func (l WindowLayout) timesSize() int {
	if l.Sessions {
		return 2 * timeSize
	}
	return timeSize
}

func (l WindowLayout) suffixSize() int {
	if l.Sessions {
		return 2 * timeSize
	}
	return timeSize + sequenceSize
}

// Place returns where in time the row of a window is kept.
func (l WindowLayout) Place(start, end int64) int64 {
	if l.Sessions {
		return end
	}
	return start
}

// placeOf returns the place in a row's key, or in one from FirstKey.
func (WindowLayout) placeOf(rowKey []byte) int64 { return int64(binary.BigEndian.Uint64(rowKey[1:])) }

// ToChangelog implements [storage.KeyMapping].
func (l WindowLayout) ToChangelog(dst, local []byte) []byte {
	times, key := l.split(local)
	dst = append(append(dst, key...), times...)
	if !l.Sessions {
		dst = binary.BigEndian.AppendUint32(dst, 0)
	}
	return dst
}

// OutputKey returns a row's key as a topic of windowed keys has it.
func (l WindowLayout) OutputKey(local []byte) []byte {
	times, key := l.split(local)
	return slices.Concat(key, times)
}

// FirstKey returns a key that is before every row at a place, and after all earlier rows.
func (l WindowLayout) FirstKey(place int64) []byte {
	return appendTime([]byte{rowPrefix}, max(place, 0))
}

// FromChangelog implements [storage.KeyMapping].
func (l WindowLayout) FromChangelog(dst, logged []byte) ([]byte, error) {
	at := len(logged) - l.suffixSize()
	if at < 0 {
		return nil, fmt.Errorf("its %d bytes are too few to end with a window", len(logged))
	}
	return append(append(append(dst, rowPrefix), logged[at:at+l.timesSize()]...), logged[:at]...), nil
}

// HasIndex implements [storage.KeyIndex].
func (l WindowLayout) HasIndex() bool { return l.Indexed }

// IndexKey implements [storage.KeyIndex].
func (l WindowLayout) IndexKey(dst, local []byte) []byte {
	if !l.Indexed {
		return nil
	}
	times, key := l.split(local)
	return append(appendIndexPrefix(dst, key), times...)
}

func appendIndexPrefix(dst, key []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(dst, indexPrefix), uint32(len(key))), key...)
}

// split takes a row's or an index's key apart.
func (l WindowLayout) split(local []byte) (times, key []byte) {
	if local[0] == indexPrefix {
		at := len(local) - l.timesSize()
		return local[at:], local[1+4 : at]
	}
	return local[1 : 1+l.timesSize()], local[1+l.timesSize():]
}

// Bounds returns the window of a row's or an index's key.
func (l WindowLayout) Bounds(local []byte) (start, end int64) {
	times, _ := l.split(local)
	place := int64(binary.BigEndian.Uint64(times))
	if l.Sessions {
		return int64(binary.BigEndian.Uint64(times[timeSize:])), place
	}
	if l.Ends != nil {
		return place, l.Ends.End(place)
	}
	return place, place + min(l.Size, math.MaxInt64-place)
}

func appendTime(dst []byte, time int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(time))
}

// timeSpan returns the keys under prefix that are placed from first to last.
func timeSpan(prefix []byte, first, last int64, reverse bool) bytestore.Span {
	prefix = prefix[:len(prefix):len(prefix)]
	// Unsigned, the time after the largest still sorts last.
	return bytestore.Span{From: appendTime(prefix, max(first, 0)), To: appendTime(prefix, max(last, -1)+1), Reverse: reverse}
}

// appendRowPrefix appends what comes before the record's key in the key of a window's row.
func (l WindowLayout) appendRowPrefix(dst []byte, w Window) []byte {
	dst = append(dst, rowPrefix)
	if l.Sessions {
		dst = appendTime(dst, w.End)
	}
	return appendTime(dst, w.Start)
}
