package window

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// Kind is a way to cut time into windows.
type Kind int

// The kinds. Zero is none, so that a zero value is noticed.
const (
	// Hopping windows tumble when they advance by their whole size.
	Hopping Kind = iota + 1
	Sliding
	Session
	Calendar
)

// Spec describes windows as the user gave them.
type Spec struct {
	Kind Kind
	// Size is the gap for sessions. Only hopping windows have an Advance.
	Size, Advance, Grace time.Duration
	// Offset moves the bounds of hopping and calendar windows.
	Offset time.Duration
	// Calendar windows have a Unit and a Zone, and no Size.
	Unit Unit
	Zone *time.Location
	// WallClock has the windows go by when records arrive, and not by their timestamps.
	WallClock bool
}

// The settings of steps that hold results back.
const (
	FinalResults operator.Setting[bool]          = "FinalResults"
	IdleTimeout  operator.Setting[time.Duration] = "IdleTimeout"
	Retention    operator.Setting[time.Duration] = "WindowRetention"
)

// maxOverlap bounds the hopping windows that one record updates.
const maxOverlap = 10_000

// fixedGrid returns the grid of hopping windows.
func (spec Spec) fixedGrid() fixedGrid {
	g := fixedGrid{size: spec.Size.Milliseconds(), advance: spec.Advance.Milliseconds()}
	if g.advance > 0 {
		g.offset = (spec.Offset.Milliseconds()%g.advance + g.advance) % g.advance
	}
	return g
}

// ends returns what finds the end of a window from its start, for all kinds but sessions.
// Those of equal specs are deeply equal, which is how serdes are compared.
func (spec Spec) ends() (typedstore.WindowEnds, error) {
	if spec.Kind == Calendar {
		return newCalendar(spec)
	}
	g := spec.fixedGrid()
	if g.offset == 0 {
		g.advance = 0 // It makes no difference to the ends.
	}
	return g, nil
}

func (spec Spec) check(step *operator.Step) geometry {
	g := geometry{kind: spec.Kind, wall: spec.WallClock, grace: Millis(step, "the grace period", spec.Grace, 0)}
	switch spec.Kind {
	case Hopping:
		spec.checkHopping(step, &g)
	case Calendar:
		spec.checkCalendar(step, &g)
	case Sliding:
		g.size = Millis(step, "the window size", spec.Size, time.Millisecond)
		if spec.Offset != 0 {
			step.Fail("sliding windows begin at their records, so an offset has no effect: remove WithOffset")
		}
	case Session:
		g.size = Millis(step, "the gap", spec.Size, time.Millisecond)
	default:
		step.Fail("the windows are a zero value: make them with TumblingWindows, HoppingWindows, SlidingWindows or SessionWindows")
	}
	if spec.WallClock && spec.Grace != 0 {
		step.Fail("no record is late by the wall clock, so a grace period has no effect: remove WithGrace")
	}
	if spec.Offset%time.Millisecond != 0 {
		step.Fail("the offset is %v: use whole milliseconds, as Kafka's timestamps do", spec.Offset)
	}
	g.retention = g.leastRetention()
	if given, set := Retention.Get(step); set {
		least := time.Duration(g.size)*time.Millisecond + spec.Grace
		g.retention = max(g.retention, Millis(step, "WindowRetention", given, least))
	}
	return g
}

func (spec Spec) checkHopping(step *operator.Step, g *geometry) {
	g.size = Millis(step, "the window size", spec.Size, time.Millisecond)
	g.advance = g.size
	if spec.Advance != spec.Size {
		g.advance = Millis(step, "the advance", spec.Advance, time.Millisecond)
	}
	if g.advance > g.size {
		step.Fail("the advance of %v is over the window size of %v, so records would fall between windows: use a smaller advance",
			spec.Advance, spec.Size)
	} else if g.advance > 0 && g.size > maxOverlap*g.advance {
		step.Fail("each record would be in %d windows, and the limit is %d: use a larger advance, or sliding windows",
			(g.size-1)/g.advance+1, maxOverlap)
	}
	fixed := spec.fixedGrid()
	g.grid = fixed
	g.offset = fixed.offset
}

func (spec Spec) checkCalendar(step *operator.Step, g *geometry) {
	c, err := newCalendar(spec)
	if err != nil {
		step.Fail("%w", err)
		c.zone = time.UTC
	}
	g.grid = &calendarGrid{calendar: c}
	g.size = c.shortest.Milliseconds()
	g.offset = spec.Offset.Milliseconds()
}

// Idle returns a step's idle timeout, or zero if it has none.
func Idle(step *operator.Step) time.Duration {
	timeout, set := IdleTimeout.Get(step)
	if set && timeout < time.Millisecond {
		step.Fail("IdleTimeout is %v: use at least 1ms", timeout)
	}
	return timeout
}
