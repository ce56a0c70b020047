package replay

import (
	"time"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

const dayMillis = 24 * 3600 * 1000

func init() {
	define(batch.OffsetWindows, definition{weight: 3, draw: drawOffsetWindows, build: buildOffsetWindows})
	define(batch.RegroupWindows, definition{
		weight: 4, draw: drawRegroupWindows, build: buildRegroupWindows, holdsForTime: true, changesKeys: true,
	})
	define(batch.EarlyWindows, definition{weight: 1, draw: drawGridWindows, build: buildEarlyWindows, holdsForTime: true})
}

// drawGridWindows draws an aggregate in tumbling or hopping windows.
func drawGridWindows(g *generator, s *batch.Step) {
	s.Fold = g.fold()
	s.Window = pick(g.rng, batch.Tumbling, batch.Hopping)
	s.Size = g.length()
	s.Grace = g.grace()
	if s.Window == batch.Hopping {
		s.After = s.Size * pick[int64](g.rng, 3, 5) / 10
	}
}

func drawOffsetWindows(g *generator, s *batch.Step) {
	drawGridWindows(g, s)
	s.N = firstTime + timeSpan/2 + g.rng.Int64N(timeSpan/2)
	s.Final = !g.oneIn(3)
	s.Every = !s.Final && g.oneIn(2)
	s.Combine = g.oneIn(2)
	if g.oneIn(2) {
		s.Via = batch.CalendarDays
		s.Window = batch.Tumbling
		s.Size = dayMillis
		s.After = 0
	}
}

func buildOffsetWindows(a *application, name string, s batch.Step, in []built) built {
	windows := windowsOf(s).WithOffset(millis(s.N))
	if s.Via == batch.CalendarDays {
		const ahead = 5*time.Hour + 30*time.Minute
		windows = streams.CalendarWindows(streams.Days, time.FixedZone("IST", int(ahead.Seconds()))).
			WithOffset(millis((s.N + ahead.Milliseconds()) % dayMillis)).WithGrace(millis(s.Grace))
	}
	return built{
		shape: batch.AWindowed, windowed: foldWindows(name, s, in[0].stream.GroupByKey().WindowedBy(windows)),
		windowKeys: streams.WindowedSerde(a.strings, windows),
	}
}

func drawRegroupWindows(g *generator, s *batch.Step) {
	source := g.steps[s.In[0]]
	for source.Op == batch.Suppress {
		source = g.steps[source.In[0]]
	}
	s.Window = source.Window
	s.Fold = g.fold()
	s.N = pick(g.rng, 0, 1, 3, g.keys)
	s.Final = source.Final || !g.oneIn(3)
}

func buildRegroupWindows(_ *application, name string, s batch.Step, in []built) built {
	grouped := in[0].windowed.GroupBy(func(w streams.Windowed[string], value int64) (string, int64) {
		return newKey(w.Key, batch.WindowGroup(w.Key), s.N), value
	})
	out := built{shape: batch.AWindowed, windowKeys: in[0].windowKeys}
	switch s.Fold {
	case batch.Count:
		out.windowed = grouped.Count(name, storeOptions(s)...)
	case batch.Reduce:
		out.windowed = grouped.Reduce(name, plus, minus, storeOptions(s)...)
	default:
		out.windowed = grouped.Aggregate(name, zero, add, subtract, storeOptions(s)...)
	}
	return out
}

func buildEarlyWindows(_ *application, name string, s batch.Step, in []built) built {
	type key = streams.Windowed[string]
	type result = streams.WindowResult[int64]
	s.Final = true
	finals := streams.EarlyResults(foldWindows(name, s, in[0].stream.GroupByKey().WindowedBy(windowsOf(s))), time.Millisecond).
		Filter(func(_ key, r result) bool { return r.Final })
	return aStream(finals.Map(func(w key, r result) (string, int64) {
		return w.Key, batch.Paired(r.Value, w.Start.UnixMilli())
	}))
}
