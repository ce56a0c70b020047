package join

import (
	"cmp"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
)

const (
	// rowsPerBucket is the longest that a bucket's chain gets on average.
	rowsPerBucket = 4
	// mostPointReads is how many rows are read one by one. For more, a scan is cheaper.
	mostPointReads = 4
	// A search that passes over so many rows, and so many more for each that it finds, gives way to a scan.
	// That keeps a hot key linear when its records are far out of order.
	mostSkipped, skippedPerFound = 2 * chunkRows, 8
)

// rowIndex finds a key's rows in one side's store without a scan. For about 15 bytes a row it knows the hash of the key,
// the time and the sequence number, which is enough for a point read. While memory allows, it also has copies of the
// latest rows, which spare that read. The store has every row, so any part of the index can be evicted at any time.
//
// Rows have positions in order of arrival: a chunk's number times chunkRows, plus the row's place in the chunk.
// Each bucket of hashes is a chain from its latest row to its earliest. A link is the low 32 bits of a position.
type rowIndex struct {
	chunks []*chunk
	// firstChunk is the number of chunks[0].
	firstChunk int64
	// buckets holds the link to each bucket's latest row. Its length is zero or a power of two.
	buckets []uint32
	// kept is the position after the last row whose add has not been undone.
	kept *task.Int64State

	// sightings bounds the times of the rows that only the store has.
	sightings sightings
	// keysFrom is the time from which the index has a copy of every stored row's key.
	keysFrom int64
	// The chunks before these numbers have given up their values, and all of their copies.
	firstWithValues, firstWithCopies int64
	copiedBytes                      int

	found []candidate
}

// indexedRow is an encoded record with its place in the store.
type indexedRow struct {
	key, value     []byte
	time           int64
	hash, sequence uint32
}

// candidate is a row that a search has found. If value is nil it has to be read, and may turn out to be another key's.
type candidate struct {
	value    []byte
	time     int64
	sequence uint32
}

// newRowIndex returns an empty index of a store whose rows are joined up to the time newest, and all lie before storedBefore.
func newRowIndex(s *task.Step, newest, storedBefore int64) *rowIndex {
	return &rowIndex{
		firstChunk: 1, // So a link of zero is to no row.
		kept:       s.LocalInt64(0),
		sightings:  newSightings(newest, s.Layout().TaskCount(s.Node.Subtopology)),
		keysFrom:   storedBefore,
	}
}

func (x *rowIndex) endChunk() int64 { return x.firstChunk + int64(len(x.chunks)) }

func (x *rowIndex) lastChunk() *chunk {
	if len(x.chunks) == 0 {
		return nil
	}
	return x.chunks[len(x.chunks)-1]
}

// end returns the position after the last row. There must be a chunk.
func (x *rowIndex) end() int64 { return (x.endChunk()-1)*chunkRows + int64(x.lastChunk().count) }

func (x *rowIndex) bucket(hash uint32) *uint32 { return &x.buckets[hash&uint32(len(x.buckets)-1)] }

// add indexes a row that is being stored.
func (x *rowIndex) add(row *indexedRow) {
	x.catchUndo()
	c := x.lastChunk()
	if c == nil || !c.fits(row.time, row.sequence) {
		c = newChunk(c, row.time, row.sequence)
		x.chunks = append(x.chunks, c)
		x.copiedBytes += c.copiedBytes()
		x.fitBuckets()
	}
	position, bucket, before := x.end(), x.bucket(row.hash), c.copiedBytes()
	if !c.add(row, *bucket) {
		x.keysFrom = max(x.keysFrom, row.time+1)
	}
	*bucket = uint32(position)
	x.copiedBytes += c.copiedBytes() - before
	x.kept.Set(position + 1)
}

// catchUndo removes the rows of records that have failed.
func (x *rowIndex) catchUndo() {
	for len(x.chunks) > 0 && x.end() > x.kept.Get() {
		c := x.lastChunk()
		c.removeLast()
		e := c.entries[c.count]
		*x.bucket(e.hash) = e.earlier
		if c.count == 0 {
			x.copiedBytes -= c.copiedBytes()
			x.chunks = slices.Delete(x.chunks, len(x.chunks)-1, len(x.chunks))
			x.firstWithValues = min(x.firstWithValues, x.endChunk())
			x.firstWithCopies = min(x.firstWithCopies, x.endChunk())
		}
	}
}

