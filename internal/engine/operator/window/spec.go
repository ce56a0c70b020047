package window

import (
	"fmt"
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
)

// Spec describes windows as the user gave them.
type Spec struct {
	Kind Kind
	// Size is the gap for sessions. Only hopping windows have an Advance.
	Size, Advance, Grace time.Duration
}

// The settings of steps that hold results back.
const (
	FinalResults operator.Setting[bool]          = "FinalResults"
	IdleTimeout  operator.Setting[time.Duration] = "IdleTimeout"
	Retention    operator.Setting[time.Duration] = "WindowRetention"
)

// maxOverlap bounds the hopping windows that one record updates.
const maxOverlap = 10_000

// Layout returns the key order of the windows' store.
func (spec Spec) Layout() typedstore.WindowLayout {
	if spec.Kind == Session {
		return typedstore.WindowLayout{Sessions: true, Indexed: true}
	}
	return typedstore.WindowLayout{Size: spec.Size.Milliseconds(), Indexed: spec.Kind == Sliding}
}

// geometry is a checked spec, in milliseconds.
type geometry struct {
	kind                 Kind
	size, advance, grace int64
	retention            int64
}

func (spec Spec) check(step *operator.Step) geometry {
	g := geometry{kind: spec.Kind, grace: Millis(step, "the grace period", spec.Grace, 0)}
	switch spec.Kind {
	case Hopping:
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
	case Sliding:
		g.size = Millis(step, "the window size", spec.Size, time.Millisecond)
	case Session:
		g.size = Millis(step, "the gap", spec.Size, time.Millisecond)
	default:
		step.Fail("the windows are a zero value: make them with TumblingWindows, HoppingWindows, SlidingWindows or SessionWindows")
	}
	g.retention = g.leastRetention()
	if given, set := Retention.Get(step); set {
		g.retention = max(g.retention, Millis(step, "WindowRetention", given, spec.Size+spec.Grace))
	}
	return g
}

// lifetime is how far the clock must pass a row's place to close it.
func (g geometry) lifetime() int64 {
	if g.kind == Hopping {
		return g.size + g.grace
	}
	return g.size + g.grace + 1 // These include their end.
}

// firstOpen returns the earliest place whose window is open at a time.
func (g geometry) firstOpen(now int64) int64 { return now - g.lifetime() + 1 }

// closingTime returns the time at which the window at a place closes.
func (g geometry) closingTime(place int64) int64 { return place + g.lifetime() }

func (g geometry) leastRetention() int64 {
	if g.kind == Sliding {
		// An open window may begin just after the last record of a closed one.
		return g.lifetime() + g.size + 1
	}
	return g.lifetime()
}

// floor returns the earliest place that is retained at a time. As in Java, it is
// counted from the latest window that the time falls in.
func (g geometry) floor(now int64) int64 {
	if g.kind == Hopping && now > 0 {
		now -= now % g.advance
	}
	return now - g.retention + 1
}

// shape lists what gives stored rows their meaning.
func (g geometry) shape() string {
	switch g.kind {
	case Session:
		return fmt.Sprintf("gap=%dms", g.size)
	case Sliding:
		return fmt.Sprintf("%s size=%dms", slidingShape, g.size)
	default:
		return fmt.Sprintf("size=%dms advance=%dms", g.size, g.advance)
	}
}

// Idle returns a step's idle timeout, or zero if it has none.
func Idle(step *operator.Step) time.Duration {
	timeout, set := IdleTimeout.Get(step)
	if set && timeout < time.Millisecond {
		step.Fail("IdleTimeout is %v: use at least 1ms", timeout)
	}
	return timeout
}
