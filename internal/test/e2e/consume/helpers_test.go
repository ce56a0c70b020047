package consume_test

import (
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/twmb/franz-go/pkg/kgo"
)

type counts = map[string]int64

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func build(s *apptest.Site, steps func(*streams.Builder)) *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder()
	steps(b)
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func writeCounts(s *apptest.Site, grouped streams.GroupedStream[string, string]) {
	grouped.Count("counts").ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
}

// counting counts the input by key, in the store "counts".
func counting(s *apptest.Site, source ...streams.StepOption) *streams.Topology {
	return build(s, func(b *streams.Builder) { writeCounts(s, b.Stream(text(s.In), source...).GroupByKey()) })
}

// regrouping counts by value, and so through a repartition topic.
func regrouping(s *apptest.Site) *streams.Topology {
	return build(s, func(b *streams.Builder) {
		writeCounts(s, b.Stream(text(s.In)).GroupBy(func(_, value string) string { return value }))
	})
}

func rowOrNone(_ string, row streams.Optional[string]) string { return row.Or("none") }

func values(records []*kgo.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}
