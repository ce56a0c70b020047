package window

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// Sliding windows exist only where their contents differ. A record at time t ends
// the window [t-size, t]. It is also the last to be left out of [t+1, t+1+size],
// the window that follows it, which exists once a record falls there. A new window
// starts as a copy of the neighbour that has the same earlier records.
//
// Updates come in Java's order, which differs for a record so close to the epoch
// that its window is clamped to [0, size].

func (w *windows) slide(e *operator.Event) (err error) {
	if e.Time < w.earliestOpen {
		return nil // Even a window that starts at the record has closed.
	}
	ownStart := e.Time - w.size
	earliest := max(ownStart-w.size, w.Floor())
	w.ofKey, err = w.cache.Open(e.Key, typedstore.Period{First: earliest, Last: e.Time + 1})
	if err != nil {
		return err
	}
	lastStart, err := w.countAtOnce(e)
	if err != nil {
		return err
	}
	follower, err := w.followerOf(e, earliest)
	if err != nil {
		return err
	}
	if ownStart < 0 {
		return w.slideAtEpoch(e, follower, lastStart)
	}
	own, before := w.ofKey.Latest(ownStart, ownStart), w.ofKey.Latest(earliest, ownStart-1)
	previous := previousTime(e, own, before)
	followsPrevious := w.firstToFollow(e, previous)
	if err := w.updateRows(e, w.ofKey.Search(ownStart), w.ofKey.Search(lastStart+1)); err != nil {
		return err
	}
	if followsPrevious {
		if err := w.update(e, previous+1); err != nil {
			return err
		}
	}
	if own == nil {
		if previous < ownStart {
			before = nil
		}
		if err := w.endWindow(e, before); err != nil {
			return err
		}
	}
	return w.follow(e, follower)
}

func (w *windows) slideAtEpoch(e *operator.Event, follower seed, lastStart int64) error {
	previous := previousTime(e, w.ofKey.Latest(0, 0), nil)
	followsPrevious := w.firstToFollow(e, previous)
	for i, end := w.ofKey.Search(1), w.ofKey.Search(lastStart+1); i < end; i++ {
		if err := w.updateRow(e, w.ofKey.At(i)); err != nil {
			return err
		}
	}
	if err := w.follow(e, follower); err != nil {
		return err
	}
	if followsPrevious {
		if err := w.update(e, previous+1); err != nil {
			return err
		}
	}
	return w.update(e, 0)
}

// countAtOnce adds an event to all the open windows after its own in one step, if the aggregate is a count and the cache can.
// It returns the latest start of a window that is still to be given the event.
func (w *windows) countAtOnce(e *operator.Event) (lastStart int64, err error) {
	if !w.counts {
		return e.Time, nil
	}
	first := max(e.Time-w.size+1, w.earliestOpen, 1)
	counted, err := w.cache.CountFrom(w.ofKey, first, e.Time, e.Headers)
	if !counted {
		return e.Time, err
	}
	w.took = true
	return first - 1, nil
}

// updateRows adds an event to the key's windows from one index up to another, latest first.
// A hot key has thousands, so one that has already changed in this commit costs little more than the aggregator.
func (w *windows) updateRows(e *operator.Event, from, to int) (err error) {
	quick := w.cache.BeginRun(to - from)
	for i := to - 1; i >= from && err == nil; i-- {
		row := w.ofKey.At(i)
		if !quick || !row.Dirty() || !row.Present || !w.accepts(row.Start) {
			err = w.updateRow(e, row)
			continue
		}
		time := max(row.Time, e.Time)
		err = e.Fold(row.Value, true)
		if err == nil {
			w.cache.Resave(row, time, e.Headers)
		} else {
			err = w.settle(e, row, err, time)
		}
	}
	return err
}

// updateRow adds an event to a window, if it exists and has not closed.
func (w *windows) updateRow(e *operator.Event, row *typedstore.WindowRow) error {
	if !row.Present || !w.accepts(row.Start) {
		return nil
	}
	if err := w.cache.EditRow(row); err != nil {
		return err
	}
	return w.fold(e, row)
}

// previousTime returns the time of the key's last record before an event, from the window that
// the event ends and the one before that. Either may be nil.
func previousTime(e *operator.Event, own, before *typedstore.WindowRow) int64 {
	switch {
	case own != nil && own.Time == e.Time: // An earlier record of this time has made the window that follows the previous.
		return record.NoTime
	case before != nil && before.Time < e.Time:
		return before.Time
	case own != nil && own.Time < e.Time:
		return own.Time
	}
	return record.NoTime
}

// firstToFollow reports whether an event is the first to fall in the window that follows the key's previous record.
func (w *windows) firstToFollow(e *operator.Event, previous int64) bool {
	start := previous + 1
	return previous != record.NoTime && start+w.size >= e.Time && w.ofKey.Latest(start, start) == nil
}

// seed says whether a window is to start with the accumulator in other, and of what time.
type seed struct {
	wanted bool
	time   int64
}

// followerOf reads what the window that follows an event must start as. Nothing is wanted
// if that window exists or would be empty. It runs before the event is added.
func (w *windows) followerOf(e *operator.Event, earliest int64) (seed, error) {
	latest := w.ofKey.Latest(earliest, e.Time+1)
	if latest == nil || latest.Start > e.Time || latest.Time <= e.Time {
		return seed{}, nil
	}
	return seed{wanted: true, time: latest.Time}, w.rows.CopyValue(w.other, latest.Value)
}

// follow makes the window that follows an event.
func (w *windows) follow(e *operator.Event, follower seed) error {
	if !follower.wanted {
		return nil
	}
	row, err := w.cache.Edit(w.ofKey, w.from(e.Time+1))
	if err != nil {
		return err
	}
	w.entries.Value.Assign(row.Value, w.other)
	return w.settle(e, row, nil, follower.time)
}

// endWindow makes the window that an event ends, from the one before it, if that is not nil.
func (w *windows) endWindow(e *operator.Event, before *typedstore.WindowRow) error {
	start := e.Time - w.size
	if !w.accepts(start) {
		return nil
	}
	if before == nil {
		w.entries.Value.Clear(w.acc)
	} else if err := w.rows.CopyValue(w.acc, before.Value); err != nil {
		return err
	}
	return w.replace(e, w.from(start), before != nil)
}
