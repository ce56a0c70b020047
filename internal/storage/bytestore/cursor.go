package bytestore

import "github.com/cockroachdb/pebble/v2"

// diskCursor walks a span of one store.
type diskCursor struct {
	disk    *disk
	iter    *pebble.Iterator
	reverse bool
	started bool
	err     error
	// closings is the seeker's count when a scan of the state's own goroutine began.
	closings uint64
}

// diskBounds returns a store's span as Pebble's keys.
func diskBounds(id uint16, span Span) (from, to []byte) {
	from = diskKey(make([]byte, 0, idSize+len(span.From)), id, span.From)
	if span.To == nil {
		return from, diskKey(nil, id+1, nil)
	}
	return from, diskKey(make([]byte, 0, idSize+len(span.To)), id, span.To)
}

func (d *disk) scan(id uint16, span Span) (rowCursor, error) {
	if err := d.err(); err != nil {
		return nil, err
	}
	from, to := diskBounds(id, span)
	iter, err := d.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return nil, d.fail(err)
	}
	return &diskCursor{disk: d, iter: iter, reverse: span.Reverse}, nil
}

func (c *diskCursor) next() (Row, bool) {
	var ok bool
	switch {
	case c.started && c.reverse:
		ok = c.iter.Prev()
	case c.started:
		ok = c.iter.Next()
	case c.reverse:
		ok = c.iter.Last()
	default:
		ok = c.iter.First()
	}
	c.started = true
	err := c.iter.Error()
	if ok {
		var stamped []byte
		stamped, err = c.iter.ValueAndErr()
		if err == nil {
			return diskRow(c.iter.Key()[idSize:], stamped), true
		}
	}
	c.err = c.disk.fail(err)
	return Row{}, false
}

func (c *diskCursor) failure() error { return c.err }

func (c *diskCursor) close() { _ = c.disk.fail(c.iter.Close()) }
