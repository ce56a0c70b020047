package window

import (
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// hop adds an event to each window of the grid that holds its time, oldest first.
func (w *windows) hop(e *operator.Event) (err error) {
	first := w.grid.earliest(e.Time)
	if w.cache != nil {
		w.ofKey, err = w.cache.Open(e.Key, typedstore.Period{First: first, Last: e.Time})
	}
	for start := first; start <= e.Time && err == nil; start = w.grid.after(start) {
		if w.cache != nil {
			err = w.update(e, start)
		} else {
			err = w.updateEntry(e, start)
		}
	}
	return err
}

// updateEntry is update for rows that are not cached by key.
func (w *windows) updateEntry(e *operator.Event, start int64) error {
	if !w.accepts(start) {
		return nil
	}
	row, err := w.store.Edit(e.Key, w.from(start))
	if err != nil {
		return err
	}
	existed := row.Present
	err = e.FoldInto(w.rows, row)
	w.track(start, existed, row.Present)
	return err
}
