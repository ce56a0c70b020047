package window

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// joinSession merges an event with every open session within the gap of it.
func (w *windows[K, A]) joinSession(e *operator.Event[K, A]) error {
	// Open sessions are more than a gap apart, so none is in reach beyond the first
	// that starts before the event. Stopping there also spares the scan the
	// tombstones that a growing session leaves behind.
	err := w.findNearby(e.Key, max(e.Time-w.size, w.openFrom()), e.Time+w.size, func(n neighbour) bool { return n.start <= e.Time })
	if err != nil {
		return err
	}
	merged := typedstore.WindowKey[K]{Key: e.Key, Start: e.Time, End: e.Time}
	for _, n := range w.nearby {
		merged.Start = min(merged.Start, n.start)
		merged.End = max(merged.End, n.end)
	}
	if !w.accepts(merged.End) {
		return nil
	}
	// Like Java, only a session of one instant is updated with no tombstone first.
	acc, present, err := w.absorbNearby(e, merged.Start < merged.End)
	if err != nil {
		return err
	}
	row, err := w.store.Edit(merged)
	if err != nil {
		return err
	}
	existed := row.Present
	acc, err = e.Fold(acc, present)
	err = operator.Settle(w.rows, row, acc, err, e.Time, e.Headers)
	w.track(merged.End, existed, row.Present)
	return err
}

// absorbNearby merges the accumulators of the sessions found, oldest first.
func (w *windows[K, A]) absorbNearby(e *operator.Event[K, A], remove bool) (acc A, present bool, err error) {
	for _, n := range slices.Backward(w.nearby) {
		key := typedstore.WindowKey[K]{Key: e.Key, Start: n.start, End: n.end}
		other, err := w.takeValue(key, remove, e)
		if err != nil {
			return acc, false, err
		}
		w.step.MarkActive()
		acc, err = w.merge(w.step.Context(), e.Key, acc, present, other)
		present = err == nil
		if errors.Is(err, operator.ErrTombstone) {
			acc = *new(A)
		} else if err != nil {
			return acc, false, err
		}
	}
	return acc, present, nil
}

// takeValue returns a session's accumulator for the caller to change.
func (w *windows[K, A]) takeValue(key typedstore.WindowKey[K], remove bool, e *operator.Event[K, A]) (A, error) {
	if !remove {
		row, _, err := w.store.Get(key)
		return row.Value, err
	}
	row, err := w.store.Edit(key)
	if err != nil {
		return *new(A), err
	}
	value := row.Value
	w.track(key.End, true, false)
	return value, w.rows.Remove(row, e.Time, e.Headers)
}
