package admin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type stream = streams.Stream[string, string]

// wantChanges takes each change as its verdict and name.
func wantChanges(s *apptest.Site, topology *streams.Topology, want ...string) admin.CheckReport {
	s.T.Helper()
	report, err := admin.Check(s.T.Context(), newApp(s, topology))
	apptest.Must(s.T, err)
	var got []string
	for _, change := range report.Changes {
		got = append(got, string(change.Verdict)+" "+change.Name)
	}
	apptest.Equal(s.T, got, want)
	apptest.Equal(s.T, report.Problems, nil)
	apptest.Equal(s.T, report.OK(), !strings.Contains(strings.Join(want, " "), "unsafe"))
	return report
}

func deploy(s *apptest.Site, topology *streams.Topology, options ...streams.Option) {
	s.T.Helper()
	in := s.Start(topology, options...)
	in.Until("the start", func() bool { return in.Ready() == nil })
	in.Stop()
}

func TestNewFilterKeepsTheCountAndARenameIsRefusedUntilAccepted(t *testing.T) {
	s := apptest.NewSite(t, 1)
	apptest.Equal(t, wantChanges(s, counting(s, "counts"), "safe added:counts", "safe added:counts-repartition").Deployed, false)
	apptest.Equal(t, s.Topics().Has(s.ID+"-meta"), false)
	s.Send(apptest.Times(100, "k")...)
	run(s, counts{"k": 100})

	filtered := build(s, func(in stream) { count(s, in.Filter(func(_, value string) bool { return value != "noise" }), "counts") })
	apptest.Equal(t, wantChanges(s, filtered).Deployed, true)
	s.Send("noise", "k")
	in := s.Start(filtered)
	s.WantCounts(in, counts{"k": 101})
	in.Stop()

	renamed := counting(s, "totals")
	wantChanges(s, renamed, "unsafe removed:counts", "safe added:totals", "safe dropped:counts-repartition",
		"safe added:totals-repartition")
	apptest.WantError(t, s.Start(renamed).Failure(), changelog(s), `renamed to "totals"`, `AcceptChanges("removed:counts")`)
	apptest.WantError(t, s.Start(renamed, streams.AcceptChanges("key:counts", "removed:totals")).Failure(), "removed:counts")
	apptest.Equal(t, s.Topics().Has(s.ID+"-totals-changelog"), false)
	wantChanges(s, filtered)

	deploy(s, renamed, streams.AcceptChanges("removed:counts"))
	wantChanges(s, renamed)
	// Going back is no rollback of a safe change: both stores would be wrong.
	wantChanges(s, filtered, "unsafe returned:counts", "unsafe removed:totals", "safe added:counts-repartition",
		"safe dropped:totals-repartition")
	s.Delete(changelog(s))
	wantChanges(s, filtered, "safe added:counts", "unsafe removed:totals", "safe added:counts-repartition",
		"safe dropped:totals-repartition")
	resetTo(s, admin.Start())
	apptest.Equal(t, s.Topics().Has(s.ID+"-totals-changelog"), false)
	run(s, counts{"k": 101, "noise": 1})
}

func TestChangesThatWouldMisreadAStoreAreRefused(t *testing.T) {
	t.Parallel()
	plain := func(options ...streams.StepOption) func(stream) {
		return func(in stream) { in.GroupByKey().Count("counts", options...) }
	}
	windowed := func(windows streams.Windows) func(stream) {
		return func(in stream) { in.GroupByKey().WindowedBy(windows).Count("counts") }
	}
	regrouped := func(options ...streams.StepOption) func(stream) {
		return func(in stream) { in.GroupBy(byValue).Count("counts", options...) }
	}
	minutes := streams.TumblingWindows(time.Minute)
	for name, c := range map[string]struct {
		old, now func(stream)
		want     []string
	}{
		"kind":   {plain(), windowed(minutes), []string{"unsafe kind:counts"}},
		"window": {windowed(minutes), windowed(streams.TumblingWindows(time.Hour)), []string{"unsafe window:counts"}},
		"grace":  {windowed(minutes), windowed(minutes.WithGrace(time.Hour)), nil},
		"memory": {plain(), plain(streams.InMemory()), nil},
		"key":    {regrouped(), regrouped(streams.KeySerde(serde.JSON[string]())), []string{"unsafe key:counts"}},
		"value": {plain(), func(in stream) {
			in.GroupByKey().Reduce("counts", func(acc, _ string) string { return acc })
		}, []string{"unsafe value:counts"}},
		"grouping":     {plain(), regrouped(), []string{"unsafe input:counts", "safe added:counts-repartition"}},
		"no changelog": {plain(), plain(streams.NoChangelog()), []string{"unsafe changelog:counts"}},
		"a changelog":  {plain(streams.NoChangelog()), plain(), []string{"unsafe changelog:counts"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := apptest.NewSite(t, 1)
			deploy(s, build(s, c.old))
			now := build(s, c.now)
			if report := wantChanges(s, now, c.want...); !report.OK() {
				name := report.Changes[0].Name
				apptest.WantError(t, s.Start(now).Failure(), name)
				deploy(s, now, streams.AcceptChanges(name))
				wantChanges(s, now)
				// The store now holds rows of the new kind.
				apptest.WantError(t, s.Start(build(s, c.old)).Failure(), name)
			}
		})
	}
}

