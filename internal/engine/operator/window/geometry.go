package window

import (
	"fmt"

	"github.com/millrace/millrace/internal/storage/typedstore"
)

// geometry is a checked spec, in milliseconds.
type geometry struct {
	kind Kind
	wall bool
	// size is the shortest that a calendar window is, changes of the clocks apart.
	size, advance, offset, grace int64
	retention                    int64
	// grid is nil for sliding windows and sessions.
	grid grid
}

// uneven reports whether windows can differ in length, as the first does if there is an offset.
func (g *geometry) uneven() bool { return g.kind == Calendar || g.offset != 0 }

// layout returns the key order of the windows' store.
func (g *geometry) layout() typedstore.WindowLayout {
	switch {
	case g.kind == Session:
		return typedstore.WindowLayout{Sessions: true, Indexed: true}
	case g.uneven():
		return typedstore.WindowLayout{Ends: g.grid}
	}
	return typedstore.WindowLayout{Size: g.size, Indexed: g.kind == Sliding}
}

// lifetime is how far the clock must pass a row's place to close it, unless the windows are uneven.
func (g *geometry) lifetime() int64 {
	if g.grid != nil {
		return g.size + g.grace
	}
	return g.size + g.grace + 1 // These include their end.
}

// end returns the end of the window that begins at start.
func (g *geometry) end(start int64) int64 {
	if g.uneven() {
		return g.grid.End(start)
	}
	return start + g.size
}

// firstOpen returns the earliest place whose window is open at a time.
func (g *geometry) firstOpen(now int64) int64 {
	if g.uneven() {
		return g.grid.earliest(now - g.grace)
	}
	return now - g.lifetime() + 1
}

// closingTime returns the time at which the window at a place closes.
func (g *geometry) closingTime(place int64) int64 {
	if g.uneven() {
		return g.grid.End(place) + g.grace
	}
	return place + g.lifetime()
}

func (g *geometry) leastRetention() int64 {
	if g.kind == Sliding {
		// An open window may begin just after the last record of a closed one.
		return g.lifetime() + g.size + 1
	}
	return g.lifetime()
}

// floor returns the earliest place that is retained at a time. As in Java, it is
// counted from the latest window that the time falls in.
func (g *geometry) floor(now int64) int64 {
	if g.grid != nil && now > 0 {
		now = g.grid.latest(now)
	}
	return min(now-g.retention+1, g.firstOpen(now))
}

// shape lists what gives stored rows their meaning.
func (g *geometry) shape() (shape string) {
	switch g.kind {
	case Session:
		shape = fmt.Sprintf("gap=%dms", g.size)
	case Sliding:
		shape = fmt.Sprintf("%s size=%dms", slidingShape, g.size)
	case Calendar:
		shape = g.grid.(*calendarGrid).calendar.shape()
	default:
		shape = fmt.Sprintf("%s%dms advance=%dms", fixedShape, g.size, g.advance)
	}
	if g.offset != 0 {
		shape += fmt.Sprintf(" offset=%dms", g.offset)
	}
	if g.wall {
		shape += " wall-clock"
	}
	return shape
}
