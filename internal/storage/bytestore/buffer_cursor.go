package bytestore

import (
	"bytes"
	"slices"
)

// scan reads a span from the table and from Pebble. It is for the state's own goroutine.
func (b *writeBuffer) scan(store uint16, span Span) (rowCursor, error) {
	c := &bufferCursor{buffer: b, store: store}
	c.from, c.to = diskBounds(store, span)
	if err := c.open(span.Reverse); err != nil {
		return nil, err
	}
	return c, nil
}

// bufferCursor merges the table's rows with Pebble's, which they override.
type bufferCursor struct {
	diskCursor
	buffer *writeBuffer
	store  uint16
	// from and to bound the keys that are still to come, as Pebble has them.
	from, to []byte
	// places holds the table's rows among those.
	places []place
	// older is Pebble's next row, if it has been read and there is one.
	older             Row
	hasRead, hasOlder bool
}

func (c *bufferCursor) open(reverse bool) error {
	b := c.buffer
	overlaps := func(dropped Span) bool {
		return bytes.Compare(dropped.From, c.to) < 0 && bytes.Compare(c.from, dropped.To) < 0
	}
	if slices.ContainsFunc(b.dropped, overlaps) { // Only a spill removes those rows from Pebble.
		if err := b.spill(); err != nil {
			return err
		}
	}
	older, err := b.scanOwn(c.from, c.to, reverse)
	if err != nil {
		return err
	}
	c.diskCursor = older
	c.places = b.table.between(c.store, c.from, c.to)
	c.hasRead = false
	return nil
}

func (c *bufferCursor) next() (Row, bool) {
	// A commit or a spill during the scan has moved rows, so it goes on from its last key.
	if c.closings != c.disk.seeker.closings && c.err == nil {
		stale := c.diskCursor
		c.err = c.open(c.reverse)
		if c.err == nil {
			stale.close()
		}
	}
	if c.err != nil {
		return Row{}, false
	}
	row, found := c.nextRow()
	switch {
	case found && c.reverse:
		c.to = diskKey(c.to[:0], c.store, row.Key)
	case found:
		c.from = append(diskKey(c.from[:0], c.store, row.Key), 0)
	}
	return row, found
}

func (c *bufferCursor) nextRow() (Row, bool) {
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
		if c.buffer.table.live(p) {
			key, stamped = c.buffer.table.row(p)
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
