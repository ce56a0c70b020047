package runtime_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func TestInstancesShareTasksByWorkersAndHandThemOver(t *testing.T) {
	s, want := apptest.NewSite(t, 4), counts{}
	a := s.Start(regrouping(s), streams.Workers(1))
	tally(s, want, numbered(200)...)
	a.Runs(8)
	b := s.Start(regrouping(s), streams.Workers(3))
	tally(s, want, numbered(200)...)
	a.Runs(2)
	b.Runs(6)
	tally(s, want, numbered(200)...)
	a.Stop()
	tally(s, want, numbered(200)...)
	b.Runs(8)
	s.WantCounts(b, want)
}

func follows(in *apptest.Instance, role streams.Role, count int) {
	in.Until("followers that have caught up", func() bool {
		behind := slices.ContainsFunc(in.Status().Tasks, func(task streams.TaskStatus) bool { return task.RestoreLag != 0 })
		return len(in.Tasks(role)) == count && !behind
	})
}

// pinning is an assignor that makes the member with the wanted tag the owner of
// every task, and each other member its standby.
func pinning(owner *atomic.Value) streams.Option {
	return streams.Assignor(func(in streams.AssignInput) (streams.Assignment, error) {
		var all []streams.TaskID
		for _, task := range in.Tasks {
			all = append(all, task.ID)
		}
		chosen := max(0, slices.IndexFunc(in.Members, func(m streams.AssignMember) bool { return m.Tags["name"] == owner.Load() }))
		result := streams.Assignment{Members: map[string]streams.MemberTasks{}}
		for _, m := range in.Members {
			result.Members[m.ID] = streams.MemberTasks{Standby: all}
		}
		result.Members[in.Members[chosen].ID] = streams.MemberTasks{Active: all}
		return result, nil
	})
}

func TestOwnerThatWasAStandbyInBetweenHasNoStaleCache(t *testing.T) {
	s, want := apptest.NewSite(t, 1), counts{}
	var owner atomic.Value
	owner.Store("b")
	a := s.Start(counting(s), pinning(&owner), streams.Tag("name", "a"))
	tally(s, want, apptest.Times(3, "k")...)
	s.WantCounts(a, want)
	b := s.Start(counting(s), pinning(&owner), streams.Tag("name", "b"))
	b.Runs(1)
	tally(s, want, apptest.Times(5, "k")...)
	s.WantCounts(b, want)
	follows(a, streams.Standby, 1)
	b.Stop()
	tally(s, want, "k")
	s.WantCounts(a, counts{"k": 9})
}

func TestInvalidAssignmentStopsTheLeader(t *testing.T) {
	s := apptest.NewSite(t, 1)
	nothing := streams.Assignor(func(streams.AssignInput) (streams.Assignment, error) { return streams.Assignment{}, nil })
	apptest.WantError(t, s.Start(counting(s), nothing).Failure(), "the assignor failed", s.In+"_0")
	panicking := streams.Assignor(func(streams.AssignInput) (streams.Assignment, error) { panic("planned") })
	apptest.WantError(t, s.Start(counting(s), panicking).Failure(), "the assignor failed", "planned")
}

func TestStandbyTakesOverFromADeadInstanceWithoutARestore(t *testing.T) {
	s, want := apptest.NewSite(t, 2), counts{}
	// Only fencing can end the dead instance's transaction within the test's time.
	a := s.StartTapped(counting(s), streams.Standbys(1), streams.TransactionTimeout(10*time.Minute))
	var replayed atomic.Int64
	var watching atomic.Bool
	b := s.Start(counting(s), streams.Standbys(1), streams.OnRestore(func(p streams.StoreProgress) {
		if watching.Load() && !p.Standby {
			replayed.Add(p.Records)
		}
	}))
	a.Runs(1)
	b.Runs(1)
	tally(s, want, numbered(1000)...)
	s.WantCounts(a, want)
	follows(b, streams.Standby, 1)
	watching.Store(true)
	a.Tap.On(kafkatest.Cut, kmsg.EndTxn)
	tally(s, want, numbered(10)...)
	awaitFate(a, kmsg.EndTxn, kafkatest.Cut)
	a.Crash()
	b.Runs(2)
	s.WantCounts(b, want)
	apptest.Equal(t, replayed.Load(), 0)
}

