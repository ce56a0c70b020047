package window

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// joinSession merges an event with every open session within the gap of it.
func (w *windows) joinSession(e *operator.Event) error {
	// Open sessions are more than a gap apart, so none is in reach beyond the first
	// that starts before the event. Stopping there also spares the scan the
	// tombstones that a growing session leaves behind.
	err := w.findNearby(e.Key, max(e.Time-w.size, w.openFrom()), e.Time+w.size, func(n neighbour) bool { return n.start <= e.Time })
	if err != nil {
		return err
	}
	merged := typedstore.Window{Start: e.Time, End: e.Time}
	for _, n := range w.nearby {
		merged.Start = min(merged.Start, n.start)
		merged.End = max(merged.End, n.end)
	}
	if !w.accepts(merged.End) {
		return nil
	}
	// Like Java, only a session of one instant is updated with no tombstone first.
	present, err := w.absorbNearby(e, merged.Start < merged.End)
	if err != nil {
		return err
	}
	return w.replace(e, merged, present)
}

// absorbNearby merges the accumulators of the sessions found into acc, oldest first.
// It reports whether that leaves one there.
func (w *windows) absorbNearby(e *operator.Event, remove bool) (present bool, err error) {
	for _, n := range slices.Backward(w.nearby) {
		if err := w.takeValue(e, typedstore.Window{Start: n.start, End: n.end}, remove); err != nil {
			return false, err
		}
		w.step.MarkActive()
		err := w.mergeOther(e.Key, present)
		if err != nil && !errors.Is(err, operator.ErrTombstone) {
			return false, err
		}
		present = err == nil
	}
	return present, nil
}

// mergeOther merges other into acc. Without an accumulator there, present is false.
func (w *windows) mergeOther(key any, present bool) error {
	switch {
	case present:
	case w.merger.Initial != nil:
		w.merger.Initial(w.acc)
	default:
		w.entries.Value.Assign(w.acc, w.other)
		return nil
	}
	return w.merger.Merge(w.step.Context(), key, w.other, w.acc)
}

// takeValue puts a session's accumulator in other, for the caller to change.
func (w *windows) takeValue(e *operator.Event, session typedstore.Window, remove bool) error {
	if !remove {
		_, _, err := w.read(w.other, e.Key, session)
		return err
	}
	row, err := w.store.Edit(e.Key, session)
	if err != nil {
		return err
	}
	w.entries.Value.Assign(w.other, w.rows.Value(row))
	w.track(session.End, true, false)
	return w.rows.Remove(row, e.Time, e.Headers)
}
