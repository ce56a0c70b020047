package window

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/state"
)

// The reasons for which a windowed aggregate lets a record go.
const (
	// TooLate is a record that no window took.
	TooLate = "late"
	// PartlyLate is a record that some of its windows took, while others had closed.
	PartlyLate = "late for some of its windows"
)

// windows is a windowed aggregate in one task.
type windows[K, A any] struct {
	*plan[K, A]
	step  *task.Step
	store *typedstore.Windows[K, A]
	rows  *typedstore.KV[typedstore.WindowKey[K], A]
	clock *task.Clock
	next  func(record.Change[state.Windowed[K], A]) error
	// finals is nil when updates are forwarded.
	finals           *finals[K, A]
	late, partlyLate *task.Int64State

	// The rest is about the record in hand.
	took, missed bool
	nearby       []neighbour
}

// neighbour is a stored window of the key in hand.
type neighbour struct{ start, end, time int64 }

func (p *plan[K, A]) start(s *task.Step, placed []operator.Placed[K, A]) (err error) {
	w := p.open(s)
	w.step = s
	w.clock = s.Clock(p.def.Windows.Clock)
	w.next = task.Forward[record.Change[state.Windowed[K], A]](s, 0)
	w.late, w.partlyLate = s.Dropped(TooLate), s.Dropped(PartlyLate)
	if p.final {
		w.finals, err = openFinals(w)
		if err != nil {
			return err
		}
	} else if s.Attached(0) {
		w.rows.Listen(typedstore.Listener[typedstore.WindowKey[K], A]{Emit: w.forward, Each: p.each, Old: p.old || w.hidesTransients()})
	}
	for i, feed := range placed {
		// Java's sliding windows pass over tombstones, and its others do not.
		feed.Receive(s, i, operator.Target[K, A]{Own: w.rows.CopyValue, CountsTombstones: p.kind != Sliding, Add: w.add})
	}
	return nil
}

// hidesTransients reports whether a row that comes and goes within one commit is
// kept from downstream. A growing session would otherwise cost a tombstone a record.
func (w *windows[K, A]) hidesTransients() bool { return w.kind == Session && !w.each }

func (w *windows[K, A]) forward(c record.Change[typedstore.WindowKey[K], A]) error {
	if c.NullValue && !c.HasOld && w.hidesTransients() {
		return nil
	}
	return w.next(record.Change[state.Windowed[K], A]{
		Record: record.Record[state.Windowed[K], A]{
			Key: windowed(c.Key), Value: c.Value, Time: w.resultTime(c.Key.End, c.Time), Headers: c.Headers, NullValue: c.NullValue,
		},
		Old: c.Old, HasOld: c.HasOld,
	})
}

// openFrom returns the earliest place whose window has not closed.
func (w *windows[K, A]) openFrom() int64 {
	from := w.clock.Now() - w.lifetime() + 1
	if w.finals != nil {
		// A longer grace period in a new release must not reopen what was emitted.
		from = max(from, w.finals.emitted.Get()+1)
	}
	return from
}

// Floor implements [store.Retention].
func (w *windows[K, A]) Floor() int64 {
	floor := w.floor(w.clock.Now())
	if w.finals != nil {
		floor = min(floor, w.finals.first.Get())
	}
	return floor
}

// Admit implements [store.Retention], for a test that fills the store.
func (w *windows[K, A]) Admit(place int64) bool {
	if w.finals != nil && place >= w.openFrom() {
		w.finals.first.Set(min(w.finals.first.Get(), place))
	}
	return place >= w.Floor()
}

func (w *windows[K, A]) add(e *operator.Event[K, A]) (taken bool, err error) {
	w.clock.Observe(e.Time)
	w.took = false
	w.missed = false
	switch w.kind {
	case Hopping:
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
		w.late.Add(1)
	case w.missed:
		w.partlyLate.Add(1)
	}
	if w.finals != nil {
		err = w.finals.release(e.Headers)
	}
	return w.took, err
}

// hop adds an event to each hopping window that holds its time, oldest first.
func (w *windows[K, A]) hop(e *operator.Event[K, A]) error {
	first := max(0, e.Time-w.size+w.advance) / w.advance * w.advance
	for start := first; start <= e.Time; start += w.advance {
		if err := w.update(e, start); err != nil {
			return err
		}
	}
	return nil
}

func (w *windows[K, A]) key(e *operator.Event[K, A], start int64) typedstore.WindowKey[K] {
	return typedstore.WindowKey[K]{Key: e.Key, Start: start, End: start + w.size}
}

// accepts reports whether a window is open, and notes the answer for the record.
func (w *windows[K, A]) accepts(place int64) bool {
	open := place >= w.openFrom()
	w.took = w.took || open
	w.missed = w.missed || !open
	return open
}

// update adds an event to one window, unless that has closed.
func (w *windows[K, A]) update(e *operator.Event[K, A], start int64) error {
	if !w.accepts(start) {
		return nil
	}
	row, err := w.store.Edit(w.key(e, start))
	if err != nil {
		return err
	}
	existed := row.Present
	err = operator.FoldInto(e, w.rows, row)
	w.track(start, existed, row.Present)
	return err
}

// track follows the rows that wait for their window to close.
func (w *windows[K, A]) track(place int64, existed, exists bool) {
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
func (w *windows[K, A]) findNearby(key K, first, last int64, enough func(neighbour) bool) error {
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
