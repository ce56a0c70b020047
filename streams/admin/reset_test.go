package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestResetEmptiesTheStateAndMovesTheInput(t *testing.T) {
	s, dir, now := apptest.NewSite(t, 1), streams.StateDir(t.TempDir()), time.Now()
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: s.In, Value: []byte("a"), Timestamp: now.Add(-2 * time.Hour)})
	s.Send("a", "a", "a")
	run(s, counts{"a": 4}, dir)
	for i, c := range []struct {
		options admin.ResetOptions
		to      int64
	}{
		{admin.ResetOptions{To: admin.Start()}, 0},
		{admin.ResetOptions{To: admin.End()}, 5},
		{admin.ResetOptions{To: admin.Time(now.Add(-time.Hour))}, 1},
		{admin.ResetOptions{To: admin.Time(now.Add(time.Hour))}, 7},
		{admin.ResetOptions{Offsets: []admin.Offset{{Topic: s.In, Offset: 3}}}, 3},
	} {
		end := int64(4 + i)
		plan, err := admin.PlanReset(t.Context(), newApp(s, counting(s, "counts")), c.options)
		apptest.Must(t, err)
		apptest.Equal(t, plan.Moves, []admin.Move{{Topic: s.In, From: end, To: c.to, End: end}})
		apptest.Equal(t, plan.Delete, []string{changelog(s), s.ID + "-counts-repartition"})
		apptest.Equal(t, s.Committed(s.In, 0), end)
		apptest.Must(t, plan.Apply(t.Context()))
		s.Send("a")
		run(s, counts{"a": end + 1 - c.to}, dir)
	}
}

func TestResetVoidsALocalStoreThatStillMatchesTheOffsets(t *testing.T) {
	s, dir := apptest.NewSite(t, 1), streams.StateDir(t.TempDir())
	topology := counting(s, "counts", streams.NoChangelog())
	for range 2 {
		s.Send("a")
		in := s.Start(topology, dir)
		s.WantCounts(in, counts{"a": 1})
		in.Stop()
		plan, err := admin.PlanReset(t.Context(), in.App, admin.ResetOptions{To: admin.End()})
		apptest.Must(t, err, plan.Apply(t.Context()))
	}
}

func TestResetFixesWhateverTheRuntimeSendsToIt(t *testing.T) {
	t.Parallel()
	all := counts{"a": 2, "b": 1}
	for name, c := range map[string]struct {
		harm func(*apptest.Site)
		want counts
	}{
		"lost changelog":          {func(s *apptest.Site) { s.Delete(changelog(s)) }, all},
		"lost changelog and meta": {func(s *apptest.Site) { s.Delete(changelog(s), s.ID+"-meta") }, all},
		"recreated changelog": {func(s *apptest.Site) {
			s.Delete(changelog(s))
			kafkatest.CreateTopic(s.T, s.Brokers, changelog(s), 1, "cleanup.policy=compact")
		}, all},
		"more partitions": {grow, all},
		"lost offsets": {func(s *apptest.Site) {
			_, err := s.Admin.DeleteGroup(s.T.Context(), s.ID)
			apptest.Must(s.T, err)
		}, all},
		"lost input": {func(s *apptest.Site) {
			s.Send("lost", "kept")
			deleted, err := s.Admin.DeleteRecords(s.T.Context(), kadm.Offsets{s.In: {0: {Topic: s.In, At: 4}}})
			apptest.Must(s.T, err, deleted.Error())
		}, counts{"kept": 1}},
		"offset past the end": {func(s *apptest.Site) {
			apptest.Must(s.T,
				s.Admin.CommitAllOffsets(s.T.Context(), s.ID, kadm.Offsets{s.In: {0: {Topic: s.In, At: 99, LeaderEpoch: -1}}}))
		}, all},
	} {
		t.Run(name, func(t *testing.T) {
			dir := streams.StateDir(t.TempDir())
			s := counted(t, dir)
			c.harm(s)
			apptest.WantError(t, s.Start(counting(s, "counts"), dir).Failure(), "reset the application")
			resetTo(s, admin.Start())
			run(s, c.want, dir)
		})
	}
}

