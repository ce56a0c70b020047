package window

import (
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
	clock *task.Clock
	next  func(*record.Ref) error
	// finals is nil when updates are forwarded.
	finals           *finals
	late, partlyLate *task.Int64State
	// lastArrival is at or after the time of every row, if the windows go by the wall clock.
	lastArrival int64

	// The rest is about the record in hand.
	took, missed bool
	nearby       []neighbour
	// acc and other point to accumulators that are in no row.
	acc, other any
	// change is the one being regrouped. out is the one being forwarded, and windowedKey points to its key.
	change, out record.Ref
	windowedKey any
}

// neighbour is a stored window of the key in hand.
type neighbour struct{ start, end, time int64 }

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

func (w *windows) forwardUpdates() {
	listener := typedstore.Listener{Emit: w.changed, Each: w.each, Old: w.old || w.hidesTransients()}
	if w.combined {
		listener = operator.SkipUpdatesAlone(w.step, w.rows, listener, w.store.Layout().OutputKey)
	}
	w.rows.Listen(listener)
	if !w.each && !w.def.Uncoalesced {
		w.step.Coalesces()
	}
}

// hidesTransients reports whether a row that comes and goes within one commit is
// kept from downstream. A growing session would otherwise cost a tombstone a record.
func (w *windows) hidesTransients() bool { return w.kind == Session && !w.each }

// changed forwards an update of the store.
func (w *windows) changed(rowKey string, c *record.Ref) error {
	start, end := w.store.Layout().Bounds([]byte(rowKey))
	return w.forward(typedstore.Window{Start: start, End: end}, c)
}

// forward sends on a change to a key's row in a window.
func (w *windows) forward(window typedstore.Window, c *record.Ref) error {
	if c.NullValue && c.Old == nil && w.hidesTransients() {
		return nil
	}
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
	if w.finals == nil {
		return nil
	}
	return w.finals.release(headers)
}

// hop adds an event to each window of the grid that holds its time, oldest first.
func (w *windows) hop(e *operator.Event) error {
	for start := w.grid.earliest(e.Time); start <= e.Time; start = w.grid.after(start) {
		if err := w.update(e, start); err != nil {
			return err
		}
	}
	return nil
}

// from returns the window that begins at start.
func (w *windows) from(start int64) typedstore.Window {
	return typedstore.Window{Start: start, End: w.end(start)}
}

// accepts reports whether a window is open, and notes the answer for the record.
func (w *windows) accepts(place int64) bool {
	open := place >= w.openFrom()
	w.took = w.took || open
	w.missed = w.missed || !open
	return open
}

// update adds an event to one window, unless that has closed.
func (w *windows) update(e *operator.Event, start int64) error {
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

// replace gives a key's row in a window the result of adding an event to acc, whatever the
// row held. Without an accumulator in acc, present is false.
func (w *windows) replace(e *operator.Event, window typedstore.Window, present bool) error {
	row, err := w.store.Edit(e.Key, window)
	if err != nil {
		return err
	}
	existed := row.Present
	err = e.Fold(w.acc, present)
	if err == nil {
		w.entries.Value.Assign(w.rows.Value(row), w.acc)
	}
	err = operator.Settle(w.rows, row, err, e.Time, e.Headers)
	w.track(w.store.Layout().Place(window.Start, window.End), existed, row.Present)
	return err
}

// read copies the accumulator of a key's row in a window, if there is one.
func (w *windows) read(to, key any, window typedstore.Window) (time int64, found bool, err error) {
	row, found, err := w.store.Get(key, window)
	if found {
		w.entries.Value.Assign(to, row.Value)
	} else {
		w.entries.Value.Clear(to)
	}
	return row.Time, found, err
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

// findNearby lists the key's windows in a period, latest first, up to and
// including the first for which enough reports true.
func (w *windows) findNearby(key any, first, last int64, enough func(neighbour) bool) error {
	w.nearby = w.nearby[:0]
	for row, err := range w.store.ScanKey(key, typedstore.Period{First: first, Last: last, Reverse: true}) {
		if err != nil {
			return err
		}
		n := neighbour{time: row.Time}
		n.start, n.end = w.store.Layout().Bounds(row.Key)
		w.nearby = append(w.nearby, n)
		if enough(n) {
			break
		}
	}
	return nil
}
