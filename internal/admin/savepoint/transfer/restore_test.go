package transfer_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// summing adds up the lengths of each key's values, times a factor.
func (s site) summing(factor int64, read *atomic.Int64) *streams.Topology {
	return s.build(func(_ *streams.Builder, in stream) {
		in.Peek(func(_, _ string) { read.Add(1) }).GroupBy(byValue).
			Aggregate("sums", func() int64 {
				return 0
			}, func(_, value string, sum int64) int64 { return sum + factor*int64(len(value)) }).ToStream().To(s.out())
	})
}

func TestARestoreUndoesABugAndReadsOnlyLaterInput(t *testing.T) {
	s := newSite(t, 4)
	var read atomic.Int64
	state := streams.StateDir(t.TempDir()) // It keeps the wrong sums, which must not be used.
	feed(s.Site, 0, 300)
	s.run(s.summing(1, &read), state)
	dir := s.save()
	feed(s.Site, 300, 400)
	wrong := s.run(s.summing(100, &read), state)

	fixed := s.summing(1, &read)
	s.restore(fixed, dir, admin.RestoreOptions{})
	read.Store(0)
	got := s.run(fixed, state)
	apptest.Equal(t, read.Load(), 100)

	clean := site{apptest.SiteOn(t, s.Brokers, 4)}
	feed(clean.Site, 0, 400)
	want := clean.run(clean.summing(1, &read))
	apptest.Equal(t, got, want)
	if wrong["k0"] == want["k0"] {
		t.Fatal("the bug changed nothing")
	}
	apptest.Equal(t, s.rows(fixed, "sums"), clean.rows(clean.summing(1, &read), "sums"))
}

type tally struct {
	Count int64
	Last  string
}

func TestAKeyIsCorrectedAndAStoreMigratedWithNoReplay(t *testing.T) {
	s := newSite(t, 2)
	var read atomic.Int64
	s.Send("a", "a", "b")
	s.run(s.build(func(_ *streams.Builder, in stream) {
		in.GroupByKey().Count("counts").ToStream().To(s.out())
		in.GroupByKey().Count("tallies")
	}))
	next := s.build(func(b *streams.Builder, in stream) {
		b.Use(serde.JSON[tally]())
		byKey := in.Peek(func(_, _ string) { read.Add(1) }).GroupByKey()
		byKey.Count("counts").ToStream().To(s.out())
		byKey.Count("seeded").ToStream().SelectKey(func(key string, _ int64) string { return "seeded " + key }).To(s.out())
		byKey.Aggregate("tallies", func() tally {
			return tally{}
		}, func(_, value string, old tally) tally { return tally{old.Count + 1, value} }).
			ToStream().Map(func(key string, now tally) (string, int64) { return "tally " + key, now.Count }).To(s.out())
	})
	dir, edited := s.save(), s.newDir()
	apptest.WantError(t, s.refusal(next, dir), `the values of store "tallies" were int64`, "value:tallies")

	e, err := admin.EditSavepoint(t.Context(), next, dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	defer e.Close()
	stored, err := e.Store[string, int64]("counts")
	apptest.Must(t, err, e.Bootstrap("seeded"))
	seeded, err := e.Store[string, int64]("seeded")
	apptest.Must(t, err)
	apptest.Must(t, stored.Put("a", 40), stored.Put("d", 7), seeded.Put("a", 100), seeded.Put("d", 200),
		e.Transform("tallies", serde.Int64(), func(_ string, count int64) (tally, error) { return tally{Count: count}, nil }))
	_, err = e.Save(edited)
	apptest.Must(t, err)

	s.restore(next, edited, admin.RestoreOptions{})
	s.Send("a", "b", "d")
	apptest.Equal(t, s.run(next), counts{
		"a":        41,
		"b":        2,
		"d":        8,
		"tally a":  3,
		"tally b":  2,
		"tally d":  1,
		"seeded a": 101,
		"seeded b": 1,
		"seeded d": 201,
	})
	apptest.Equal(t, read.Load(), 3)
}

func TestAStoreWithWaitingPartialResultsIsNotTransformed(t *testing.T) {
	s := newSite(t, 1)
	topology := s.counting("counts", streams.Combine())
	s.Send("a", "a")
	apptest.Equal(t, s.run(topology), counts{"a": 2})
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.ID+"-counts-combined-repartition", "a", "\x00\x00\x00\x00\x00\x00\x00\x05"))
	e, err := admin.EditSavepoint(t.Context(), topology, s.save(), admin.SavepointOptions{})
	apptest.Must(t, err)
	defer e.Close()
	apptest.WantError(t, e.Transform("counts", serde.Int64(), func(_ string, count int64) (int64, error) {
		return 100 * count, nil
	}), "1 partial results")
}