func TestTaskMovesOnlyOnceItsNewOwnerHasWarmedUp(t *testing.T) {
	s, want, slow := apptest.NewSite(t, 2), counts{}, newGate(t)
	var lives atomic.Int32
	topology := build(s, func(b *streams.Builder) {
		var contexts sync.Map
		b.Stream(text(s.In)).TryFilter(func(ctx context.Context, _, _ string) (bool, error) {
			if _, seen := contexts.LoadOrStore(ctx, true); !seen {
				lives.Add(1)
			}
			return true, nil
		}).GroupByKey().Count("counts").ToStream().To(numbers(s.Out))
	})
	a := s.Start(topology, streams.AcceptableLag(10))
	tally(s, want, numbered(1000)...)
	s.WantCounts(a, want)
	b := s.Start(topology, streams.AcceptableLag(10), streams.OnRestore(func(streams.StoreProgress) { slow.pass() }))
	slow.await(b)
	tally(s, want, numbered(1000)...)
	s.WantCounts(a, want)
	apptest.Equal(t, []int{len(a.Tasks(streams.Active)), len(b.Tasks(streams.Warmup))}, []int{2, 1})
	slow.open()
	b.Runs(1)
	a.Runs(1)
	tally(s, want, numbered(1000)...)
	s.WantCounts(b, want)
	apptest.Equal(t, lives.Load(), 3) // The task that stayed was never started again.
}

func countingRebalances(rebalances *atomic.Int32) streams.Option {
	return streams.Assignor(func(in streams.AssignInput) (streams.Assignment, error) {
		rebalances.Add(1)
		return streams.DefaultAssignor(in)
	})
}

func TestGroupSettlesThoughOneMemberIsSlowToSync(t *testing.T) {
	s, want := apptest.NewSite(t, 6), counts{}
	var rebalances atomic.Int32
	a := s.Start(counting(s), countingRebalances(&rebalances))
	a.Runs(6)
	b := s.StartTapped(counting(s), countingRebalances(&rebalances), streams.SessionTimeout(30*time.Second))
	a.Runs(3)
	b.Runs(3)
	before := rebalances.Load()
	b.Tap.On(kafkatest.Delay, kmsg.SyncGroup)
	c := s.Start(counting(s), countingRebalances(&rebalances))
	// Each of its syncs arrives only after the others have had time to ask for another rebalance.
	for released := 0; len(c.Tasks(streams.Active)) < 2 || len(b.Tasks(streams.Active)) != 2; {
		b.Until("a sync, or the end", func() bool {
			return b.Tap.Count(kmsg.SyncGroup, kafkatest.Delay) > released || len(c.Tasks(streams.Active)) == 2
		})
		released = b.Tap.Count(kmsg.SyncGroup, kafkatest.Delay)
		awaitRequests(b, kmsg.Metadata, kafkatest.Pass, 4)
		b.Tap.Release()
		if rebalances.Load()-before > 6 {
			t.Fatal("the group has not settled in six rebalances")
		}
	}
	b.Tap.Rule(nil)
	b.Tap.Release()
	a.Runs(2)
	tally(s, want, numbered(100)...)
	s.WantCounts(c, want)
}

func TestStaticMemberGetsItsTasksBackAfterARestart(t *testing.T) {
	s, want, dir := apptest.NewSite(t, 4), counts{}, streams.StateDir(t.TempDir())
	options := []streams.Option{dir, streams.InstanceID("pod-0"), streams.SessionTimeout(2 * time.Minute)}
	a, b := s.Start(counting(s), options...), s.Start(counting(s))
	a.Runs(2)
	b.Runs(2)
	tally(s, want, numbered(100)...)
	s.WantCounts(a, want)
	mine := a.Tasks(streams.Active)
	a.Stop()
	tally(s, want, numbered(100)...)
	var restored restores
	a = s.Start(counting(s), append(options, restored.option())...)
	s.WantCounts(a, want)
	apptest.Equal(t, a.Tasks(streams.Active), mine)
	apptest.Equal(t, restored.last().Records, 0)

	s.Start(counting(s), streams.InstanceID("pod-0"))
	apptest.WantError(t, a.Failure(), "another process runs with this InstanceID")
}

func TestRollingDeployGivesEachMemberOnlyTasksThatItCanRun(t *testing.T) {
	s, want := apptest.NewSite(t, 2), counts{}
	extra, copied := s.Topic("a-extra", 2), s.Topic("copied", 2)
	version := func(changed bool) *streams.Topology {
		return build(s, func(b *streams.Builder) {
			events := b.Stream(text(s.In))
			if changed { // The merge renames the sub-topology, which still reads the old input.
				events = events.Merge(b.Stream(text(extra)))
			}
			events.GroupByKey().Count("counts").ToStream().To(numbers(s.Out))
			b.Stream(text(copied)).ForEach(func(string, string) {})
		})
	}
	old := s.Start(version(false))
	tally(s, want, numbered(100)...)
	s.WantCounts(old, want)
	deployed := s.Start(version(true))
	tally(s, want, numbered(100)...)
	deployed.Until("the changed tasks to move", func() bool {
		tasks := deployed.Tasks(streams.Active)
		return slices.Contains(tasks, streams.TaskID{Subtopology: extra}) &&
			slices.Contains(tasks, streams.TaskID{Subtopology: extra, Partition: 1})
	})
	old.Stop()
	old = s.Start(version(false)) // An old instance that restarts must not turn the deploy back.
	old.Until("its tasks", func() bool { return len(old.Tasks(streams.Active)) > 0 })
	for _, id := range old.Tasks(streams.Active) {
		apptest.Equal(t, id.Subtopology, copied)
	}
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(extra, "k0", ""))
	want["k0"]++
	s.Drained(deployed, extra)
	s.WantCounts(deployed, want)
}

