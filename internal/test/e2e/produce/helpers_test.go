package produce

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func build(s *apptest.Site, steps func(*streams.Builder), options ...streams.BuilderOption) *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder(options...)
	steps(b)
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func copying(s *apptest.Site, options ...streams.BuilderOption) *streams.Topology {
	return build(s, func(b *streams.Builder) { b.Stream(text(s.In)).To(text(s.Out)) }, options...)
}

func keys(records []*kgo.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Key))
	}
	return all
}

func outputKeys(s *apptest.Site) []string { return keys(kafkatest.ReadAll(s.T, s.Brokers, s.Out)) }