func TestResetRefusesBadTargets(t *testing.T) {
	s := apptest.NewSite(t, 2)
	first := admin.Offset{Topic: s.In}
	for want, options := range map[string]admin.ResetOptions{
		"does not say where": {Offsets: []admin.Offset{first}},
		"two offsets":        {To: admin.Start(), Offsets: []admin.Offset{first, first}},
		"is not an input":    {To: admin.Start(), Offsets: []admin.Offset{{Topic: s.Out}}},
		"has no offset 1":    {To: admin.Start(), Offsets: []admin.Offset{{Topic: s.In, Offset: 1}}},
		"has no offset -1":   {To: admin.Start(), Offsets: []admin.Offset{{Topic: s.In, Offset: -1}}},
		"before 1970":        {To: admin.Time(time.Time{})},
	} {
		_, err := admin.PlanReset(t.Context(), newApp(s, counting(s, "counts")), options)
		apptest.WantError(t, err, want)
	}
}

func wantRunning(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, admin.ErrRunning) {
		t.Fatalf("got %v, want ErrRunning", err)
	}
}

func TestResetRefusesUntilTheLastMemberHasGone(t *testing.T) {
	s := counted(t)
	early := plan(s, admin.Start())
	in := s.Start(counting(s, "counts"), streams.InstanceID("pod-0"), streams.SessionTimeout(kafkatest.ShortSession))
	in.Runs(2)
	_, err := admin.PlanReset(t.Context(), in.App, admin.ResetOptions{To: admin.Start()})
	wantRunning(t, err)
	apptest.WantError(t, err, "pod-0")
	wantRunning(t, early.Apply(t.Context()))
	s.Send("a")
	s.WantCounts(in, counts{"a": 3, "b": 1})
	in.Stop()
	resetTo(s, admin.Start())
	run(s, counts{"a": 3, "b": 1})
}

func TestResetTouchesOnlyItsOwnTopics(t *testing.T) {
	s := apptest.NewSite(t, 1)
	neighbour := *s
	neighbour.ID += "-eu"
	s.Send("a")
	run(&neighbour, counts{"a": 1})
	old := s.Start(counting(s, "old"))
	old.Runs(2)
	old.Stop()
	// Somebody has since taken one of the old topology's names.
	s.Delete(s.ID + "-old-repartition")
	kafkatest.CreateTopic(t, s.Brokers, s.ID+"-old-repartition", 1)

	_, err := admin.PlanReset(t.Context(), newApp(s, counting(s, "eu-counts")), admin.ResetOptions{To: admin.Start()})
	apptest.WantError(t, err, changelog(&neighbour), "belongs to application")
	plan := plan(s, admin.Start())
	apptest.Equal(t, plan.Delete, []string{s.ID + "-old-changelog"})
	apptest.Must(t, plan.Apply(t.Context()))
	topics := s.Topics()
	apptest.Equal(t, []bool{topics.Has(s.ID + "-old-changelog"), topics.Has(s.ID + "-old-repartition")}, []bool{false, true})
	s.Send("a")
	run(&neighbour, counts{"a": 2})
	run(s, counts{"a": 2})
}

// holdAt returns a tap that delays the nth request of a kind, and a wait for that moment.
func holdAt(t *testing.T, key kmsg.Key, nth int) (tap *kafkatest.Tap, reached func()) {
	tap = &kafkatest.Tap{}
	tap.Rule(func(k kmsg.Key) kafkatest.Fate {
		if k == key {
			nth--
			if nth == 0 {
				return kafkatest.Delay
			}
		}
		return kafkatest.Pass
	})
	t.Cleanup(tap.Release)
	return tap, func() {
		kafkatest.Eventually(t, key.Name(), func() bool { return tap.Count(key, kafkatest.Delay) > 0 })
	}
}

func TestInterruptedResetBlocksTheStartAndCanBeRunAgain(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		key kmsg.Key
		nth int
	}{
		{kmsg.DeleteGroups, 1}, {kmsg.OffsetCommit, 1}, {kmsg.DeleteTopics, 2}, {kmsg.CreateTopics, 2},
		{kmsg.Produce, 3}, {kmsg.Produce, 4},
	} {
		t.Run(fmt.Sprint(c.key.Name(), c.nth), func(t *testing.T) {
			dir := streams.StateDir(t.TempDir())
			s, tap := counted(t, dir), &kafkatest.Tap{}
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			left, deleting := c.nth, false
			tap.Rule(func(key kmsg.Key) kafkatest.Fate {
				deleting = deleting || key == kmsg.DeleteTopics
				// The requests to create topics that come earlier only validate them.
				if key == c.key && (deleting || key != kmsg.CreateTopics) {
					left--
				}
				if left > 0 {
					return kafkatest.Pass
				}
				kill()
				return kafkatest.Cut
			})
			apptest.WantError(t, plan(s, admin.End(), streams.ClientOptions(tap.Option())).Apply(ctx), "unfinished")
			apptest.WantError(t, s.Start(counting(s, "counts"), dir).Failure(), "begun and not ended")
			again := plan(s, admin.Start())
			apptest.Equal(t, again.Unfinished, "reset")
			apptest.Must(t, again.Apply(t.Context()))
			run(s, counts{"a": 2, "b": 1}, dir)
		})
	}
}

