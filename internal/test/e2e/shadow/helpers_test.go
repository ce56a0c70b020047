package shadow

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

// beside returns a site with the same topics, and another application id.
func beside(blue *apptest.Site) *apptest.Site {
	other := *blue
	other.ID = kafkatest.Name("green")
	return &other
}

func build(t *testing.T, define func(*streams.Builder)) *streams.Topology {
	t.Helper()
	b := streams.NewBuilder()
	define(b)
	built, err := b.Build()
	apptest.Must(t, err)
	return built
}

// joining appends each value to those before it, and writes every update.
func joining(s *apptest.Site) *streams.Topology {
	return build(s.T, func(b *streams.Builder) {
		b.Stream(text(s.In)).GroupByKey().
			Reduce("joined", func(a, b string) string { return a + b }, streams.EmitEveryUpdate()).ToStream().To(text(s.Out))
	})
}

func values(records []*kgo.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

func output(s *apptest.Site) []string { return values(kafkatest.ReadAll(s.T, s.Brokers, s.Out)) }

// barsFirstRelease reports whether the meta topic has a layout of a version that the first release refuses.
func barsFirstRelease(s *apptest.Site) (barred bool) {
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.ID+"-meta") {
		if string(r.Key) == "layout/shadow" {
			barred = strings.HasPrefix(string(r.Value), `{"version":2,`)
		}
	}
	return barred
}
