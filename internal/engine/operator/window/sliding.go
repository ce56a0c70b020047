package window

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
)

// Sliding windows exist only where their contents differ. A record at time t ends
// the window [t-size, t]. It is also the last to be left out of [t+1, t+1+size],
// the window that follows it, which exists once a record falls there. A new window
// starts as a copy of the neighbour that has the same earlier records.
//
// Updates come in Java's order, which differs for a record so close to the epoch
// that its window is clamped to [0, size].

func (w *windows) slide(e *operator.Event) error {
	if e.Time < w.openFrom() {
		return nil // Even a window that starts at the record has closed.
	}
	ownStart := e.Time - w.size
	err := w.findNearby(e.Key, ownStart-w.size, e.Time+1, func(n neighbour) bool {
		return n.start < ownStart || n.start == ownStart && n.time == e.Time
	})
	if err != nil {
		return err
	}
	follower, err := w.followerOf(e)
	if err != nil {
		return err
	}
	if ownStart < 0 {
		return w.slideAtEpoch(e, follower)
	}
	previous, before := int64(record.NoTime), int64(record.NoTime)
	for _, n := range w.nearby {
		if n.start <= ownStart && n.time < e.Time {
			previous = n.time
		}
		if n.start < ownStart {
			before = n.start
		} else if n.start <= e.Time {
			if err := w.update(e, n.start); err != nil {
				return err
			}
		}
	}
	if err := w.followPrevious(e, previous); err != nil {
		return err
	}
	if !w.exists(ownStart) {
		if previous < ownStart {
			before = record.NoTime
		}
		if err := w.endWindow(e, before); err != nil {
			return err
		}
	}
	return w.follow(e, follower)
}

func (w *windows) slideAtEpoch(e *operator.Event, follower seed) error {
	previous := int64(record.NoTime)
	for _, n := range slices.Backward(w.nearby) {
		if n.start == 0 && n.time < e.Time {
			previous = n.time
		}
		if n.start > 0 && n.start <= e.Time {
			if err := w.update(e, n.start); err != nil {
				return err
			}
		}
	}
	if err := w.follow(e, follower); err != nil {
		return err
	}
	if err := w.followPrevious(e, previous); err != nil {
		return err
	}
	return w.update(e, 0)
}

func (w *windows) exists(start int64) bool {
	return slices.ContainsFunc(w.nearby, func(n neighbour) bool { return n.start == start })
}

// seed says whether a window is to start with the accumulator in other, and of what time.
type seed struct {
	wanted bool
	time   int64
}

// followerOf reads what the window that follows an event must start as. Nothing is wanted
// if that window exists or would be empty. It runs before the event is added.
func (w *windows) followerOf(e *operator.Event) (follower seed, err error) {
	if len(w.nearby) == 0 {
		return follower, nil
	}
	latest := w.nearby[0]
	if latest.start > e.Time || latest.time <= e.Time {
		return follower, nil
	}
	follower.time, follower.wanted, err = w.read(w.other, e.Key, w.from(latest.start))
	return follower, err
}

// follow makes the window that follows an event.
func (w *windows) follow(e *operator.Event, follower seed) error {
	if !follower.wanted {
		return nil
	}
	row, err := w.store.Edit(e.Key, w.from(e.Time+1))
	if err != nil {
		return err
	}
	w.track(e.Time+1, row.Present, true)
	w.entries.Value.Assign(w.rows.Value(row), w.other)
	return w.rows.Save(row, follower.time, e.Headers)
}

// followPrevious makes the window that follows the key's previous record, if the
// event is the first to fall in it.
func (w *windows) followPrevious(e *operator.Event, previous int64) error {
	start := previous + 1
	if previous == record.NoTime || start+w.size < e.Time || w.exists(start) {
		return nil
	}
	return w.update(e, start)
}

// endWindow makes the window that an event ends, from the one that starts at
// before, if there is one.
func (w *windows) endWindow(e *operator.Event, before int64) error {
	start := e.Time - w.size
	if !w.accepts(start) {
		return nil
	}
	_, found, err := w.read(w.acc, e.Key, w.from(before))
	if err != nil {
		return err
	}
	return w.replace(e, w.from(start), found)
}
