package main

import (
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// busiest is one day's origins with most flights, each with their number.
type busiest = []streams.Pair[string, int64]

type topics struct {
	// flights is keyed by origin, and its values are destinations.
	flights streams.Topic[string, string]
	// leaders has each day's ranking, and destinations how many each origin flew to on each day.
	leaders      streams.Topic[streams.Windowed[string], busiest]
	destinations streams.Topic[streams.Windowed[string], int64]
}

func newTopics(prefix string, days streams.Windows) topics {
	byDay := streams.WindowedSerde(serde.String(), days)
	return topics{
		flights:      streams.NewTopic(prefix+"-flights", serde.String(), serde.String()),
		leaders:      streams.NewTopic(prefix+"-leaders", byDay, serde.JSON[busiest]()),
		destinations: streams.NewTopic(prefix+"-destinations", byDay, serde.Int64()),
	}
}

// newTopology keeps both results up to date as flights arrive. With streams.FinalResults
// on the two counts, it would write each of them once, when its day closes.
func newTopology(t topics, days streams.Windows, n int) (*streams.Topology, error) {
	b := streams.NewBuilder()
	daily := b.Stream(t.flights).GroupByKey().WindowedBy(days)
	daily.Count("flights").
		TopN("busiest", n, func(string, int64) string { return "all" }, func(flights int64) int64 { return flights }).
		To(t.leaders)
	daily.CountDistinct("reach", func(_, destination string) string { return destination }).To(t.destinations)
	return b.Build()
}
