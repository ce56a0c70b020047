package runtime_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// lately is a full hour that no broker's retention has reached.
var lately = time.Now().Truncate(time.Hour).Add(-2 * time.Hour)

// dated returns an input record from so long after lately.
func dated(s *apptest.Site, key, value string, after time.Duration) *kgo.Record {
	r := kafkatest.Record(s.In, key, value)
	r.Timestamp = lately.Add(after)
	return r
}

// replayOverChangelog commits the first records. It crashes when the second have
// reached the changelogs and not the offsets, and then has them processed again.
func replayOverChangelog(s *apptest.Site, topology *streams.Topology, first, second []*kgo.Record) {
	options := []streams.Option{streams.AtLeastOnce(), streams.InstanceID("only"), streams.CommitInterval(200 * time.Millisecond)}
	in := s.StartTapped(topology, options...)
	kafkatest.Produce(s.T, s.Brokers, first...)
	s.Drained(in, s.In)
	in.Tap.On(kafkatest.Cut, kmsg.OffsetCommit)
	kafkatest.Produce(s.T, s.Brokers, second...)
	awaitFate(in, kmsg.OffsetCommit, kafkatest.Cut)
	in.Crash()
	apptest.Equal(s.T, s.Committed(s.In, 0), int64(len(first)))
	s.Drained(s.Start(topology, options...), s.In)
}

func TestAtLeastOnceReplaysAClosedWindowOnAllThatItHeld(t *testing.T) {
	t.Parallel()
	type grouped = streams.GroupedStream[string, string]
	minutes := streams.TumblingWindows(time.Minute)
	for name, count := range map[string]func(grouped) streams.WindowedTable[string, int64]{
		"updates": func(g grouped) streams.WindowedTable[string, int64] { return g.WindowedBy(minutes).Count("counts") },
		"final results": func(g grouped) streams.WindowedTable[string, int64] {
			return g.WindowedBy(minutes).Count("counts", streams.FinalResults())
		},
		"final sessions": func(g grouped) streams.WindowedTable[string, int64] {
			return g.SessionedBy(streams.SessionWindows(time.Minute)).Count("counts", streams.FinalResults())
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := apptest.NewSite(t, 1)
			topology := build(s, func(b *streams.Builder) {
				count(b.Stream(text(s.In)).GroupByKey()).
					Map(func(w streams.Windowed[string], count int64) (string, int64) { return w.Key, count }).To(numbers(s.Out))
			})
			replayOverChangelog(s, topology,
				[]*kgo.Record{dated(s, "k", "v", time.Second), dated(s, "k", "v", 2*time.Second)},
				[]*kgo.Record{dated(s, "k", "v", 3*time.Second), dated(s, "later", "v", time.Hour)})
			if got := apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, s.Out))["k"]; got < 3 {
				t.Errorf("the window's last result counts %d of its 3 records", got)
			}
		})
	}
}

func TestAtLeastOnceReplaysAJoinWithThePartnersThatItHad(t *testing.T) {
	s := apptest.NewSite(t, 1)
	topology := build(s, func(b *streams.Builder) {
		entries := b.Stream(text(s.In))
		only := func(kind string) streams.Stream[string, string] {
			return entries.Filter(func(_, value string) bool { return value == kind })
		}
		only("order").LeftJoin("paid", only("payment"), streams.JoinWithin(time.Minute),
			func(_ string, payment streams.Optional[string]) string {
				return payment.Or("unpaid")
			}).To(text(s.Out))
	})
	replayOverChangelog(s, topology,
		[]*kgo.Record{dated(s, "k", "payment", time.Second)},
		[]*kgo.Record{dated(s, "k", "order", 2*time.Second), dated(s, "later", "payment", time.Hour)})
	apptest.Equal(t, slices.Compact(output(s)), []string{"payment"})
}

func TestAtLeastOnceGivesUpAWriteBeforeItsTaskCanHaveAnotherOwner(t *testing.T) {
	s, want := apptest.NewSite(t, 1), counts{}
	patient := streams.TransactionTimeout(time.Minute)
	old := s.StartTapped(counting(s), streams.AtLeastOnce(), patient)
	tally(s, want, "k")
	s.WantCounts(old, want)
	cutOff := false
	old.Tap.Rule(func(key kmsg.Key) kafkatest.Fate {
		cutOff = cutOff || key == kmsg.Produce
		if cutOff {
			return kafkatest.Cut
		}
		return kafkatest.Pass
	})
	tally(s, want, "k")
	awaitFate(old, kmsg.Produce, kafkatest.Cut)

	tally(s, want, "k", "k")
	successor := s.Start(counting(s), streams.AtLeastOnce())
	s.WantCounts(successor, want)
	old.Tap.Rule(nil)
	old.Until("its commit to end", func() bool { return old.Logged("a commit failed") })
	apptest.Equal(t, apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, changelog(s))), want)
	s.WantCounts(successor, want)
}
