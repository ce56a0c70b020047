package join

const bucketBytes = 4

// entryBytes returns the index's memory without its copies.
func (x *rowIndex) entryBytes() int { return len(x.chunks)*chunkBytes + len(x.buckets)*bucketBytes }

// dropValuesBefore frees the values of the first chunks, as far as all of their rows are before a time.
func (x *rowIndex) dropValuesBefore(time int64) {
	for x.firstWithValues = max(x.firstWithValues, x.firstChunk); x.firstWithValues < x.endChunk(); x.firstWithValues++ {
		c := x.chunks[x.firstWithValues-x.firstChunk]
		if c.newest >= time {
			return
		}
		x.copiedBytes -= cap(c.values)
		c.values = nil
	}
}

// dropRowsBefore evicts the first chunks, as far as all of their rows are before a time at which no search will start.
func (x *rowIndex) dropRowsBefore(time int64) {
	for len(x.chunks) > 0 && x.chunks[0].newest < time {
		x.sightings.noteAll(x.chunks[0].newest)
		x.removeFirst()
	}
}

// dropOldestCopies frees the copies of the first chunk that may have any.
func (x *rowIndex) dropOldestCopies() {
	x.firstWithCopies = max(x.firstWithCopies, x.firstChunk)
	x.dropCopies(x.chunks[x.firstWithCopies-x.firstChunk])
	x.firstWithCopies++
}

func (x *rowIndex) dropCopies(c *chunk) {
	x.copiedBytes -= c.copiedBytes()
	x.keysFrom = max(x.keysFrom, c.newest+1)
	c.keys = nil
	c.values = nil
	c.ends = nil
	x.found = nil // It points into the copies.
}

// dropOldestRows evicts the first chunk, whose rows searches may still need.
func (x *rowIndex) dropOldestRows() {
	c := x.chunks[0]
	for i := range c.count {
		x.sightings.note(c.entries[i].hash, c.time(i))
	}
	x.removeFirst()
}

func (x *rowIndex) removeFirst() {
	x.dropCopies(x.chunks[0])
	x.chunks[0] = nil
	x.chunks = x.chunks[1:]
	x.firstChunk++
	x.fitBuckets()
}

// indexPair is the indexes of a join's two sides, as one cache of the task. So a busy side
// gives up its memory before a quiet one, whose few rows the busy side's records all search.
type indexPair struct{ left, right *rowIndex }

// Flush implements [typedstore.Cache], as do the methods below.
func (indexPair) Flush() error { return nil }

func (indexPair) Dirty() (rows, bytes int) { return 0, 0 }

func (p indexPair) Size() int {
	return p.left.entryBytes() + p.left.copiedBytes + p.right.entryBytes() + p.right.copiedBytes
}

// Trim evicts copies before entries, which save more for their size.
func (p indexPair) Trim(size int) {
	for p.Size() > size {
		switch {
		case p.left.copiedBytes > p.right.copiedBytes:
			p.left.dropOldestCopies()
		case p.right.copiedBytes > 0:
			p.right.dropOldestCopies()
		case len(p.left.chunks) > len(p.right.chunks):
			p.left.dropOldestRows()
		case len(p.right.chunks) > 0:
			p.right.dropOldestRows()
		default:
			return
		}
	}
}
