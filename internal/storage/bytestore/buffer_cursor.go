package bytestore

import (
	"bytes"
	"slices"
)

// scan reads a span from the table and from Pebble. It is for the state's own goroutine, which may not commit until it ends.
func (b *writeBuffer) scan(store uint16, span Span) (rowCursor, error) {
	from, to := diskBounds(store, span)
	overlaps := func(dropped Span) bool {
		return bytes.Compare(dropped.From, to) < 0 && bytes.Compare(from, dropped.To) < 0
	}
	if slices.ContainsFunc(b.dropped, overlaps) { // Only a spill removes those rows from Pebble.
		if err := b.spill(); err != nil {
			return nil, err
		}
	}
	older, err := b.scanOwn(from, to, span.Reverse)
	if err != nil {
		return nil, err
	}
	// A scan inside this one may spill, which gives the buffer a new table and leaves this copy whole.
	places := b.table.between(store, from, to)
	return &bufferCursor{diskCursor: older, table: b.table, places: places}, nil
}

// bufferCursor merges the table's rows with Pebble's, which they override.
type bufferCursor struct {
	diskCursor
	table table
	// places holds the table's rows that are still to come.
	places []place
	// older is Pebble's next row, if it has been read and there is one.
	older             Row
	hasRead, hasOlder bool
}

func (c *bufferCursor) next() (Row, bool) {
	for {
		if !c.hasRead {
			c.older, c.hasOlder = c.diskCursor.next()
			c.hasRead = true
		}
		key, stamped, buffered := c.peek()
		if c.err != nil || !buffered && !c.hasOlder {
			return Row{}, false
		}
		order := c.compare(key, buffered)
		if order >= 0 {
			c.hasRead = false
		}
		if order > 0 {
			return c.older, true
		}
		c.pop()
		if len(stamped) > 0 {
			return diskRow(key, stamped), true
		}
	}
}

// compare is negative if the table's row comes before Pebble's. One of them may be missing.
func (c *bufferCursor) compare(key []byte, buffered bool) int {
	switch {
	case !buffered:
		return 1
	case !c.hasOlder:
		return -1
	case c.reverse:
		return bytes.Compare(c.older.Key, key)
	}
	return bytes.Compare(key, c.older.Key)
}

// peek returns the table's next row, which may be a delete.
func (c *bufferCursor) peek() (key, stamped []byte, found bool) {
	for ; len(c.places) > 0; c.pop() {
		p := c.places[0]
		if c.reverse {
			p = c.places[len(c.places)-1]
		}
		if c.table.live(p) {
			key, stamped = c.table.row(p)
			return slices.Clip(key[idSize:]), slices.Clip(stamped), true
		}
	}
	return nil, nil, false
}

func (c *bufferCursor) pop() {
	if c.reverse {
		c.places = c.places[:len(c.places)-1]
	} else {
		c.places = c.places[1:]
	}
}

func (c *bufferCursor) close() { c.disk.endOwnScan(&c.diskCursor) }
