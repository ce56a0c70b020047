package join

import (
	"bytes"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

const (
	// sweepBatch bounds the expired rows that one record or tick removes.
	sweepBatch = 1024
	// fewestForRangeDeletion keeps a quiet join from filling Pebble with range deletions, which every read pays for.
	fewestForRangeDeletion = 256
)

// sweeper removes the segments of one side that have wholly expired.
//
// A sweep takes some segments, and gives each of their rows a tombstone in the changelog, over several batches. The rows'
// keys come from the index if it has them all, and else from a scan. At its end one range deletion removes the rows locally.
// If the task stops before that, its next sweep finds the rows again, and repeats their tombstones.
type sweeper struct {
	side *recent
	// safeTime is the time before which rows may be removed. It may trail the horizon.
	safeTime func() int64
	// No row is before the time start. A sweep is in progress while end is after it. Both are starts of segments.
	start, end *task.Int64State
	// removed counts the sweep's rows. It goes on from a position in the index, or from a key in the store.
	removed, position *task.Int64State
	cursor            sweepCursor
	rowKey            []byte
}

func newSweeper(s *task.Step, side *recent) *sweeper {
	w := &sweeper{
		side: side, safeTime: s.SafeDeleteTime(side.horizon), cursor: sweepCursor{keys: [][]byte{nil}, moves: s.LocalInt64(0)},
		start: s.LocalInt64(0), end: s.LocalInt64(0), removed: s.LocalInt64(0), position: s.LocalInt64(0),
	}
	s.OnTick(func() error {
		w.cursor.settle()
		return w.sweep()
	})
	return w
}

// sweep removes a batch of rows, if any have expired.
func (w *sweeper) sweep() error {
	if w.start.Get() == w.end.Get() && !w.begin() {
		return nil
	}
	batch := w.batchFromStore
	if w.side.index.keysFrom <= w.start.Get() {
		batch = w.batchFromIndex
	}
	if done, err := batch(); err != nil || !done {
		return err
	}
	if w.removed.Get() > fewestForRangeDeletion {
		w.side.rows.DropSpan(w.span())
	}
	w.start.Set(w.end.Get())
	w.side.index.dropRowsBefore(w.end.Get())
	return nil
}

// begin starts a sweep, if a segment has expired since the last.
func (w *sweeper) begin() bool {
	safeTime := w.safeTime()
	if safeTime < w.start.Get()+w.side.width {
		return false
	}
	w.end.Set(safeTime - safeTime%w.side.width)
	w.removed.Set(0)
	w.position.Set(0)
	w.cursor.set(w.span().From)
	return true
}

func (w *sweeper) span() bytestore.Span {
	return bytestore.Span{From: appendTime(nil, w.start.Get()/w.side.width), To: appendTime(nil, w.end.Get()/w.side.width)}
}

func (w *sweeper) batchFromIndex() (done bool, err error) {
	taken := int64(0)
	next, done := w.side.index.eachKey(w.position.Get(), w.start.Get(), w.end.Get()-1, func(key []byte, time int64, sequence uint32) bool {
		if taken == sweepBatch {
			return false
		}
		w.rowKey = w.side.appendRowKey(w.rowKey[:0], key, time, sequence)
		err = w.remove(w.rowKey, time, taken)
		taken++
		return err == nil
	})
	w.removed.Add(taken)
	w.position.Set(next)
	return done, err
}

func (w *sweeper) batchFromStore() (done bool, err error) {
	span, taken := w.span(), int64(0)
	span.From = w.cursor.get()
	done = true
	for row, err := range w.side.rows.Scan(span) {
		if err != nil {
			return false, err
		}
		if taken == sweepBatch {
			w.cursor.set(row.Key)
			done = false
			break
		}
		if err := w.remove(row.Key, row.Time, taken); err != nil {
			return false, err
		}
		taken++
	}
	w.removed.Add(taken)
	return done, nil
}

// remove takes a row that follows so many others in its batch.
func (w *sweeper) remove(rowKey []byte, time, earlier int64) error {
	if w.removed.Get()+earlier < fewestForRangeDeletion {
		return w.side.rows.Delete(rowKey, time)
	}
	return w.side.rows.LogDelete(rowKey, time)
}

// sweepCursor is the key at which a scan goes on. An undo takes it back to exactly where it was. If it went
// back to the start, where the rows still are, a sweep among failing records might never end.
type sweepCursor struct {
	// keys holds the key after each move, from the one numbered first on.
	keys  [][]byte
	first int64
	moves *task.Int64State
}

func (c *sweepCursor) get() []byte { return c.keys[c.moves.Get()-c.first] }

func (c *sweepCursor) set(key []byte) {
	c.moves.Add(1)
	c.keys = append(c.keys[:c.moves.Get()-c.first], bytes.Clone(key))
}

// settle forgets the earlier keys. Call it between records, when no move can be undone any more.
func (c *sweepCursor) settle() {
	if c.moves.Get() > c.first {
		c.keys = [][]byte{c.get()}
		c.first = c.moves.Get()
	}
}