func TestChangedPartitionCountIsFoundBeforeTheDeploy(t *testing.T) {
	s := counted(t)
	report, err := admin.Check(t.Context(), newApp(s, counting(s, "counts", streams.Partitions(3))))
	apptest.Must(t, err)
	if report.OK() || len(report.Problems) != 2 || !strings.Contains(report.Problems[0], "has 1 partitions but the topology asks for 3") {
		t.Errorf("got %+v", report)
	}

	s = apptest.SiteOn(t, s.Brokers, 1)
	unlogged := build(s, func(in stream) { in.GroupByKey().Count("counts", streams.NoChangelog()) })
	deploy(s, unlogged)
	grow(s)
	wantChanges(s, unlogged, "unsafe partitions:counts")
}

func TestSafeChangeRollsOutAndBackAndOutAgain(t *testing.T) {
	s := counted(t)
	first := counting(s, "counts")
	second := build(s, func(in stream) {
		count(s, in, "counts")
		in.GroupBy(byValue).Count("extra")
	})
	old := s.Start(first)
	old.Runs(2)
	wantChanges(s, second, "safe added:extra", "safe added:extra-repartition")
	newer := s.Start(second)
	newer.Until("its tasks", func() bool { return len(newer.Tasks(streams.Active)) > 0 })
	old.Stop()
	newer.Runs(3)
	wantChanges(s, first, "safe removed:extra", "safe dropped:extra-repartition")
	old = s.Start(first)
	s.Send("a")
	s.WantCounts(old, counts{"a": 3, "b": 1})
	newer.Stop()
	old.Stop()

	// A busy instance leaves records behind, and these were only for the new store.
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.ID+"-extra-repartition", "a", ""))
	s.Send("a")
	run(s, counts{"a": 4})
	// Only the topology from before the store is let off.
	other := build(s, func(in stream) {
		count(s, in, "counts")
		in.GroupByKey().Count("other", streams.ValueSerde(serde.JSON[int64]()))
	})
	wantChanges(s, other, "unsafe removed:extra", "safe added:other", "unsafe dropped:extra-repartition")
	deploy(s, second)
}

func TestRepartitionTopicMustBeDrainedBeforeItIsDropped(t *testing.T) {
	s := apptest.NewSite(t, 1)
	through := build(s, func(in stream) { in.Repartition("hop").To(text(s.Out)) })
	direct := build(s, func(in stream) { in.To(text(s.Out)) })
	topic := s.ID + "-hop-repartition"
	s.Send("a")
	in := s.Start(through)
	s.Drained(in, s.In, topic)
	wantChanges(s, direct, "unsafe dropped:hop-repartition")
	in.Stop()
	wantChanges(s, direct, "safe dropped:hop-repartition")

	kafkatest.Produce(t, s.Brokers, kafkatest.Record(topic, "b", "b"))
	apptest.WantError(t, s.Start(direct).Failure(), topic, "unread records from partition 0")
	deploy(s, direct, streams.AcceptChanges("dropped:hop-repartition"))
	wantChanges(s, direct)
	wantChanges(s, through, "unsafe returned:hop-repartition")
}

func TestRollbackCannotStrandRecordsThatItsOwnOutputNeeds(t *testing.T) {
	s := apptest.NewSite(t, 1)
	direct := build(s, func(in stream) { in.To(text(s.Out)) })
	deploy(s, direct)
	in := s.Start(build(s, func(in stream) { in.Repartition("first").Repartition("second").To(text(s.Out)) }))
	in.Runs(3)
	wantChanges(s, direct, "safe dropped:first-repartition", "safe dropped:second-repartition")
	in.Stop()
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.ID+"-first-repartition", "a", "a"))
	wantChanges(s, direct, "unsafe dropped:first-repartition", "safe dropped:second-repartition")
}

func TestMisspeltAcceptanceIsRefused(t *testing.T) {
	s := &apptest.Site{T: t, In: "in", Out: "out"}
	for _, name := range []string{"", "counts", "removed:", "renamed:counts"} {
		_, err := streams.New("app", counting(s, "counts"), streams.AcceptChanges(name))
		apptest.WantError(t, err, "names no unsafe change")
	}
}