// fitBuckets makes the chains anew if the number of rows has grown or shrunk by much.
func (x *rowIndex) fitBuckets() {
	needed := len(x.chunks) * chunkRows / rowsPerBucket
	if needed <= len(x.buckets) && len(x.buckets) <= 4*needed {
		return
	}
	count := min(needed, 1)
	for count < needed {
		count *= 2
	}
	x.buckets = make([]uint32, count)
	for n, c := range x.chunks {
		for i := range c.count {
			bucket := x.bucket(c.entries[i].hash)
			c.entries[i].earlier = *bucket
			*bucket = uint32((x.firstChunk+int64(n))*chunkRows + int64(i))
		}
	}
}

// follow returns the row that a link from a position leads to, or a nil chunk if that has been evicted. A link that
// is older than 2³² positions may lead into another bucket's chain instead, where no row has the hash that is sought.
func (x *rowIndex) follow(from int64, link uint32) (position int64, c *chunk, i int) {
	position = from - 1 - int64(uint32(from-1)-link)
	if position < x.firstChunk*chunkRows {
		return 0, nil, 0
	}
	return position, x.chunks[position/chunkRows-x.firstChunk], int(position % chunkRows)
}

// search finds a key's rows from first to last. The caller must scan the store for those dated up to scanThrough.
// The candidates are the later ones, in the store's order, and are valid until the index next changes.
func (x *rowIndex) search(key []byte, hash uint32, first, last int64) (scanThrough int64, later []candidate) {
	x.catchUndo()
	scanThrough = min(x.sightings.newest(hash), last)
	if !x.collect(key, hash, max(first, scanThrough+1), last) {
		return last, nil
	}
	later = x.found
	if len(later) <= 1 {
		return scanThrough, later
	}
	slices.Reverse(later) // Rows that arrived in order are now sorted.
	slices.SortFunc(later, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.sequence, b.sequence))
	})
	reads, lastRead := 0, int64(record.NoTime)
	for i := range later {
		if later[i].value == nil {
			reads++
			lastRead = later[i].time
		}
	}
	if reads > mostPointReads || reads > 0 && scanThrough >= first {
		scanThrough = lastRead
		for len(later) > 0 && later[0].time <= scanThrough {
			later = later[1:]
		}
	}
	return scanThrough, later
}

// collect sets found to a key's rows from first to last, latest arrival first. It reports false if it has given up.
func (x *rowIndex) collect(key []byte, hash uint32, first, last int64) bool {
	clear(x.found)
	x.found = x.found[:0]
	if len(x.chunks) == 0 || first > last {
		return true
	}
	passed := 0
	position, c, i := x.follow(x.end(), *x.bucket(hash))
	for c != nil && i < c.count && c.newestSoFar >= first {
		time := c.time(i)
		if c.entries[i].hash == hash && time >= first && time <= last && (!c.hasKey(i) || string(c.key(i)) == string(key)) {
			x.found = append(x.found, candidate{value: c.value(i), time: time, sequence: c.sequence(i)})
		}
		passed++
		if passed > mostSkipped+skippedPerFound*len(x.found) {
			return false
		}
		position, c, i = x.follow(position, c.entries[i].earlier)
	}
	return true
}

// eachKey passes visit the rows from a position on that are dated from first to last, until it returns false.
// It returns the position of the row that visit refused, if any. First may not be before keysFrom.
func (x *rowIndex) eachKey(from, first, last int64, visit func(key []byte, time int64, sequence uint32) bool) (next int64, done bool) {
	x.catchUndo()
	for number := max(from/chunkRows, x.firstChunk); number < x.endChunk(); number++ {
		c := x.chunks[number-x.firstChunk]
		if c.oldest > last {
			continue
		}
		for i := int(max(from-number*chunkRows, 0)); i < c.count; i++ {
			if time := c.time(i); time >= first && time <= last && !visit(c.key(i), time, c.sequence(i)) {
				return number*chunkRows + int64(i), false
			}
		}
	}
	return 0, true
}
