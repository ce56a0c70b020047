package replay

import (
	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

type rankedRows = []streams.Pair[string, int64]

func init() {
	define(batch.TopValues, definition{weight: 2, build: topValues, draw: func(g *generator, s *batch.Step) {
		drawSummary(g, s, "", "", batch.Tumbling, batch.Hopping, batch.Sliding, batch.Session)
		s.Final = s.Window != ""
		s.Every = s.Every && !s.Final
	}})
	define(batch.TopRows, definition{weight: 2, build: topRows, changesKeys: true, draw: func(g *generator, s *batch.Step) {
		s.N = pick(g.rng, 1, 1, 3, g.keys)
		s.Every = g.oneIn(2)
	}})
	define(batch.TopWindows, definition{weight: 2, build: topWindows, holdsForTime: true, changesKeys: true,
		draw: func(g *generator, s *batch.Step) {
			drawSummary(g, s, batch.Tumbling, batch.Hopping)
			s.N = pick[int64](g.rng, 1, 1, 3)
		}})
}

func digestOfValues(values []int64) (digest int64) {
	for _, value := range values {
		digest = batch.Digest(digest, "", value)
	}
	return digest
}

func digestOfRows(rows rankedRows) (digest int64) {
	for _, row := range rows {
		digest = batch.Digest(digest, row.Key, row.Value)
	}
	return digest
}

func topValues(_ *application, name string, s batch.Step, in []built) built {
	grouped := in[0].stream.GroupByKey()
	var lists streams.WindowedTable[string, []int64]
	switch s.Window {
	case "":
		return aTable(grouped.TopN(name, batch.TopLength, batch.Score, storeOptions(s)...).MapValues(digestOfValues))
	case batch.Session:
		lists = grouped.SessionedBy(sessionsOf(s)).TopN(name, batch.TopLength, batch.Score, storeOptions(s)...)
	default:
		lists = grouped.WindowedBy(windowsOf(s)).TopN(name, batch.TopLength, batch.Score, storeOptions(s)...)
	}
	return aStream(lists.Map(func(w streams.Windowed[string], values []int64) (string, int64) {
		return w.Key, batch.Paired(digestOfValues(values), w.Start.UnixMilli())
	}))
}

func topRows(_ *application, name string, s batch.Step, in []built) built {
	group := func(key string, value int64) string { return newKey(key, value, s.N) }
	return aTable(in[0].table.TopN(name, batch.TopLength, group, batch.Score, storeOptions(s)...).MapValues(digestOfRows))
}

func topWindows(_ *application, name string, s batch.Step, in []built) built {
	group := func(key string, _ int64) string {
		if isSentinel(key) {
			return newKey(key, 0, 0)
		}
		return batch.KeyGroup(key, s.N)
	}
	lists := in[0].stream.GroupByKey().WindowedBy(windowsOf(s)).Reduce(name+"-sums", plus, storeOptions(s)...).
		TopN(name, batch.TopLength, group, batch.Score, streams.FinalResults())
	return aStream(lists.Map(func(w streams.Windowed[string], rows rankedRows) (string, int64) {
		return w.Key, batch.Paired(digestOfRows(rows), w.Start.UnixMilli())
	}))
}
