package join

import (
	"math"
	"unsafe"
)

const (
	// chunkRows is as many rows as a chunk's one-byte sequence offsets can tell apart.
	chunkRows = 256
	// chunkBytes is the memory of a chunk without its copies.
	chunkBytes = int(unsafe.Sizeof(chunk{}))
	// mostCopiedBytes bounds the keys and values that one chunk copies.
	mostCopiedBytes = 4 << 20
)

// chunk is a run of a [rowIndex]'s rows, in order of arrival. They are evicted together.
type chunk struct {
	// The first len(ends) rows have copies of their keys. They have copies of their values too, unless values is nil.
	keys, values []byte
	ends         []copyEnds

	count int
	// oldest and newest bound the rows' times. newestSoFar also covers every earlier chunk.
	oldest, newest, newestSoFar int64
	// A row's time and sequence number are kept as offsets from the first row's.
	baseTime     int64
	baseSequence uint32
	entries      [chunkRows]indexEntry
	sequences    [chunkRows]uint8
}

// indexEntry is one row. Earlier links to the row before it in its bucket.
type indexEntry struct {
	hash, earlier uint32
	timeOffset    int32
}

// copyEnds is where a row's copies end in a chunk's keys and values.
type copyEnds struct{ key, value uint32 }

// newChunk returns a chunk for rows from the given one on. Previous may be nil.
func newChunk(previous *chunk, time int64, sequence uint32) *chunk {
	c := &chunk{oldest: time, newest: time, newestSoFar: time, baseTime: time, baseSequence: sequence, values: []byte{}}
	if previous != nil {
		c.newestSoFar = max(time, previous.newestSoFar)
		// With an eighth to spare, rows like the previous chunk's seldom have to be moved.
		c.keys = make([]byte, 0, len(previous.keys)+len(previous.keys)/8)
		c.values = make([]byte, 0, len(previous.values)+len(previous.values)/8)
		c.ends = make([]copyEnds, 0, len(previous.ends))
	}
	return c
}

// fits reports whether the chunk has room for a row, and can express its time and sequence number.
func (c *chunk) fits(time int64, sequence uint32) bool {
	offset := time - c.baseTime
	return c.count < chunkRows && sequence-c.baseSequence <= math.MaxUint8 && offset == int64(int32(offset))
}

// add appends a row that fits, and reports whether it has copied its key and value.
func (c *chunk) add(row *indexedRow, earlier uint32) (copied bool) {
	copied = len(c.ends) == c.count && c.values != nil && len(c.keys)+len(c.values)+len(row.key)+len(row.value) <= mostCopiedBytes
	if copied {
		c.keys = append(c.keys, row.key...)
		c.values = append(c.values, row.value...)
		c.ends = append(c.ends, copyEnds{key: uint32(len(c.keys)), value: uint32(len(c.values))})
	}
	c.entries[c.count] = indexEntry{hash: row.hash, earlier: earlier, timeOffset: int32(row.time - c.baseTime)}
	c.sequences[c.count] = uint8(row.sequence - c.baseSequence)
	c.count++
	c.oldest = min(c.oldest, row.time)
	c.newest = max(c.newest, row.time)
	c.newestSoFar = max(c.newestSoFar, row.time)
	return copied
}

// removeLast takes back the last add. The bounds of the times stay, as they may be too wide.
func (c *chunk) removeLast() {
	c.count--
	if len(c.ends) <= c.count {
		return
	}
	start := c.copyStart(c.count)
	c.ends = c.ends[:c.count]
	c.keys = c.keys[:start.key]
	if c.values != nil {
		c.values = c.values[:start.value]
	}
}

func (c *chunk) time(i int) int64 { return c.baseTime + int64(c.entries[i].timeOffset) }

func (c *chunk) sequence(i int) uint32 { return c.baseSequence + uint32(c.sequences[i]) }

func (c *chunk) copyStart(i int) copyEnds {
	if i == 0 {
		return copyEnds{}
	}
	return c.ends[i-1]
}

func (c *chunk) hasKey(i int) bool { return i < len(c.ends) }

func (c *chunk) key(i int) []byte { return c.keys[c.copyStart(i).key:c.ends[i].key] }

// value returns nil if the row's value has no copy.
func (c *chunk) value(i int) []byte {
	if !c.hasKey(i) || c.values == nil {
		return nil
	}
	return c.values[c.copyStart(i).value:c.ends[i].value:c.ends[i].value]
}

// copiedBytes returns the memory of the copies.
func (c *chunk) copiedBytes() int {
	return cap(c.keys) + cap(c.values) + cap(c.ends)*int(unsafe.Sizeof(copyEnds{}))
}
