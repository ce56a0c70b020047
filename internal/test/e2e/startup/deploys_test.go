package startup

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestAStoreThatMovesBehindANewRepartitionTopicIsRefusedBeforeAnyWrite(t *testing.T) {
	s := newSite(t, 1)
	direct := s.build(func(b *streams.Builder) {
		b.Stream(text(s.In)).GroupByKey().Count("counts").ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
	})
	s.Send("a")
	s.countTo(counts{"a": 1}, direct)
	s.Send("a")

	accept := streams.AcceptChanges("input:counts")
	report, err := admin.Check(t.Context(), s.app(s.counting(), accept))
	apptest.Must(t, err)
	if !strings.Contains(strings.Join(report.Problems, "\n"), "holds state") {
		t.Errorf("check finds only %q", report.Problems)
	}
	s.wantRefusal(s.counting(), []streams.Option{accept}, "holds state", s.repartition(), "commit offset 0")
	s.countTo(counts{"a": 2}, direct)

	kafkatest.CreateTopic(t, s.Brokers, s.repartition(), 1)
	s.commit(kadm.Offsets{s.repartition(): {0: {Topic: s.repartition(), LeaderEpoch: -1}}})
	s.Send("a")
	s.countTo(counts{"a": 3}, s.counting(), accept)
}

func TestATopicThatIsYetToBeMadeHidesNoLostOffset(t *testing.T) {
	s := newSite(t, 1)
	other := s.Topic("other", 1)
	s.Send("a")
	s.drain(s.copying())
	s.loseOffsets()
	merged := s.build(func(b *streams.Builder) {
		b.Stream(text(s.In)).Merge(b.Stream(text(other)).Repartition("added")).To(text(s.Out))
	})
	s.wantRefusal(merged, nil, "the application has run", s.In)
}

// A broker expires the offsets of a topic to which the group no longer subscribes, even while the application runs.
func TestADroppedRepartitionTopicComesBackAfterItsOffsetsHaveExpired(t *testing.T) {
	s := newSite(t, 1)
	shuffled := s.build(func(b *streams.Builder) { b.Stream(text(s.In)).Repartition("counts").To(text(s.Out)) })
	s.Send("a")
	in := s.Start(shuffled)
	s.Drained(in, s.In, s.repartition())
	in.Until("the purge", func() bool { return s.Offsets(s.repartition(), false)[0] > 0 })
	in.Stop()
	s.Send("b")
	s.drain(s.copying())
	s.loseOffset(s.repartition(), 0)

	s.Send("c")
	in = s.Start(shuffled)
	s.Drained(in, s.In, s.repartition())
	in.Stop()
	apptest.Equal(t, s.values(s.Out), []string{"a", "b", "c"})

	s.loseOffset(s.repartition(), 0)
	s.wantRefusal(shuffled, nil, "the application has run", s.repartition())
}

func TestASlowCallMayRouteToARetryTopicThatThePatternReads(t *testing.T) {
	s := newSite(t, 1)
	retries, copies := s.Topic("in.retry", 1), s.Topic("copies", 1)
	call := func(_ context.Context, _, value string) (string, error) { return value + "+", nil }
	calling := func(route func(streams.Record[string, string]) streams.Topic[string, string]) *streams.Topology {
		return s.build(func(b *streams.Builder) { s.matching(b, `\.in.*`).MapValuesAsync("call", call).ToEach(route) })
	}
	s.Send("a")
	in := s.Start(calling(func(r streams.Record[string, string]) streams.Topic[string, string] {
		if r.Value == "a+" {
			return text(retries)
		}
		return text(copies)
	}))
	in.Until("the second call's result", func() bool { return len(s.values(copies)) > 0 })
	in.Stop()
	apptest.Equal(t, s.values(copies), []string{"a++"})

	s.Send("b")
	endless := calling(func(streams.Record[string, string]) streams.Topic[string, string] { return text(retries) })
	apptest.WantError(t, s.Start(endless).Failure(), retries, "come back")
}

func TestACycleThatTwoSinksCloseTogetherStopsTheApplication(t *testing.T) {
	s := newSite(t, 1)
	second := s.Topic("in.second", 1)
	s.Send("a")
	in := s.Start(s.build(func(b *streams.Builder) {
		all := s.matching(b, `\.in.*`).MapValues(func(value string) string { return value + "+" })
		for remainder, to := range []string{second, s.In} {
			all.Filter(func(_, value string) bool { return len(value)%2 == remainder }).
				ToEach(func(streams.Record[string, string]) streams.Topic[string, string] { return text(to) })
		}
	}))
	apptest.WantError(t, in.Failure(), "come back")
}
