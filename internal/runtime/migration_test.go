package runtime_test

import (
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func TestAnOldReleaseStopsAtRowsThatANewOneHasMigrated(t *testing.T) {
	s := apptest.NewSite(t, 2)
	letters := s.Topic("letters", 1)
	totals := func(values serde.Serde[int64]) *streams.Topology {
		return build(s, func(b *streams.Builder) {
			add := func(_, _ string, total int64) int64 { return total + 1 }
			b.Stream(text(s.In)).GroupByKey().Aggregate("totals", func() int64 { return 0 }, add, streams.ValueSerde(values)).
				ToStream().To(numbers(s.Out))
		}, streams.OnProcessError(streams.DeadLetter(letters)))
	}
	old := s.Start(totals(serde.Int64()))
	old.Runs(2)
	next := s.Start(totals(serde.JSON[int64]()), streams.AcceptChanges("value:totals"))
	next.Until("the new release to run a task", func() bool { return len(next.Tasks(streams.Active)) > 0 })
	want := counts{}
	tally(s, want, numbered(20)...)
	s.WantCounts(next, want)
	next.Stop()

	s.Send(numbered(20)...)
	apptest.WantError(t, old.Failure(), `store "totals"`, "run a release whose serde reads")
	apptest.Equal(t, len(kafkatest.ReadAll(t, s.Brokers, letters)), 0)
}
