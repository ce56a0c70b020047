package transfer_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	counts = map[string]int64
	stream = streams.Stream[string, string]
)

type site struct{ *apptest.Site }

func newSite(t *testing.T, partitions int32) site { return site{apptest.NewSite(t, partitions)} }

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func (s site) out() streams.Topic[string, int64] {
	return streams.NewTopic(s.Out, serde.String(), serde.Int64())
}

func (s site) build(steps func(*streams.Builder, stream)) *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder()
	steps(b, b.Stream(text(s.In)))
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func byValue(_, value string) string { return value }

// counting counts by value, and so through a repartition topic.
func (s site) counting(store string, options ...streams.StepOption) *streams.Topology {
	return s.build(func(_ *streams.Builder, in stream) {
		in.GroupBy(byValue).Count(store, options...).ToStream().To(s.out())
	})
}

func (s site) app(topology *streams.Topology, options ...streams.Option) *streams.App {
	s.T.Helper()
	return s.App(topology, append(options, streams.MemoryBudget(32<<20))...)
}

// drain waits until the input and each repartition topic are committed.
func (s site) drain(in *apptest.Instance) {
	s.T.Helper()
	in.Until("the start", func() bool { return in.Ready() == nil })
	s.Drained(in, s.In)
	for _, name := range s.Topics().Names() {
		if strings.HasPrefix(name, s.ID+"-") && strings.HasSuffix(name, "-repartition") {
			s.Drained(in, name)
		}
	}
}

// run processes all the input, stops, and returns the output's last counts.
func (s site) run(topology *streams.Topology, options ...streams.Option) counts {
	s.T.Helper()
	in := s.Start(topology, options...)
	s.drain(in)
	in.Stop()
	return apptest.LatestCounts(kafkatest.ReadAll(s.T, s.Brokers, s.Out))
}

func (s site) newDir() string { return filepath.Join(s.T.TempDir(), "savepoint") }

func (s site) trySave(topology *streams.Topology, dir string, options ...streams.Option) error {
	_, err := admin.CreateSavepoint(s.T.Context(), s.app(topology, options...), dir, admin.SavepointOptions{})
	return err
}

func (s site) save() string {
	s.T.Helper()
	dir := s.newDir()
	apptest.Must(s.T, s.trySave(s.counting("unrelated"), dir))
	return dir
}

func (s site) refusal(topology *streams.Topology, dir string, options ...streams.Option) error {
	_, err := admin.PlanRestore(s.T.Context(), s.app(topology, options...), dir, admin.RestoreOptions{})
	return err
}

func (s site) restore(topology *streams.Topology, dir string, restore admin.RestoreOptions, options ...streams.Option) *admin.RestorePlan {
	s.T.Helper()
	plan, err := admin.PlanRestore(s.T.Context(), s.app(topology, options...), dir, restore)
	apptest.Must(s.T, err)
	apptest.Must(s.T, plan.Apply(s.T.Context()))
	return plan
}

// rows exports a store of the stopped application, in an order that no partition count affects.
func (s site) rows(topology *streams.Topology, store string) []string {
	s.T.Helper()
	e, err := admin.EditSavepoint(s.T.Context(), topology, s.save(), admin.SavepointOptions{})
	apptest.Must(s.T, err)
	defer e.Close()
	var lines strings.Builder
	_, err = e.Export(&lines, store)
	apptest.Must(s.T, err)
	return slices.Sorted(strings.Lines(lines.String()))
}

func (s site) grow(partitions int) {
	s.T.Helper()
	grown, err := s.Admin.UpdatePartitions(s.T.Context(), partitions, s.In)
	apptest.Must(s.T, err, grown.Error())
	kafkatest.Eventually(s.T, "the new partitions", func() bool { return len(s.Offsets(s.In, true)) == partitions })
}

// counted returns a site that has counted a, a and b, and its savepoint.
func counted(t *testing.T) (site, string) {
	t.Helper()
	s := newSite(t, 2)
	s.Send("a", "a", "b")
	s.run(s.counting("counts"))
	return s, s.save()
}
