package window

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// joinSession merges an event with every open session within the gap of it.
func (w *windows) joinSession(e *operator.Event) error {
	merged := typedstore.Window{Start: e.Time, End: e.Time}
	if w.combined {
		merged.Start = operator.TakeEarliestTime(e.Ref)
	}
	if err := w.findNearby(e.Key, merged); err != nil {
		return err
	}
	for _, session := range w.nearby {
		merged.Start = min(merged.Start, session.Start)
		merged.End = max(merged.End, session.End)
	}
	if !w.accepts(merged.End) {
		return nil
	}
	// Like Java, only a session of one instant is updated with no tombstone first.
	remove := merged.Start < merged.End
	present, err := w.absorbNearby(e, remove)
	if err != nil {
		return err
	}
	if !remove && len(w.nearby) > 0 {
		return w.replaceRow(e, w.nearby[0], present)
	}
	return w.replace(e, merged, present)
}

// findNearby lists the open sessions within the gap of an event's span of time.
func (w *windows) findNearby(key any, span typedstore.Window) (err error) {
	reach := typedstore.Period{First: max(span.Start-w.size, w.earliestOpen), Last: span.End + w.size}
	w.ofKey, err = w.cache.Open(key, reach)
	if err != nil {
		return err
	}
	w.nearby = w.nearby[:0]
	first := w.ofKey.Search(reach.First)
	end := first
	for end < w.ofKey.Len() && (!w.ofKey.At(end).Present || w.ofKey.At(end).Start <= reach.Last) {
		end++
	}
	for i := end - 1; i >= first; i-- {
		session := w.ofKey.At(i)
		if !session.Present {
			continue
		}
		w.nearby = append(w.nearby, session)
		if session.Start <= span.Start { // Open sessions are more than a gap apart, so no earlier one is in reach.
			break
		}
	}
	return nil
}

// absorbNearby merges the accumulators of the sessions found into acc, oldest first.
// It reports whether that leaves one there.
//
// The merger runs even for one session, as the user's may do more than join two accumulators.
func (w *windows) absorbNearby(e *operator.Event, remove bool) (present bool, err error) {
	for _, session := range slices.Backward(w.nearby) {
		if err := w.takeValue(e, session, remove); err != nil {
			return false, err
		}
		w.step.MarkActive()
		err := w.mergeOther(e.Key, present)
		// What a merge of partial results discarded would depend on the timing of commits.
		if err != nil && (w.combined || !errors.Is(err, operator.ErrTombstone)) {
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

// takeValue opens a session's row, and puts its accumulator in other, for the caller to change.
func (w *windows) takeValue(e *operator.Event, session *typedstore.WindowRow, remove bool) error {
	if err := w.cache.EditRow(session); err != nil {
		return err
	}
	w.entries.Value.Assign(w.other, session.Value)
	if !remove {
		return nil
	}
	w.track(session.End, true, false)
	return w.cache.Remove(session, e.Time, e.Headers)
}
