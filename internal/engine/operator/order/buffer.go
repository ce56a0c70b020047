package order

import (
	"bytes"
	"math"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

const never = math.MaxInt64

// sweptRows bounds the rows that one tick deletes.
const sweptRows = 10_000

// buffer is the held records of one task, as bytes, so every write to it can be undone.
//
// With transactions a row is deleted as it leaves. Under at-least-once it is deleted a commit
// later. Otherwise a crash could keep its deletion, and lose what it did to the stores downstream.
type buffer struct {
	rows        *bytestore.Store
	deletesLate bool
	// oldest is at or before the time of every row that has yet to leave, and count is their number.
	oldest, count *task.Int64State
	// cursor is where the last batch stopped. One time can have more rows than a batch.
	cursor *timequeue.Cursor
	ahead  *readAhead
	// newestAtStart is the time of the last row from before this run. No later row can have the key of another.
	newestAtStart int64

	released *task.Int64State
	// deletable returns the time before which rows may be deleted. Those before sweepFrom have been.
	deletable func() int64
	sweepFrom *timequeue.Cursor
}

func openBuffer(s *task.Step, def *topology.Store) (*buffer, error) {
	b := &buffer{
		rows: s.Bytes(def), deletesLate: s.AtLeastOnce(),
		oldest: s.LocalInt64(never), count: s.LocalInt64(0), cursor: timequeue.NewCursor(s), ahead: newReadAhead(s),
		released: s.CommittedInt64(releasedNumber(def.Name), 0), sweepFrom: timequeue.NewCursor(s),
	}
	b.deletable = s.SafeDeleteTime(b.released.Get)
	if !b.deletesLate {
		// All that there is to sweep is what an earlier run under at-least-once has left.
		atStart := b.released.Get()
		b.deletable = func() int64 { return atStart }
	}
	sweeps := s.Batches(sweptRows)
	s.OnTick(func() error { return sweeps.Run(func() error { return b.sweep(sweeps) }) })
	s.ReportPending(b.count)

	var count int64
	for row, err := range b.rows.Scan(bytestore.Span{From: appendTime(nil, b.released.Get())}) {
		if err != nil {
			return nil, err
		}
		b.oldest.Set(min(b.oldest.Get(), row.Time))
		b.newestAtStart = row.Time
		count++
	}
	b.count.Set(count)
	return b, nil
}

// add holds a record, unless another has its row's key. A torn commit keeps rows and loses
// their sequence numbers. Its replay mostly gives each record its own row again.
func (b *buffer) add(rowKey, rowValue []byte, time int64) (held bool, err error) {
	if b.deletesLate {
		if row, found, err := b.rows.Get(rowKey); err != nil || found {
			return bytes.Equal(row.Value, rowValue), err
		}
	}
	put := b.rows.Put
	if time > b.newestAtStart {
		put = b.rows.PutNew
	}
	if err := put(rowKey, rowValue, time); err != nil {
		return false, err
	}
	b.ahead.added(bytestore.Row{Key: rowKey, Value: rowValue, Time: time})
	b.oldest.Set(min(b.oldest.Get(), time))
	b.count.Add(1)
	return true, nil
}

// drain offers the records from before the frontier to release, in order, until it refuses one.
// The caller must add none from before the frontier afterwards.
func (b *buffer) drain(frontier int64, release func(r record.Raw, tie []byte) (taken bool, err error)) error {
	if b.oldest.Get() >= frontier {
		return nil
	}
	if err := b.offer(frontier, release); err != nil {
		return err
	}
	b.released.Set(min(b.oldest.Get(), frontier))
	return nil
}

func (b *buffer) offer(frontier int64, release func(record.Raw, []byte) (bool, error)) error {
	var lastLeft []byte
	from := func() []byte { return b.nextKey(lastLeft) }
	for {
		row, found, err := b.ahead.first(b.rows, from)
		if err != nil {
			return err
		}
		if !found {
			break
		}
		b.oldest.Set(row.Time)
		if row.Time >= frontier {
			return nil
		}
		r, tie, ok := parseRow(row)
		if !ok {
			return formatError(b.rows.Name)
		}
		taken, err := release(r, tie)
		if err != nil {
			return err
		}
		if !taken {
			b.cursor.Set(row.Key)
			return nil
		}
		if err := b.remove(row); err != nil {
			return err
		}
		lastLeft = row.Key
	}
	b.oldest.Set(never)
	b.count.Set(0)
	return nil
}

// nextKey returns a key after those of the rows that have left, and at or before all others.
// LastLeft is nil if no row has left in this batch.
func (b *buffer) nextKey(lastLeft []byte) []byte {
	if lastLeft != nil {
		return append(bytes.Clone(lastLeft), 0)
	}
	from := appendTime(nil, b.oldest.Get())
	if bytes.Compare(b.cursor.Get(), from) > 0 {
		return b.cursor.Get()
	}
	return from
}

func (b *buffer) remove(row bytestore.Row) error {
	b.ahead.firstLeft()
	b.count.Set(max(b.count.Get()-1, 0)) // Under at-least-once, a row can leave twice.
	if b.deletesLate {
		return nil
	}
	return b.rows.Delete(row.Key, row.Time)
}

// sweep deletes the rows that left in earlier commits.
func (b *buffer) sweep(batch *task.Batches) error {
	end := appendTime(nil, b.deletable())
	if bytes.Compare(b.sweepFrom.Get(), end) >= 0 {
		return nil
	}
	for row, err := range b.rows.Scan(bytestore.Span{From: b.sweepFrom.Get(), To: end}) {
		if err != nil {
			return err
		}
		if !batch.Take() {
			b.sweepFrom.Set(row.Key)
			return nil
		}
		if err := b.rows.Delete(row.Key, row.Time); err != nil {
			return err
		}
	}
	b.sweepFrom.Set(end)
	return nil
}
