package window

import (
	"slices"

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

func (w *windows[K, A]) slide(e *operator.Event[K, A]) error {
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

func (w *windows[K, A]) slideAtEpoch(e *operator.Event[K, A], follower *typedstore.Stamped[A]) error {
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

func (w *windows[K, A]) exists(start int64) bool {
	return slices.ContainsFunc(w.nearby, func(n neighbour) bool { return n.start == start })
}

// followerOf returns what the window that follows an event must start as, or nil
// if that window exists or would be empty. It runs before the event is added.
func (w *windows[K, A]) followerOf(e *operator.Event[K, A]) (*typedstore.Stamped[A], error) {
	if len(w.nearby) == 0 {
		return nil, nil
	}
	latest := w.nearby[0]
	if latest.start > e.Time || latest.time <= e.Time {
		return nil, nil
	}
	row, found, err := w.store.Get(w.key(e, latest.start))
	if !found {
		return nil, err
	}
	return &row, nil
}

// follow makes the window that follows an event.
func (w *windows[K, A]) follow(e *operator.Event[K, A], contents *typedstore.Stamped[A]) error {
	if contents == nil {
		return nil
	}
	row, err := w.store.Edit(w.key(e, e.Time+1))
	if err != nil {
		return err
	}
	w.track(e.Time+1, row.Present, true)
	return w.rows.Save(row, contents.Value, contents.Time, e.Headers)
}

// followPrevious makes the window that follows the key's previous record, if the
// event is the first to fall in it.
func (w *windows[K, A]) followPrevious(e *operator.Event[K, A], previous int64) error {
	start := previous + 1
	if previous == record.NoTime || start+w.size < e.Time || w.exists(start) {
		return nil
	}
	return w.update(e, start)
}

// endWindow makes the window that an event ends, from the one that starts at
// before, if there is one.
func (w *windows[K, A]) endWindow(e *operator.Event[K, A], before int64) error {
	start := e.Time - w.size
	if !w.accepts(start) {
		return nil
	}
	earlier, found, err := w.store.Get(w.key(e, before))
	if err != nil {
		return err
	}
	row, err := w.store.Edit(w.key(e, start))
	if err != nil {
		return err
	}
	existed := row.Present
	acc, err := e.Fold(earlier.Value, found)
	err = operator.Settle(w.rows, row, acc, err, e.Time, e.Headers)
	w.track(start, existed, row.Present)
	return err
}