func TestATopicThatMatchedAfterTheSavepointIsReadWhole(t *testing.T) {
	s := newSite(t, 1)
	b := streams.NewBuilder()
	b.Stream(streams.NewTopicPattern(s.ID+`\.in.*`, serde.String(), serde.String()), streams.StartAtLatest()).GroupByKey().
		Count("counts").ToStream().To(s.out())
	topology, err := b.Build()
	apptest.Must(t, err)
	first := s.Start(topology)
	first.Runs(1)
	s.Send("a")
	s.WantCounts(first, counts{"a": 1})
	first.Stop()
	dir := s.save()
	later := s.Topic("in2", 1)
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(later, "b", "b"))
	s.restore(topology, dir, admin.RestoreOptions{})
	second := s.Start(topology)
	s.Drained(second, later)
	s.WantCounts(second, counts{"a": 1, "b": 1})
}

func TestACopyGetsWaitingRecordsAndLeavesTheOriginalAlone(t *testing.T) {
	s, _ := counted(t)
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.ID+"-counts-repartition", "b", ""),
		kafkatest.Record(s.ID+"-counts-repartition", "c", ""))
	dir := s.save()
	original := s.Start(s.counting("counts"))

	green := site{apptest.SiteOn(t, s.Brokers, 1)}
	green.In = s.In
	plan := green.restore(green.counting("counts"), dir, admin.RestoreOptions{})
	apptest.Equal(t, plan.Fills, []admin.Fill{
		{
			Topic: green.ID + "-counts-changelog", Records: 2, From: 2, To: 2,
		}, {Topic: green.ID + "-counts-repartition", Records: 2, From: 2, To: 2},
	})
	apptest.Equal(t, len(plan.Delete)+len(plan.Changes), 0)
	s.Send("a")
	apptest.Equal(t, green.run(green.counting("counts")), counts{"a": 3, "b": 2, "c": 1})
	s.WantCounts(original, counts{"a": 3, "b": 2, "c": 1})
}

func TestAnAbortedOrOpenTransactionIsNotSaved(t *testing.T) {
	s, _ := counted(t)
	want := s.rows(s.counting("counts"), "counts")
	dead := kafkatest.Client(t, s.Brokers, kgo.TransactionalID(s.ID+"-00000000-0000-0000-0000-000000000000-0"),
		kgo.TransactionTimeout(time.Minute))
	apptest.Must(t, dead.BeginTransaction(),
		dead.ProduceSync(t.Context(), kafkatest.Record(s.ID+"-counts-changelog", "a", "\x00\x00\x00\x00\x00\x00\x00\x09")).FirstErr())
	apptest.Equal(t, s.rows(s.counting("counts"), "counts"), want)
}

func TestPendingCallsFinishOnceInACopyAndNameNoStaleOffset(t *testing.T) {
	s := newSite(t, 1)
	letters := s.Topic("letters", 1)
	calling := func(s site, call func(context.Context, string, string) (int64, error)) *streams.Topology {
		b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(letters)))
		b.Stream(text(s.In)).Repartition("spread").MapValuesAsync("calls", call).To(s.out())
		topology, err := b.Build()
		apptest.Must(t, err)
		return topology
	}
	s.Send("good", "bad")
	s.run(calling(s, func(ctx context.Context, _, _ string) (int64, error) {
		<-ctx.Done()
		return 0, ctx.Err()
	}), streams.ShutdownTimeout(5*time.Second))
	dir := s.save()

	green := site{apptest.SiteOn(t, s.Brokers, 1)}
	green.In = s.In
	topology := calling(green, func(_ context.Context, key, _ string) (int64, error) {
		if key == "bad" {
			return 0, errors.New("refused")
		}
		return 1, nil
	})
	green.restore(topology, dir, admin.RestoreOptions{})
	in := green.Start(topology)
	letter := kafkatest.ReadCount(t, s.Brokers, letters, 1)[0]
	kafkatest.ReadCount(t, s.Brokers, green.Out, 1)
	in.Stop()
	apptest.Equal(t, len(kafkatest.ReadAll(t, s.Brokers, green.Out)), 1)
	if slices.ContainsFunc(letter.Headers, func(h kgo.RecordHeader) bool { return string(h.Value) == s.ID+"-spread-repartition" }) {
		t.Errorf("the copy's dead letter names the original's topic: %q", letter.Headers)
	}
	s.grow(2)
	apptest.WantError(t, green.refusal(topology, dir), `store "calls"`, "2 records that are pending")
}

