package bytestore

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// seeker is an iterator that serves gets until the next write. Pebble's own Get
// opens every file afresh, and never asks the filters of the last level.
type seeker struct {
	// spare is an iterator that the last scan has left for the next. closings tells a scan whether its own is still current.
	spare    *pebble.Iterator
	closings uint64

	iter  *pebble.Iterator
	seeks uint64
	// unfiltered counts the iterators that do without those filters, because they
	// have outgrown the cache and cost more to read than they save.
	unfiltered int
}

const (
	thrashingSeeks, thrashingBytes = 64, 32 << 10
	unfilteredIterators            = 200
)

// get returns a key's value, or nil, in the key's own memory. Any goroutine may call it.
func (d *disk) get(key []byte) ([]byte, error) {
	data, closer, err := d.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, d.fail(err)
	}
	return append(key[:0], data...), closer.Close()
}

// seek is get for the state's own goroutine.
func (d *disk) seek(key []byte) (_ []byte, err error) {
	s := &d.seeker
	if s.iter == nil {
		s.iter, err = d.db.NewIter(&pebble.IterOptions{UseL6Filters: s.unfiltered == 0})
		if err != nil {
			return nil, d.fail(err)
		}
	}
	s.seeks++
	if !s.iter.SeekPrefixGE(key) {
		return nil, d.fail(s.iter.Error())
	}
	data, err := s.iter.ValueAndErr()
	return append(key[:0], data...), d.fail(err)
}

// closeSeeker must come before each write to Pebble, which the open iterators would not see,
// and before each commit, which moves the rows of a scan in progress.
func (d *disk) closeSeeker() {
	s := &d.seeker
	s.closings++
	if s.spare != nil {
		d.closeIterator(s.spare)
		s.spare = nil
	}
	if s.iter == nil {
		return
	}
	stats := s.iter.Stats().InternalStats
	if s.unfiltered > 0 {
		s.unfiltered--
	} else if s.seeks >= thrashingSeeks && (stats.BlockBytes-stats.BlockBytesInCache)/s.seeks > thrashingBytes {
		s.unfiltered = unfilteredIterators
	}
	d.closeIterator(s.iter)
	s.iter = nil
	s.seeks = 0
}

func (d *disk) closeIterator(iter *pebble.Iterator) {
	if d.err() != nil {
		d.unclosed = append(d.unclosed, iter)
	} else {
		_ = d.fail(iter.Close())
	}
}

// scanOwn is scan for the state's own goroutine, between two of Pebble's keys. It
// uses the last scan's iterator, whose files are open. End the cursor with endOwnScan.
func (d *disk) scanOwn(from, to []byte, reverse bool) (diskCursor, error) {
	if err := d.err(); err != nil {
		return diskCursor{}, err
	}
	c := diskCursor{disk: d, iter: d.seeker.spare, reverse: reverse, closings: d.seeker.closings}
	if c.iter != nil {
		d.seeker.spare = nil
		c.iter.SetBounds(from, to)
		return c, nil
	}
	var err error
	c.iter, err = d.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	return c, d.fail(err)
}

func (d *disk) endOwnScan(c *diskCursor) {
	if s := &d.seeker; s.spare == nil && c.closings == s.closings && d.err() == nil {
		s.spare = c.iter
	} else {
		c.close()
	}
}
