package window

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// Unit is a period of the calendar.
type Unit int

// The units. Zero is none, so that a zero value is noticed.
const (
	Days Unit = iota + 1
	Weeks
	Months
	Quarters
	Years
)

const day = 24 * time.Hour

// period describes a [Unit]. It is so many months and days long.
type period struct {
	// name is part of a store's shape.
	name         string
	months, days int
	// shortest is its least length on a clock that is never changed.
	shortest time.Duration
}

func (u Unit) period() (p period, known bool) {
	switch u {
	case Days:
		return period{name: "days", days: 1, shortest: day}, true
	case Weeks:
		return period{name: "weeks", days: 7, shortest: 7 * day}, true
	case Months:
		return period{name: "months", months: 1, shortest: 28 * day}, true
	case Quarters:
		return period{name: "quarters", months: 3, shortest: 90 * day}, true
	case Years:
		return period{name: "years", months: 12, shortest: 365 * day}, true
	}
	return period{}, false
}

// firstDay returns the midnight that begins the period which holds a reading of a clock. Both are written as UTC.
func (p period) firstDay(reading time.Time) time.Time {
	year, month, date := reading.Date()
	if p.months > 0 {
		return time.Date(year, month-(month-1)%time.Month(p.months), 1, 0, 0, 0, 0, time.UTC)
	}
	sinceMonday := (int(reading.Weekday()) + 6) % 7
	return time.Date(year, month, date-sinceMonday%p.days, 0, 0, 0, 0, time.UTC)
}

// calendar cuts time into the periods of a zone. A period begins at the first instant at which
// the zone's clocks show its first midnight plus the offset, or anything later. So every instant
// is in exactly one, whether the clocks skip that reading or show it twice.
type calendar struct {
	period
	zone   *time.Location
	offset time.Duration
}

func newCalendar(spec Spec) (calendar, error) {
	p, known := spec.Unit.period()
	switch {
	case !known:
		return calendar{}, fmt.Errorf("the calendar unit is %d: use Days, Weeks, Months, Quarters or Years", spec.Unit)
	case spec.Zone == nil:
		return calendar{}, errors.New("the location is nil: pass time.UTC, or a zone from time.LoadLocation")
	case spec.Zone == time.Local || spec.Zone.String() == "Local":
		return calendar{}, errors.New("the location is time.Local, which can differ between instances: name a zone with time.LoadLocation")
	case spec.Offset.Abs() >= p.shortest:
		return calendar{}, fmt.Errorf("the offset is %v: for %s, use less than %v either way", spec.Offset, p.name, p.shortest)
	}
	return calendar{period: p, zone: spec.Zone, offset: spec.Offset}, nil
}

// holding returns the period that an instant is in.
func (c calendar) holding(instant int64) typedstore.Window {
	at := time.UnixMilli(instant).In(c.zone)
	_, ahead := at.Zone()
	first := c.firstDay(at.UTC().Add(time.Duration(ahead)*time.Second - c.offset))
	w := typedstore.Window{End: c.firstShowing(first.Add(c.offset))}
	// It takes a second turn if the clocks have been put back across the start of the next period.
	for w.End <= instant {
		first = first.AddDate(0, c.months, c.days)
		w = typedstore.Window{Start: w.End, End: c.firstShowing(first.Add(c.offset))}
	}
	return w
}

// firstShowing returns the first instant at which the zone's clocks show a reading or a later one.
// [time.Date] does not say which instant it picks for a reading that is skipped or repeated.
func (c calendar) firstShowing(reading time.Time) int64 {
	const mostAhead = 26 * time.Hour
	at := reading.Add(-mostAhead).In(c.zone)
	for {
		_, ahead := at.Zone()
		shown := max(reading.UnixMilli()-int64(ahead)*1000, at.UnixMilli())
		_, change := at.ZoneBounds()
		if !change.IsZero() && !change.After(at) {
			// Beyond a zone's listed transitions, Go ends a leap year's last stretch a day early.
			change = at.Add(time.Hour)
		}
		if change.IsZero() || shown < change.UnixMilli() {
			return shown
		}
		at = change
	}
}

// End implements [typedstore.WindowEnds].
func (c calendar) End(start int64) int64 {
	if start > record.MaxTime || start < -record.MaxTime {
		return never // Only damaged bytes have such a start.
	}
	return c.holding(start).End
}

// shape names the unit and the zone. Anyone can give any name to a fixed zone, so its offset is there too.
func (c calendar) shape() string {
	shape := fmt.Sprintf("%s%s zone=%s", calendarShape, c.name, c.zone)
	epoch := time.Unix(0, 0).In(c.zone)
	if _, ahead := epoch.Zone(); ahead != 0 {
		if since, until := epoch.ZoneBounds(); since.IsZero() && until.IsZero() {
			shape += fmt.Sprintf("(%+ds)", ahead)
		}
	}
	return shape
}

// calendarGrid is a calendar that remembers the periods in use, as working one out costs more
// than aggregating a record. Any goroutine may use it.
type calendarGrid struct {
	calendar calendar
	recent   [8]atomic.Pointer[typedstore.Window]
	misses   atomic.Uint32
}

func (g *calendarGrid) holding(instant int64) typedstore.Window {
	for i := range g.recent {
		if w := g.recent[i].Load(); w != nil && w.Start <= instant && instant < w.End {
			return *w
		}
	}
	w := g.calendar.holding(instant)
	slot := g.misses.Add(1) % uint32(len(g.recent))
	g.recent[slot].Store(&w)
	return w
}

func (g *calendarGrid) earliest(time int64) int64 { return g.latest(time) }

func (g *calendarGrid) latest(time int64) int64 { return max(0, g.holding(max(0, time)).Start) }

func (g *calendarGrid) after(start int64) int64 { return g.End(start) }

func (g *calendarGrid) End(start int64) int64 {
	if start < 0 || start > record.MaxTime {
		return g.calendar.End(start)
	}
	return g.holding(start).End
}
