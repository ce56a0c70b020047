package composed

import (
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// unsafeChanges deploys one topology, and lists what check refuses of another.
func unsafeChanges(s *apptest.Site, deployed, next *streams.Topology) (names []string) {
	s.T.Helper()
	in := s.Start(deployed)
	in.Until("the start", func() bool { return in.Ready() == nil })
	in.Stop()
	report, err := admin.Check(s.T.Context(), s.App(next))
	apptest.Must(s.T, err)
	for _, change := range report.Changes {
		if change.Verdict == admin.Unsafe {
			names = append(names, change.Name)
		}
	}
	slices.Sort(names)
	return names
}

// The open windows' updates are in the totals already, and their final results would be added on top.
func TestCheckRefusesToRegroupFinalResultsInThePlaceOfUpdates(t *testing.T) {
	s := apptest.NewSite(t, 1)
	release := func(options ...streams.StepOption) *streams.Topology {
		b := streams.NewBuilder()
		b.Stream(numbers(s.In)).GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Reduce("sums", plus, options...).
			GroupBy(intoOne).Reduce("totals", plus, minus)
		return build(t, b)
	}
	apptest.Equal(t, unsafeChanges(s, release(), release(streams.FinalResults())), []string{"window:totals"})
}

func waitingJoin[V any](s *apptest.Site, in streams.Topic[string, V], rows string) *streams.Topology {
	b := streams.NewBuilder()
	table := b.Table("rows", numbers(rows), streams.Versioned(time.Hour))
	b.Stream(in).JoinTable("joined", table, func(_ V, row int64) int64 { return row }, streams.JoinWait(time.Hour)).To(numbers(s.Out))
	return build(s.T, b)
}

func TestCheckRefusesAnotherTypeOfWaitingValue(t *testing.T) {
	s := apptest.NewSite(t, 1)
	rows := s.Topic("rows", 1)
	got := unsafeChanges(s, waitingJoin(s, numbers(s.In), rows), waitingJoin(s, text(s.In), rows))
	apptest.Equal(t, got, []string{"value:joined-waiting", "value:joined-waiting-keys"})
}
