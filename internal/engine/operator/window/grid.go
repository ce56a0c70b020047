package window

// grid places the windows whose bounds are the same for every key. Kafka has no times before the
// Unix epoch, so the last window to begin before it starts at it instead, and earlier ones do not exist.
type grid interface {
	// earliest and latest return the starts of the first and the last window that hold a time.
	earliest(time int64) int64
	latest(time int64) int64
	// after returns the start of the window that follows the one at start.
	after(start int64) int64
	// End implements [typedstore.WindowEnds].
	End(start int64) int64
}

// fixedGrid has a window of one size at offset, and at each advance from there. The offset is less than the advance.
type fixedGrid struct{ size, advance, offset int64 }

func (g fixedGrid) earliest(time int64) int64 { return g.latest(time - g.size + g.advance) }

func (g fixedGrid) latest(time int64) int64 {
	if time < g.offset {
		return 0
	}
	return time - (time-g.offset)%g.advance
}

func (g fixedGrid) after(start int64) int64 {
	if start < g.offset {
		return g.offset
	}
	return start + g.advance
}

func (g fixedGrid) End(start int64) int64 {
	if start == 0 && g.offset > 0 {
		start = g.offset - g.advance
	}
	return start + min(g.size, never-max(start, 0))
}
