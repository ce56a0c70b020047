package replay

import (
	"strconv"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/sketch"
)

func init() {
	define(batch.CountDistinct, definition{weight: 2, draw: drawCountDistinct, build: countDistinct})
}

// drawSummary draws the settings of an aggregate, in one of the given kinds of window, with no fold and no TTL.
func drawSummary(g *generator, s *batch.Step, windows ...batch.Window) {
	kind := pick(g.rng, windows...)
	for {
		drawn := *s
		g.aggregateSettings(&drawn)
		if drawn.Window == kind {
			*s = drawn
			break
		}
	}
	s.Fold = ""
	s.TTL = 0
}

func drawCountDistinct(g *generator, s *batch.Step) {
	drawSummary(g, s, "", "", batch.Tumbling, batch.Hopping)
	s.N = pick[int64](g.rng, 2, 5, 100)
	if s.Window == "" && g.oneIn(2) {
		s.Via = "sketch"
	} else {
		s.Combine = false
	}
}

func countDistinct(a *application, name string, s batch.Step, in []built) built {
	grouped := in[0].stream.GroupByKey()
	id := func(_ string, value int64) int64 { return value % s.N }
	switch {
	case s.Via == "sketch":
		return aTable(estimateDistinct(name, s, grouped))
	case s.Window == "":
		return aTable(grouped.CountDistinct(name, id, storeOptions(s)...))
	}
	return built{
		shape:      batch.AWindowed,
		windowed:   grouped.WindowedBy(windowsOf(s)).CountDistinct(name, id, storeOptions(s)...),
		windowKeys: streams.WindowedSerde(a.strings, windowsOf(s)),
	}
}

func estimateDistinct(name string, s batch.Step, grouped streams.GroupedStream[string, int64]) table {
	options := []streams.StepOption{streams.ValueSerde(sketch.DistinctSerde())}
	if s.Combine {
		options = append(options, streams.CombineWith(sketch.Distinct.Merge))
	}
	if s.Every {
		options = append(options, streams.EmitEveryUpdate())
	}
	addID := func(_ string, value int64, ids sketch.Distinct) sketch.Distinct {
		return ids.Add(strconv.FormatInt(value%s.N, 10))
	}
	return grouped.Aggregate(name, sketch.NewDistinct, addID, options...).MapValues(sketch.Distinct.Count)
}
