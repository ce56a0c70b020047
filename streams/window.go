package streams

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
)

// Windowed is a Key with the Start and the End of its window or session.
type Windowed[K any] = state.Windowed[K]

// Windows says how event time is cut into windows. Durations are
// whole milliseconds, and [Builder.Build] checks them.
//
// A window closes when its step's event time passes its end and the grace period,
// which is zero unless [Windows.WithGrace] sets one. It takes no record after that.
type Windows struct{ spec window.Spec }

// TumblingWindows follow one another from the Unix epoch, so days begin at
// midnight UTC. Each includes its start and not its end.
func TumblingWindows(size time.Duration) Windows { return HoppingWindows(size, size) }

// HoppingWindows start at every multiple of advance since the Unix epoch, and so
// overlap. Each includes its start and not its end. A record may be in at most
// 10,000 of them.
func HoppingWindows(size, advance time.Duration) Windows {
	return Windows{window.Spec{Kind: window.Hopping, Size: size, Advance: advance}}
}

// SlidingWindows hold every distinct set of a key's records that are at most size
// apart. One ends at each record, and one starts just after each record that has
// another within reach. Each includes both its ends.
func SlidingWindows(size time.Duration) Windows {
	return Windows{window.Spec{Kind: window.Sliding, Size: size}}
}

// CalendarUnit is the length of [CalendarWindows]: [Days], [Weeks], [Months], [Quarters] or [Years].
type CalendarUnit int

// The units. Weeks begin on Monday, and quarters in January, April, July and October.
const (
	Days     = CalendarUnit(window.Days)
	Weeks    = CalendarUnit(window.Weeks)
	Months   = CalendarUnit(window.Months)
	Quarters = CalendarUnit(window.Quarters)
	Years    = CalendarUnit(window.Years)
)

// CalendarWindows are the days, weeks, months, quarters or years of a time zone. Each begins
// when the zone's clocks first reach its first date, and ends where the next begins, so a day
// can have 23 or 25 hours. The times in a [Windowed] key are UTC: use Start.In(location) for the date.
//
// The location cannot be [time.Local]. Its name is recorded with the store, and a change is refused
// at the start. Its rules are not recorded, so give every instance the same time zone database.
func CalendarWindows(unit CalendarUnit, location *time.Location) Windows {
	return Windows{window.Spec{Kind: window.Calendar, Unit: window.Unit(unit), Zone: location}}
}

// WithOffset returns windows that begin later by offset, or earlier if it is negative. For
// calendar windows it is counted on the zone's clocks: days with an offset of 6 hours begin at 06:00
// all year, and weeks with one of -24 hours begin on Sunday. Sliding windows cannot have one.
func (w Windows) WithOffset(offset time.Duration) Windows {
	w.spec.Offset = offset
	return w
}

// WithGrace returns windows that stay open to records that are up to grace out of order.
func (w Windows) WithGrace(grace time.Duration) Windows {
	w.spec.Grace = grace
	return w
}

// ByWallClock returns windows that take each record at the time when the step processes it, whatever
// its timestamp, and close on the wall clock with or without traffic. No record is late, so they have
// no grace period and no [IdleTimeout]. Results are dated by the wall clock too, and a replay gives others.
func (w Windows) ByWallClock() Windows {
	w.spec.WallClock = true
	return w
}

// Sessions says how a key's records are gathered into bursts of activity.
type Sessions struct{ spec window.Spec }

// SessionWindows put records of a key that are at most gap apart in one session,
// which runs from its first record to its last. A record that arrives between two
// sessions may merge them. A session closes when its step's event time passes its
// end, the gap and the grace period.
func SessionWindows(gap time.Duration) Sessions {
	return Sessions{window.Spec{Kind: window.Session, Size: gap}}
}

// WithGrace returns sessions that stay open to records that are up to grace out of order.
func (s Sessions) WithGrace(grace time.Duration) Sessions {
	s.spec.Grace = grace
	return s
}

// ByWallClock is [Windows.ByWallClock] for sessions.
func (s Sessions) ByWallClock() Sessions {
	s.spec.WallClock = true
	return s
}

// WindowedSerde encodes the keys of any [Windows] as Java's
// TimeWindowedSerde does. The bytes hold only the start, so the end is read from
// windows. All windows of a key are placed in the key's own partition.
func WindowedSerde[K any](keys serde.Serde[K], windows Windows) serde.Serde[Windowed[K]] {
	return window.NewKeys(keys, windows.spec)
}

// SessionSerde encodes the keys of sessions as Java's SessionWindowedSerde does.
// All sessions of a key are placed in the key's own partition.
func SessionSerde[K any](keys serde.Serde[K]) serde.Serde[Windowed[K]] {
	return window.NewKeys(keys, window.Spec{Kind: window.Session})
}

// FinalResults makes a windowed aggregate forward each window once, when it closes,
// and no updates. Only later records close a window, unless there is an [IdleTimeout].
func FinalResults() StepOption { return StepOption(window.FinalResults.Is(true)) }

// IdleTimeout releases what [FinalResults], Suppress or a join holds, or fires a
// processor's event-time timers. It does so once the step's input
// and all that feeds it have had no record and no lag for that long on the wall
// clock. It never fires while input is waiting. A window that it closes stays
// closed: records that come for it afterwards are late. It closes one of
// [CalendarWindows] only once its end and grace period have passed on the wall clock too.
func IdleTimeout(timeout time.Duration) StepOption {
	return StepOption(window.IdleTimeout.Is(timeout))
}

// WindowRetention keeps an aggregate's closed windows in its store, for queries and
// joins, until their start (or a session's end) is that far behind event time. It
// cannot be less than the size, or the gap, plus the grace period. By default
// windows are removed soon after they close.
func WindowRetention(retention time.Duration) StepOption {
	return StepOption(window.Retention.Is(retention))
}