func TestStoresThatAreGoneOrChangedAreRefusedByNameUnlessAccepted(t *testing.T) {
	s, _ := counted(t)
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.ID+"-counts-repartition", "b", ""))
	dir, renamed := s.save(), s.counting("totals")
	apptest.WantError(t, s.refusal(renamed, dir), `store "counts" is gone`, "removed:counts",
		"1 records that wait", "dropped:counts-repartition")
	apptest.WantError(t, s.refusal(s.counting("counts", streams.NoChangelog()), dir), "changelog:counts")

	s.restore(renamed, dir, admin.RestoreOptions{}, streams.AcceptChanges("removed:counts", "dropped:counts-repartition"))
	apptest.WantError(t, s.Start(s.counting("counts")).Failure(), "removed:totals")
	s.Out = s.Topic("second", 1)
	s.Send("a")
	apptest.Equal(t, s.run(s.counting("totals")), counts{"a": 1})
}

func TestNothingIsSavedOrRestoredWhileTheApplicationRuns(t *testing.T) {
	s, dir := counted(t)
	topology := s.counting("counts")
	plan, err := admin.PlanRestore(t.Context(), s.app(topology), dir, admin.RestoreOptions{})
	apptest.Must(t, err)
	in := s.Start(topology)
	in.Runs(4)
	createErr := s.trySave(topology, s.newDir())
	for _, err := range []error{createErr, s.refusal(topology, dir), plan.Apply(t.Context())} {
		if !errors.Is(err, admin.ErrRunning) {
			t.Errorf("got %v, want ErrRunning", err)
		}
	}
	s.Send("b")
	s.WantCounts(in, counts{"a": 2, "b": 2})
}

