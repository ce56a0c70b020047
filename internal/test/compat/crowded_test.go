package compat

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// crowded has so many steps that its offset metadata is packed, and two steps of one name.
var crowded = &application{
	build:  buildCrowded,
	sizes:  map[string]int32{events: 1, rows: 1, results: 1},
	inputs: []string{events, rows},
	saved:  true,
	processed: []input{
		{events, 1, "b", "L1"}, {rows, 2, "b", "R1"}, {events, 31, "b", "L2"}, {rows, 56, "c", "R2"},
	},
	underWay: []input{{events, 58, "a", "L3"}, {events, 61, "z", "L4"}},
	// The pair of a is in time only by the count's own clock, and the next record is late only by the stored ones.
	rest: []input{
		{rows, 59, "a", "R3"}, {events, 3, "late", "X1"}, {events, 62, "a", "L5"}, {events, 200, "z", "L6"},
	},
}

func buildCrowded(t *testing.T, app string, _ stall) *streams.Topology {
	t.Helper()
	topic := func(name string) streams.Topic[string, string] {
		return streams.NewTopic(app+name, serde.String(), serde.String())
	}
	counted := func(w streams.Windowed[string], count int64) (string, string) { return windowed(w, decimal(count)) }
	b := streams.NewBuilder()
	all, to := b.Stream(topic(events)), output(topic(results))
	to("x", only(all, "L").Join("x", b.Stream(topic(rows)), streams.JoinWithin(5*time.Second), concat).
		GroupByKey().WindowedBy(streams.TumblingWindows(time.Minute)).Count("x", streams.EmitEveryUpdate()).Map(counted))
	for size := 21; size <= 45; size++ {
		name := fmt.Sprint("events-per-", size, "s")
		to(name, withoutHeaders(all.GroupByKey().WindowedBy(streams.TumblingWindows(time.Duration(size)*time.Second)).
			Count(name, streams.FinalResults(), streams.WindowRetention(time.Hour)).Map(counted)))
	}
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}
