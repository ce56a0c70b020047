package order

import (
	"bytes"
	"slices"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

const (
	// readAheadBytes bounds a [readAhead], unless one row is larger.
	readAheadBytes = 64 << 10
	// rowOverhead estimates the memory of a row beyond its key and value.
	rowOverhead = 128
)

// readAhead has copies of the next rows to leave a buffer. A record often releases just one
// other, and a scan of the store for each would cost more than all the rest of its work.
//
// Its rows are always the first of those that have yet to leave, with no gap. It may have none.
type readAhead struct {
	rows  []bytestore.Row
	bytes int
	// complete says that no row comes after these.
	complete bool
	// kept counts the changes that were not undone.
	changes int64
	kept    *task.Int64State
}

func newReadAhead(s *task.Step) *readAhead {
	a := &readAhead{kept: s.LocalInt64(0)}
	s.Cache(a)
	return a
}

// beginChange forgets the rows if an earlier change has been undone in the store.
func (a *readAhead) beginChange() {
	if a.kept.Get() != a.changes {
		a.forget()
	}
	a.changes++
	a.kept.Set(a.changes)
}

func (a *readAhead) forget() {
	a.rows = nil
	a.bytes = 0
	a.complete = false
}

// added takes note of a row that has been put in the store.
func (a *readAhead) added(row bytestore.Row) {
	a.beginChange()
	at, present := slices.BinarySearchFunc(a.rows, row.Key, func(r bytestore.Row, key []byte) int { return bytes.Compare(r.Key, key) })
	switch {
	case present:
		a.forget()
	case at < len(a.rows) || a.complete:
		a.insert(at, row)
	}
}

// insert adds a copy of a row, and then drops the last rows that do not fit.
func (a *readAhead) insert(at int, row bytestore.Row) {
	both := slices.Concat(row.Key, row.Value)
	a.rows = slices.Insert(a.rows, at, bytestore.Row{Key: both[:len(row.Key):len(row.Key)], Value: both[len(row.Key):], Time: row.Time})
	a.bytes += footprint(row)
	for last := len(a.rows) - 1; a.bytes > readAheadBytes && last > 0; last-- {
		a.bytes -= footprint(a.rows[last])
		a.rows = slices.Delete(a.rows, last, last+1)
		a.complete = false
	}
}

func footprint(row bytestore.Row) int { return rowOverhead + len(row.Key) + len(row.Value) }

// first returns the next row to leave. If it has none, it reads the store from the key that from returns.
func (a *readAhead) first(store *bytestore.Store, from func() []byte) (row bytestore.Row, found bool, err error) {
	a.beginChange()
	if len(a.rows) == 0 && !a.complete {
		err = a.fill(store, from())
	}
	if err != nil || len(a.rows) == 0 {
		return row, false, err
	}
	return a.rows[0], true, nil
}

func (a *readAhead) fill(store *bytestore.Store, from []byte) error {
	for row, err := range store.Scan(bytestore.Span{From: from}) {
		if err != nil {
			return err
		}
		if len(a.rows) > 0 && a.bytes+footprint(row) > readAheadBytes {
			return nil
		}
		a.insert(len(a.rows), row)
	}
	a.complete = true
	return nil
}

// firstLeft takes note that the row which first returned has left.
func (a *readAhead) firstLeft() {
	a.beginChange()
	if len(a.rows) > 0 { // Or they have been forgotten meanwhile.
		a.bytes -= footprint(a.rows[0])
		a.rows[0] = bytestore.Row{}
		a.rows = a.rows[1:]
	}
}

// Flush implements [typedstore.Cache], as do the methods below.
func (*readAhead) Flush() error { return nil }

func (*readAhead) Dirty() (rows, bytes int) { return 0, 0 }

func (a *readAhead) Size() int { return a.bytes }

func (a *readAhead) Trim(size int) {
	if a.bytes > size {
		a.forget()
	}
}