func TestResetBacksOutIfAnInstanceJoinsBeforeItsMark(t *testing.T) {
	s := counted(t)
	tap, reached := holdAt(t, kmsg.Produce, 1)
	late := plan(s, admin.End(), streams.ClientOptions(tap.Option()))
	result := background(func() error { return late.Apply(t.Context()) })
	reached()
	in := s.Start(counting(s, "counts"))
	in.Runs(2)
	tap.Release()
	wantRunning(t, result())
	in.Stop()
	s.Send("a")
	run(s, counts{"a": 3})
}

func TestInstanceThatJoinsDuringAResetRunsNothing(t *testing.T) {
	s := counted(t)
	joining, atJoin := holdAt(t, kmsg.JoinGroup, 1)
	in := s.Start(counting(s, "counts"), streams.ClientOptions(joining.Option()), streams.MaintenanceInterval(time.Hour))
	atJoin()
	resetting, atDelete := holdAt(t, kmsg.DeleteTopics, 1)
	halted := plan(s, admin.Start(), streams.ClientOptions(resetting.Option()))
	result := background(func() error { return halted.Apply(t.Context()) })
	atDelete()
	joining.Release()
	apptest.WantError(t, in.Failure(), "begun and not ended")
	resetting.Release()
	apptest.Must(t, result())
	run(s, counts{"a": 2, "b": 1})
}

func TestInstanceThatJoinsAfterAResetStartsAfresh(t *testing.T) {
	dir := streams.StateDir(t.TempDir())
	s := counted(t, dir)
	joining, atJoin := holdAt(t, kmsg.JoinGroup, 1)
	in := s.Start(counting(s, "counts"), dir, streams.ClientOptions(joining.Option()), streams.MaintenanceInterval(time.Hour))
	atJoin()
	resetTo(s, admin.End())
	s.Send("a")
	joining.Release()
	s.WantCounts(in, counts{"a": 1, "b": 1})
}

func TestOvertakenResetStopsAndLeavesTheNewStateAlone(t *testing.T) {
	s := counted(t)
	tap, reached := holdAt(t, kmsg.DeleteTopics, 1)
	slow := plan(s, admin.End(), streams.ClientOptions(tap.Option()))
	result := background(func() error { return slow.Apply(t.Context()) })
	reached()
	resetTo(s, admin.Start())
	tap.Release()
	apptest.WantError(t, result(), "taken over")
	run(s, counts{"a": 2, "b": 1})
}

func TestCommitOfADeadInstanceCannotLandAfterAReset(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in := s.StartTapped(counting(s, "counts"), streams.TransactionTimeout(10*time.Minute))
	in.Runs(2)
	in.Tap.On(kafkatest.Delay, kmsg.EndTxn)
	s.Send("a", "a")
	in.Until("the commit", func() bool { return in.Tap.Count(kmsg.EndTxn, kafkatest.Delay) > 0 })
	in.Crash()
	resetTo(s, admin.Start())
	open, err := s.Admin.ListTransactions(t.Context(), nil, []string{"Ongoing"})
	apptest.Must(t, err)
	for id := range open {
		if strings.HasPrefix(id, s.ID) {
			t.Errorf("transaction %s is still open", id)
		}
	}
	in.Tap.Release()
	run(s, counts{"a": 2})
}

func TestResetThatWouldBeDeniedIsRefusedBeforeItBegins(t *testing.T) {
	t.Parallel()
	var rights []kfake.ACL
	for _, resource := range []kmsg.ACLResourceType{kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup} {
		rights = append(rights, kfake.ACL{
			Resource:  resource,
			Name:      "*",
			Pattern:   kmsg.ACLResourcePatternTypeLiteral,
			Operation: kmsg.ACLOperationRead,
			Allow:     true,
		})
	}
	fake := kafkatest.Fake(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "reader", "secret", rights...),
		kfake.SeedTopics(1, "in", "app-counts-changelog"))
	s := &apptest.Site{T: t, Brokers: fake.ListenAddrs(), ID: "app", In: "in", Out: "out"}
	app := newApp(s, counting(s, "counts"), streams.SASLPlain(streams.Password("reader", "secret")))
	_, err := admin.PlanReset(t.Context(), app, admin.ResetOptions{To: admin.Start()})
	apptest.WantError(t, err, "topic app-counts-changelog", "grant Delete")
}