func TestStateOfATaskThatHasLeftIsRemoved(t *testing.T) {
	s, root := apptest.NewSite(t, 2), t.TempDir()
	directories := func() (names []string) {
		entries, _ := os.ReadDir(filepath.Join(root, s.ID, "tasks"))
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	a := s.Start(counting(s), streams.StateDir(root), streams.CleanupDelay(0))
	a.Runs(2)
	apptest.Equal(t, len(directories()), 2)
	s.Start(counting(s)).Runs(1)
	a.Until("the directory to go", func() bool { return len(directories()) == 1 })
	apptest.Equal(t, directories(), []string{a.Tasks(streams.Active)[0].String()})
}

func TestPausedInstanceKeepsItsTasksAndTakesNoRecords(t *testing.T) {
	s, want := apptest.NewSite(t, 1), counts{}
	in := s.StartTapped(counting(s))
	in.Pause()
	tally(s, want, "k", "k")
	in.Runs(1)
	awaitRequests(in, kmsg.Heartbeat, kafkatest.Pass, 2)
	status := in.Status()
	if !status.Paused || status.Counts.Processed != 0 || status.Tasks[0].InputLag != 2 {
		t.Fatalf("while paused: %+v", status)
	}
	in.Resume()
	s.WantCounts(in, want)
}

func TestHookFollowsTheLifecycle(t *testing.T) {
	s := apptest.NewSite(t, 1)
	var mu sync.Mutex
	var states []streams.State
	seen := func() []streams.State {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(states)
	}
	in := s.Start(counting(s), streams.OnState(func(state streams.State) {
		mu.Lock()
		defer mu.Unlock()
		states = append(states, state)
	}))
	in.Until("the hook", func() bool { return slices.Contains(seen(), streams.Running) })
	in.Stop()
	apptest.Equal(t, seen()[len(seen())-1], streams.Stopped)
	apptest.WantError(t, in.Ready(), "stopped")
	apptest.WantError(t, in.Run(t.Context()), "already")
}

func TestStuckFunctionIsNamedAndCannotHoldUpTheShutdown(t *testing.T) {
	s, stuck := apptest.NewSite(t, 1), newGate(t)
	s.Send("k", "stuck", "k")
	topology := countingWith(s, func(key, _ string) {
		if key == "stuck" {
			stuck.pass()
		}
	})
	root := t.TempDir()
	a := s.Start(topology, streams.StateDir(root), streams.StallTimeout(100*time.Millisecond),
		streams.ShutdownTimeout(3*time.Second), streams.SessionTimeout(5*time.Minute))
	stuck.await(a)
	a.Until("the watchdog", func() bool { return a.Live() != nil && a.Logged("a task is stalled") })
	apptest.WantError(t, a.Live(), s.In+"_0", "peek at helpers_test.go", "offset 1")
	apptest.WantError(t, a.End(), "did not finish", "peek at helpers_test.go", "offset 1")

	b := s.Start(counting(s))
	s.WantCounts(b, counts{"k": 2, "stuck": 1})
	stuck.open()
	kafkatest.Eventually(t, "the directory to be let go", func() bool {
		dir, err := statedir.Open(root, s.ID)
		return err == nil && dir.Close() == nil
	})
	s.WantCounts(b, counts{"k": 2, "stuck": 1})
}

func TestEveryExitLeavesTheGroup(t *testing.T) {
	t.Parallel()
	for name, exit := range map[string]func(context.Context) error{
		"error":        func(context.Context) error { return errors.New("planned") },
		"panic":        func(context.Context) error { panic("planned") },
		"cancellation": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			s := apptest.NewSite(t, 1)
			var entered atomic.Bool
			s.Send("k")
			// The session outlasts the test, so only leaving can free the task.
			a := s.Start(build(s, func(b *streams.Builder) {
				b.Stream(text(s.In)).TryFilter(func(ctx context.Context, _, _ string) (bool, error) {
					entered.Store(true)
					return true, exit(ctx)
				}).To(text(s.Out))
			}), streams.SessionTimeout(5*time.Minute))
			kafkatest.Eventually(t, "the record", entered.Load)
			if name == "cancellation" {
				a.Stop()
			} else {
				apptest.WantError(t, a.Failure(), "planned", "offset 0")
			}
			s.Drained(s.Start(copying(s)), s.In)
			apptest.Equal(t, output(s), []string{"k"})
		})
	}
}

func TestOtherKindOfConsumerInTheGroupIsReported(t *testing.T) {
	s := apptest.NewSite(t, 1)
	joined := make(chan struct{})
	kafkatest.Client(t, s.Brokers, kgo.ConsumerGroup(s.ID), kgo.ConsumeTopics(s.In),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { close(joined) }))
	<-joined
	apptest.WantError(t, s.Start(copying(s)).Failure(), "another kind of consumer")
}