func TestARunInTheMiddleOfASavepointVoidsIt(t *testing.T) {
	s, _ := counted(t)
	dir, ran := s.newDir(), false
	_, err := admin.CreateSavepoint(t.Context(), s.app(s.counting("counts")), dir,
		admin.SavepointOptions{Progress: func(admin.SavepointProgress) {
			if !ran {
				ran = true
				s.Send("c")
				s.run(s.counting("counts"))
			}
		}})
	apptest.WantError(t, err, "while it was being saved")
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestASavepointThatIsDamagedAfterThePlanChangesNothing(t *testing.T) {
	s, dir := counted(t)
	s.Send("a")
	topology := s.counting("counts")
	s.run(topology)
	want := s.rows(topology, "counts")
	plan, err := admin.PlanRestore(t.Context(), s.app(topology), dir, admin.RestoreOptions{})
	files, globErr := filepath.Glob(filepath.Join(dir, "stores", "*"))
	apptest.Must(t, err, globErr, os.Truncate(files[0], 12))
	for _, err := range []error{plan.Apply(t.Context()), s.refusal(topology, dir)} {
		if !errors.Is(err, admin.ErrDamagedSavepoint) {
			t.Errorf("got %v, want ErrDamagedSavepoint", err)
		}
	}
	apptest.Equal(t, s.rows(topology, "counts"), want)
}

func TestARestoreThatAnotherOvertakesStops(t *testing.T) {
	s, early := counted(t)
	s.Send("a")
	topology, overtaken := s.counting("counts"), false
	s.run(topology)
	late, want := s.save(), s.rows(topology, "counts")
	plan, err := admin.PlanRestore(t.Context(), s.app(topology), early, admin.RestoreOptions{Progress: func(p admin.SavepointProgress) {
		if p.Stage == "restore" && !overtaken {
			overtaken = true
			s.restore(topology, late, admin.RestoreOptions{})
		}
	}})
	apptest.Must(t, err)
	apptest.WantError(t, plan.Apply(t.Context()), "has taken over")
	apptest.Equal(t, s.rows(topology, "counts"), want)
}

func TestInputThatIsLostOrReplacedNeedsOffsets(t *testing.T) {
	s := newSite(t, 1)
	topology := s.counting("counts")
	s.Send("a")
	s.run(topology)
	dir := s.save()
	s.Send("a", "b")
	var upTo kadm.Offsets
	upTo.AddOffset(s.In, 0, 2, -1)
	deleted, err := s.Admin.DeleteRecords(t.Context(), upTo)
	apptest.Must(t, err, deleted.Error())
	apptest.WantError(t, s.refusal(topology, dir), "offsets 1-1", "have been deleted")

	s.Delete(s.In)
	kafkatest.CreateTopic(t, s.Brokers, s.In, 1)
	s.Send("a", "a", "a")
	apptest.WantError(t, s.refusal(topology, dir), s.In, "made again")
	s.restore(topology, dir, admin.RestoreOptions{Offsets: []admin.Offset{{Topic: s.In}}})
	apptest.Equal(t, s.run(topology), counts{"a": 4})
}

func TestStateThatIsNotWholeIsNotSaved(t *testing.T) {
	s, _ := counted(t)
	create := func(s site) error { return s.trySave(s.counting("counts"), s.newDir()) }
	apptest.WantError(t, create(site{apptest.SiteOn(t, s.Brokers, 1)}), "has never run")
	_, err := s.Admin.DeleteGroup(t.Context(), s.ID)
	apptest.Must(t, err)
	apptest.WantError(t, create(s), `store "counts" has rows`, "counted twice")
	s.Delete(s.ID + "-counts-changelog")
	apptest.WantError(t, create(s), "-counts-changelog", "has been deleted")
}

func TestARowTooLargeForItsChangelogIsRefusedFirst(t *testing.T) {
	s := newSite(t, 1)
	latest := func(limit string) *streams.Topology {
		return s.build(func(_ *streams.Builder, in stream) {
			in.GroupByKey().Reduce("latest", byValue, streams.ChangelogConfig("max.message.bytes", limit))
		})
	}
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.In, "a", strings.Repeat("x", 5000)))
	s.run(latest("6000"))
	dir := s.save()
	apptest.WantError(t, s.refusal(latest("4000"), dir), "exceeds the 4000", "ChangelogConfig")
	s.restore(latest("6000"), dir, admin.RestoreOptions{})
	apptest.Equal(t, len(s.rows(latest("6000"), "latest")), 1)
}

func TestAnApplicationThatNeverRanIsBootstrappedAndReadsAllOfANewPartition(t *testing.T) {
	s := newSite(t, 1)
	b := streams.NewBuilder()
	b.Stream(text(s.In), streams.StartAtLatest()).GroupBy(byValue).Count("counts").ToStream().To(s.out())
	topology, err := b.Build()
	apptest.Must(t, err)
	s.Send("a")
	reset, err := admin.PlanReset(t.Context(), s.app(topology), admin.ResetOptions{To: admin.End()})
	apptest.Must(t, err)
	apptest.Must(t, reset.Apply(t.Context()))
	e, err := admin.EditSavepoint(t.Context(), topology, s.save(), admin.SavepointOptions{})
	apptest.Must(t, err)
	defer e.Close()
	dir := s.newDir()
	_, err = e.Import(strings.NewReader(`{"key":"a","value":10}`+"\n"+`{"key":"d","value":20}`), "counts", admin.ImportOptions{})
	_, saveErr := e.Save(dir)
	apptest.Must(t, err, saveErr)

	s.grow(2)
	s.Send("a", "d")
	s.restore(topology, dir, admin.RestoreOptions{})
	apptest.Equal(t, s.run(topology), counts{"a": 11, "d": 21})
}
