package window

import (
	"bytes"
	"math"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

const never = math.MaxInt64

// finals forwards each window once, when it closes. Closed rows never change, and
// leave in the store's order, so two numbers say which have left.
type finals struct {
	*windows
	// emitted is the place of the last row to leave, and emittedRows is how many
	// have left from that place.
	emitted, emittedRows *task.Int64State
	// first is at or before the place of the next row to leave.
	first, pending *task.Int64State
	backlog        *task.Backlog
	// result points to the key and the value of the row that is leaving.
	result record.Ref
	// bookmark saves counting through a crowded place again.
	bookmark struct {
		place, rows int64
		key         []byte
	}
}

func openFinals(w *windows) (*finals, error) {
	s := w.step
	f := &finals{
		windows: w, first: s.LocalInt64(never), pending: s.LocalInt64(0),
		emitted:     s.CommittedInt64(EmittedNumber(w.def.Name), record.NoTime),
		result:      record.Ref{Key: w.entries.Key.New(), Value: w.entries.Value.New()},
		emittedRows: s.CommittedInt64(EmittedRowsNumber(w.def.Name), 0),
	}
	w.finals = f
	err := f.countWaiting()
	s.ReportPending(f.pending)
	s.HoldWatermark(func() (int64, bool) { return f.first.Get(), f.pending.Get() > 0 })
	f.backlog = s.Backlog(w.clock, func() error { return f.releaseBatch(nil) }, f.first.Get)
	w.clock.OnIdle(w.idleTimeout, f.closeIdle)
	if f.due() {
		f.backlog.Resume()
	}
	return f, err
}

func (f *finals) closedBefore() int64 { return f.firstOpen(f.clock.Now()) }

func (f *finals) due() bool {
	return f.first.Get() < f.closedBefore() || f.first.Get() <= f.emitted.Get()
}

// waitingFrom returns the row key from which to look for the rows that have not left, from a place
// onwards. Of those found at the place of the last to leave, skip have left.
func (f *finals) waitingFrom(place int64) (key []byte, skip int64) {
	left, rows := f.emitted.Get(), f.emittedRows.Get()
	if b := &f.bookmark; b.key != nil && place == left && b.place == left && b.rows == rows {
		return b.key, 0
	}
	return f.store.Layout().FirstKey(place), rows
}

// countWaiting finds the rows that have not left, as the task starts.
func (f *finals) countWaiting() error {
	layout, left := f.store.Layout(), f.emitted.Get()
	key, skip := f.waitingFrom(left)
	for row, err := range f.store.ScanFrom(key) {
		if err != nil {
			return err
		}
		if place := layout.Place(layout.Bounds(row.Key)); place == left && skip > 0 {
			skip--
		} else {
			f.track(place, false, true)
		}
	}
	return nil
}

// release forwards the windows that have closed, with the headers of the record
// that closed them, if one did.
func (f *finals) release(headers []serde.Header) error {
	return f.backlog.Run(func() error { return f.releaseBatch(headers) })
}

func (f *finals) releaseBatch(headers []serde.Header) error {
	if !f.due() {
		return nil
	}
	scope := f.step.Scope()
	defer func(time int64) { scope.Time = time }(scope.Time)
	layout, left := f.store.Layout(), f.emitted.Get()
	key, skip := f.waitingFrom(f.first.Get())
	next, err := f.store.VisitClosed(key, f.openFrom(), func(row bytestore.Row) (bool, error) {
		place := layout.Place(layout.Bounds(row.Key))
		if place == left && skip > 0 {
			skip--
			return true, nil
		}
		if !f.backlog.Take() {
			f.bookmark.place, f.bookmark.rows, f.bookmark.key = f.emitted.Get(), f.emittedRows.Get(), bytes.Clone(row.Key)
			return false, nil
		}
		return true, f.emit(place, row, headers)
	})
	if err != nil {
		f.bookmark.key = nil
		return err
	}
	f.first.Set(next)
	return nil
}

func (f *finals) emit(place int64, row bytestore.Row, headers []serde.Header) error {
	layout := f.store.Layout()
	start, end := layout.Bounds(row.Key)
	time := f.resultTime(end, row.Time)
	f.step.Scope().Time = time
	err := f.step.Release(func() error {
		if err := f.store.Decode(row, f.result.Key, f.result.Value); err != nil {
			return err
		}
		f.result.Time = row.Time
		f.result.Headers = headers
		return f.forward(typedstore.Window{Start: start, End: end}, &f.result)
	}, func() record.Raw {
		return record.Raw{Key: layout.OutputKey(row.Key), Value: row.Value, Time: time}
	})
	if err != nil {
		return err
	}
	f.step.MarkActive()
	if place != f.emitted.Get() {
		f.emitted.Set(place)
		f.emittedRows.Set(0)
	}
	f.emittedRows.Add(1)
	f.pending.Add(-1)
	return nil
}
