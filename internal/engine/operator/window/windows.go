package window

import (
	"errors"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

// The reasons for which a windowed aggregate lets a record go.
const (
	// TooLate is a record that no window took.
	TooLate = "late"
	// PartlyLate is a record that some of its windows took, while others had closed.
	PartlyLate = "late for some of its windows"
)

// windows is a windowed aggregate in one task.
type windows struct {
	*plan
	step  *task.Step
	store *typedstore.AnyWindows
	rows  *typedstore.AnyKV
	// cache is nil if the plan has no rowType.
	cache *typedstore.WindowCache
	clock *task.Clock
	next  func(*record.Ref) error
	// finals is nil when updates are forwarded.
	finals           *finals
	late, partlyLate *task.Int64State
	// lastArrival is at or after the time of every row, if the windows go by the wall clock.
	lastArrival int64

	// The rest is about the record in hand.
	took, missed bool
	// earliestOpen is what openFrom returns, and ofKey has the key's rows.
	earliestOpen int64
	ofKey        *typedstore.KeyWindows
	// nearby is the sessions within its reach, latest first.
	nearby []*typedstore.WindowRow
	// acc and other point to accumulators that are in no row.
	acc, other any
	// change is the one being regrouped. out is the one being forwarded, and windowedKey points to its key.
	change, out record.Ref
	windowedKey any
}

// start readies the aggregate in one task, for all but its inputs.
func (p *plan) start(s *task.Step) (w *windows, err error) {
	w = p.open(s)
	w.step = s
	w.clock = s.Clock(p.def.Windows.Clock)
	w.next = p.changes(s)
	w.late, w.partlyLate = s.Dropped(TooLate), s.Dropped(PartlyLate)
	if p.kind == Session {
		if err := s.Repair(w.dropMergedSessions); err != nil {
			return nil, err
		}
	}
	if p.rowType != nil {
		w.cache, err = w.store.CacheByKey(w.cacheConfig())
		if err != nil {
			return nil, err
		}
	}
	if p.final {
		w.finals, err = openFinals(w)
		if err != nil {
			return nil, err
		}
	} else if s.Attached(0) {
		w.forwardUpdates()
	}
	if p.wall {
		w.followWallClock()
	}
	if p.early != nil {
		w.startEarlyResults()
	}
	return w, nil
}

func (w *windows) cacheConfig() typedstore.WindowCacheConfig {
	return typedstore.WindowCacheConfig{
		Rows:   w.rowType,
		Closes: w.final,
		// A growing session would otherwise cost a tombstone a record.
		HidesTransients: w.kind == Session && !w.each,
		// A torn commit can keep any prefix of the changelog. Its records come again, and each finds the sliding
		// windows that it must make from the times in those that exist. So none may be logged ahead of an earlier one.
		LogsNewRows: w.kind == Sliding && w.step.AtLeastOnce(),
	}
}

func (w *windows) forwardUpdates() {
	listener := typedstore.Listener{Emit: w.changed, Each: w.each, Old: w.old}
	if w.combined {
		listener = operator.SkipUpdatesAlone(w.step, w.rows, listener, w.store.Layout().OutputKey)
	} else if w.cache != nil {
		w.cache.ForwardTo(w.forward)
	}
	w.rows.Listen(listener)
	if !w.each && !w.def.Uncoalesced {
		w.step.Coalesces()
	}
}

// changed forwards an update of the store.
func (w *windows) changed(rowKey string, c *record.Ref) error {
	start, end := w.store.Layout().Bounds([]byte(rowKey))
	return w.forward(typedstore.Window{Start: start, End: end}, c)
}

// forward sends on a change to a key's row in a window.
func (w *windows) forward(window typedstore.Window, c *record.Ref) error {
	w.keyType.wrap(w.windowedKey, c.Key, window)
	w.out = *c
	w.out.Key = w.windowedKey
	w.out.Time = w.resultTime(window.End, c.Time)
	return w.next(&w.out)
}

// openFrom returns the earliest place whose window has not closed.
func (w *windows) openFrom() int64 {
	from := w.firstOpen(w.clock.Now())
	if w.finals != nil {
		// A longer grace period in a new release must not reopen what was emitted.
		from = max(from, w.finals.emitted.Get()+1)
	}
	return from
}

// Floor implements [store.Retention].
func (w *windows) Floor() int64 {
	floor := w.floor(w.clock.Now())
	if w.finals != nil {
		floor = min(floor, w.finals.first.Get())
	}
	return floor
}

// Admit implements [store.Retention], for a test that fills the store.
func (w *windows) Admit(place int64) bool {
	if w.finals != nil && place >= w.openFrom() {
		w.finals.first.Set(min(w.finals.first.Get(), place))
	}
	return place >= w.Floor()
}

func (w *windows) add(e *operator.Event) (taken bool, err error) {
	if w.wall {
		e.Time = w.arrive()
	}
	w.clock.Observe(e.Time)
	w.earliestOpen = w.openFrom()
	w.took = false
	w.missed = false
	switch w.kind {
	case Hopping, Calendar:
		err = w.hop(e)
	case Sliding:
		err = w.slide(e)
	default:
		err = w.joinSession(e)
	}
	switch {
	case err != nil:
		return false, err
	case !w.took:
		w.late.Add(e.Records)
	case w.missed:
		w.partlyLate.Add(e.Records)
	}
	return w.took, w.releaseClosed(e.Headers)
}

// releaseClosed forwards the final results that are due, if the step has any.
func (w *windows) releaseClosed(headers []serde.Header) error {
	if w.finals == nil || !w.finals.due() {
		return nil
	}
	return w.finals.release(headers)
}

// from returns the window that begins at start.
func (w *windows) from(start int64) typedstore.Window {
	return typedstore.Window{Start: start, End: w.end(start)}
}

// accepts reports whether a window is open, and notes the answer for the record.
func (w *windows) accepts(place int64) bool {
	open := place >= w.earliestOpen
	w.took = w.took || open
	w.missed = w.missed || !open
	return open
}

// update adds an event to one of its key's windows, unless that has closed.
func (w *windows) update(e *operator.Event, start int64) error {
	if !w.accepts(start) {
		return nil
	}
	row, err := w.cache.Edit(w.ofKey, w.from(start))
	if err != nil {
		return err
	}
	return w.fold(e, row)
}

// fold adds an event to an edited row, whose time never goes back.
func (w *windows) fold(e *operator.Event, row *typedstore.WindowRow) error {
	time := e.Time
	if row.Present {
		time = max(time, row.Time)
	}
	return w.settle(e, row, e.Fold(row.Value, row.Present), time)
}

// replace gives the key's row in a window the result of adding an event to acc, whatever the
// row held. Without an accumulator in acc, present is false.
func (w *windows) replace(e *operator.Event, window typedstore.Window, present bool) error {
	row, err := w.cache.Edit(w.ofKey, window)
	if err != nil {
		return err
	}
	return w.replaceRow(e, row, present)
}

// replaceRow is replace for a row that is being edited.
func (w *windows) replaceRow(e *operator.Event, row *typedstore.WindowRow, present bool) error {
	err := e.Fold(w.acc, present)
	if err == nil {
		w.entries.Value.Assign(row.Value, w.acc)
	}
	return w.settle(e, row, err, e.Time)
}

// settle saves or removes an edited row, as the error of the user's function says.
func (w *windows) settle(e *operator.Event, row *typedstore.WindowRow, err error, time int64) error {
	if err != nil && !errors.Is(err, operator.ErrTombstone) {
		return err
	}
	if exists := err == nil; exists != row.Present {
		w.track(w.store.Layout().Place(row.Start, row.End), row.Present, exists)
	}
	if err != nil {
		return w.cache.Delete(row, time, e.Headers)
	}
	return w.cache.Save(row, time, e.Headers)
}

// track follows the rows that wait for their window to close.
func (w *windows) track(place int64, existed, exists bool) {
	switch f := w.finals; {
	case f == nil || existed == exists:
	case exists:
		f.pending.Add(1)
		f.first.Set(min(f.first.Get(), place))
	default:
		f.pending.Add(-1)
	}
}
