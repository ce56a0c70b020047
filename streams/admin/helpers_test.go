package admin_test

import (
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type counts = map[string]int64

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func build(s *apptest.Site, steps func(streams.Stream[string, string])) *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder()
	steps(b.Stream(text(s.In)))
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func byValue(_, value string) string { return value }

// count counts by value, and so through a repartition topic.
func count(s *apptest.Site, in streams.Stream[string, string], store string, options ...streams.StepOption) {
	in.GroupBy(byValue).Count(store, options...).ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
}

func counting(s *apptest.Site, store string, options ...streams.StepOption) *streams.Topology {
	return build(s, func(in streams.Stream[string, string]) { count(s, in, store, options...) })
}

func changelog(s *apptest.Site) string { return s.ID + "-counts-changelog" }

func newApp(s *apptest.Site, topology *streams.Topology, options ...streams.Option) *streams.App {
	s.T.Helper()
	app, err := streams.New(s.ID, topology, slices.Concat([]streams.Option{streams.Brokers(s.Brokers...)}, options)...)
	apptest.Must(s.T, err)
	return app
}

// run processes all the input into a new output topic, checks it, and stops.
func run(s *apptest.Site, want counts, options ...streams.Option) {
	s.T.Helper()
	s.Out = s.Topic(kafkatest.Name("out"), 1)
	in := s.Start(counting(s, "counts"), options...)
	s.WantCounts(in, want)
	in.Stop()
}

// counted returns a site whose application has counted a, a and b, and stopped.
func counted(t *testing.T, options ...streams.Option) *apptest.Site {
	t.Helper()
	s := apptest.NewSite(t, 1)
	s.Send("a", "a", "b")
	run(s, counts{"a": 2, "b": 1}, options...)
	return s
}

func plan(s *apptest.Site, to admin.Position, options ...streams.Option) *admin.ResetPlan {
	s.T.Helper()
	plan, err := admin.PlanReset(s.T.Context(), newApp(s, counting(s, "counts"), options...),
		admin.ResetOptions{To: to, Wait: kafkatest.Timeout})
	apptest.Must(s.T, err)
	return plan
}

func resetTo(s *apptest.Site, to admin.Position) {
	s.T.Helper()
	apptest.Must(s.T, plan(s, to).Apply(s.T.Context()))
}

// grow gives the input a second partition.
func grow(s *apptest.Site) {
	grown, err := s.Admin.UpdatePartitions(s.T.Context(), 2, s.In)
	apptest.Must(s.T, err, grown.Error())
	kafkatest.Eventually(s.T, "the new partition", func() bool { return len(s.Offsets(s.In, true)) == 2 })
}

// background runs work, and returns a function that waits for its result.
func background(work func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}
