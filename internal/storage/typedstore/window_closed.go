package typedstore

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Visitor is given a row, which is valid until it returns, and reports whether it has taken it.
type Visitor func(bytestore.Row) (taken bool, err error)

// VisitClosed shows visit the rows from a row key on that are placed before openFrom, in order, until it leaves one. It returns
// a place at or before that of the first row which was not taken, or the largest int64 if there is none.
//
// Those rows must never change again, and no later call may ask for an earlier place than the one returned.
func (s *AnyWindows) VisitClosed(from []byte, openFrom int64, visit Visitor) (next int64, err error) {
	if s.byKey != nil {
		return s.byKey.visitClosed(from, openFrom, visit)
	}
	return s.visitStored(s.ScanFrom(from), openFrom, visit)
}

func (s *AnyWindows) visitStored(rows Rows, openFrom int64, visit Visitor) (next int64, err error) {
	for row, err := range rows {
		if err != nil {
			return 0, err
		}
		place := s.layout.placeOf(row.Key)
		if place >= openFrom {
			return place, nil
		}
		if taken, err := visit(row); !taken || err != nil {
			return place, err
		}
	}
	return noPlace, nil
}

// closedRow repeats what orders the rows of one place, so that sorting reads none.
type closedRow struct {
	start int64
	key   string
	row   *WindowRow
}

func compareClosed(a, b closedRow) int {
	return cmp.Or(cmp.Compare(a.start, b.start), strings.Compare(a.key, b.key))
}

func (c *WindowCache) visitClosed(from []byte, openFrom int64, visit Visitor) (next int64, err error) {
	place := c.store.layout.placeOf(from)
	if place < c.completeFrom {
		next, err = c.visitEvicted(from, openFrom, visit)
		if err != nil || next < openFrom {
			return next, err
		}
		if openFrom <= c.completeFrom {
			_, cached := c.closing.first(openFrom)
			return min(next, cached), nil
		}
		place = c.completeFrom
	}
	for {
		if len(c.closed) == 0 {
			if _, next := c.closing.first(place); next >= openFrom {
				return next, nil
			}
			c.takeClosed(place)
			slices.SortFunc(c.closed, compareClosed)
		}
		place = c.place(c.closed[0].row)
		if finished, err := c.visitCached(from, visit); !finished || err != nil {
			return place, err
		}
		c.forgetClosed()
	}
}

// visitEvicted visits the closed places at which the cache may lack rows. It writes those that it has, and scans.
func (c *WindowCache) visitEvicted(from []byte, openFrom int64, visit Visitor) (next int64, err error) {
	layout := &c.store.layout
	place := layout.placeOf(from)
	for {
		for _, closed := range c.closed {
			if err := c.writeIfChanged(closed.row); err != nil {
				return 0, err
			}
		}
		c.forgetClosed()
		if _, next := c.closing.first(place); next >= min(openFrom, c.completeFrom) {
			break
		}
		c.takeClosed(place)
	}
	return c.store.visitStored(c.rows.bytes.Scan(bytestore.Span{From: from, To: layout.FirstKey(c.completeFrom)}), openFrom, visit)
}

// takeClosed moves the rows of the earliest place at or after from out of the closing queue, and into closed.
func (c *WindowCache) takeClosed(from int64) {
	c.scope.UnrecoverableWrites++ // Undoing a record could open the place again.
	k, place := c.closing.first(from)
	for next := place; next == place; {
		c.settleAt(k, place)
		i := k.Search(place)
		for ; i < len(k.rows) && k.rows[i].place == place; i++ {
			c.closed = append(c.closed, closedRow{start: k.rows[i].row.Start, key: k.encoded, row: k.rows[i].row})
		}
		c.closing.moveFirst(i)
		k, next = c.closing.first(from)
	}
}

// keptClosed is the most room that closed keeps between places.
const keptClosed = 1024

func (c *WindowCache) forgetClosed() {
	clear(c.closed)
	c.closed = c.closed[:0]
	if cap(c.closed) > keptClosed {
		c.closed = nil
	}
}

// visitCached visits the present rows in closed, from a row key on.
func (c *WindowCache) visitCached(from []byte, visit Visitor) (finished bool, err error) {
	c.scope.UnrecoverableWrites++ // The rows cannot be visited again once all have been.
	first, _ := slices.BinarySearchFunc(c.closed, from, func(closed closedRow, from []byte) int {
		return bytes.Compare(c.rowKey(closed.row), from)
	})
	// A step downstream may look rows up, which uses the cache's own buffers.
	stored := &c.visited
	for _, closed := range c.closed[first:] {
		row := closed.row
		if !row.Present {
			continue
		}
		encoded, err := c.encode(row)
		if err != nil {
			return false, err
		}
		*stored = bytestore.Row{Key: append(stored.Key[:0], c.rowKey(row)...), Value: encoded, Time: row.Time}
		if taken, err := visit(*stored); !taken || err != nil {
			return false, err
		}
	}
	return true, nil
}
