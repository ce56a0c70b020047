package redrive_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
)

var errBug = errors.New("a bug")

func dead(s *apptest.Site) string { return strings.TrimSuffix(s.In, "in") + "dead" }

// tallying counts by value, behind a repartition topic. A record fails before it if
// early says so, and after its count has been changed if late does.
func tallying(s *apptest.Site, early, late func(value string) bool) *streams.Topology {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(dead(s))))
	b.Stream(text(s.In)).
		TryMapValues(func(_ context.Context, _, value string) (string, error) {
			if early(value) {
				return "", errBug
			}
			return value, nil
		}).
		GroupBy(func(_, value string) string { return value }).
		TryAggregate("counts", func() int64 { return 0 }, func(_ context.Context, _, value string, count int64) (int64, error) {
			if late(value) {
				return 0, errBug
			}
			return count + 1, nil
		}).
		ToStream().To(numbers(s.Out))
	return build(b)
}

func never(string) bool { return false }

func is(bad string) func(string) bool {
	return func(value string) bool { return strings.HasPrefix(value, bad) }
}

func newRedriveSite(t *testing.T) *apptest.Site {
	s := apptest.NewSite(t, 2)
	s.Topic("dead", 3)
	return s
}

func drained(s *apptest.Site, in *apptest.Instance) {
	s.T.Helper()
	s.Drained(in, s.In, s.ID+"-counts-repartition")
}

func planRedrive(s *apptest.Site, topology *streams.Topology) *admin.RedrivePlan {
	s.T.Helper()
	plan, err := admin.PlanRedrive(s.T.Context(), s.App(topology), admin.RedriveOptions{})
	apptest.Must(s.T, err)
	return plan
}

func redriven(s *apptest.Site, in *apptest.Instance, topology *streams.Topology, want admin.Redrive) {
	s.T.Helper()
	in.Until("the redrive to end", func() bool { return status(s, topology).Redrive.Done })
	apptest.Equal(s.T, *status(s, topology).Redrive, want)
}

func TestRedriveFeedsEachLetterOnceToARunningApplication(t *testing.T) {
	s := newRedriveSite(t)
	var fixed atomic.Bool
	buggy := func(bad string) func(string) bool {
		return func(value string) bool { return value == "hopeless" || !fixed.Load() && value == bad }
	}
	topology := tallying(s, buggy("early"), buggy("late"))
	s.Send("good", "early", "late", "early", "hopeless", "late", "late")
	in := s.Start(topology)
	s.WantCounts(in, counts{"good": 1})
	inputEnds := s.Offsets(s.In, true)

	fixed.Store(true)
	_, err := try(s, topology, "dlq", "redrive")
	apptest.WantError(t, err, "not confirmed")
	wantText(t, call(s, topology, "dlq", "redrive", "--yes"), "6 dead letter(s)", "3 from "+s.In,
		"3 from "+s.ID+"-counts-repartition", "fed 6 of its 6")
	s.WantCounts(in, counts{"good": 1, "early": 2, "late": 3})
	apptest.Equal(t, s.Offsets(s.In, true), inputEnds)
	for partition, end := range inputEnds {
		apptest.Equal(t, s.Committed(s.In, partition), end)
	}

	// What fails again is a new letter with the old origin, and all that the next redrive has.
	var origins []admin.Offset
	for letter, err := range admin.DeadLetters(t.Context(), s.App(topology)) {
		apptest.Must(t, err)
		if string(letter.Value) == "hopeless" {
			origins = append(origins, letter.Origin)
			apptest.Equal(t, len(letter.Headers), 0)
		}
	}
	apptest.Equal(t, origins, []admin.Offset{origins[0], origins[0]})
	wantText(t, call(s, topology, "dlq", "redrive", "--yes"), "fed 1 of its 1")
	in.Stop()
	s.Send("good")
	s.WantCounts(s.Start(topology), counts{"good": 2, "early": 2, "late": 3})
}

func TestRedriveLeavesOutLettersThatWouldCountTwice(t *testing.T) {
	s := newRedriveSite(t)
	other := *s
	other.Out = s.Topic("other", 1)
	other.ID = s.ID + "-eu"
	buggy, fixed := tallying(s, is("bad"), never), tallying(s, never, never)
	s.Send("bad")
	drained(&other, other.Start(tallying(&other, is("bad"), never)))
	in := s.Start(buggy)
	drained(s, in)
	in.Stop()
	byHand := &kgo.Record{Topic: dead(s), Partition: 1, Value: []byte("by hand")}
	for name, value := range map[string]string{"topic": s.In, "partition": "1", "offset": "0"} {
		byHand.Headers = append(byHand.Headers, kgo.RecordHeader{Key: "__streams.errors." + name, Value: []byte(value)})
	}
	kafkatest.ProduceToPartitions(t, s.Brokers, byHand)

	stale := planRedrive(s, fixed)
	apptest.Equal(t, stale.Skipped, counts{redrive.Foreign: 1, redrive.Earlier: 1})
	apptest.Must(t, stale.Apply(t.Context()), stale.Apply(t.Context()))
	call(s, fixed, "reset", "--to", "start", "--yes")
	apptest.WantError(t, stale.Apply(t.Context()), "void")
	in = s.Start(fixed)
	s.WantCounts(in, counts{"bad": 1})
	apptest.Equal(t, planRedrive(s, fixed).Skipped, counts{redrive.Foreign: 1, redrive.Earlier: 2})

	place := fmt.Sprintf("%s:1=%d", dead(s), byHand.Offset)
	wantText(t, call(s, fixed, "dlq", "redrive", "--yes", "--vouch", place), "fed 1 of its 1")
	s.WantCounts(in, counts{"bad": 1, "by hand": 1})
	for flag, want := range map[string]string{
		place:              "have been passed",
		dead(s) + ":0=5-2": "do not exist",
		s.In + ":0=0":      "not a partition",
		"dead":             "topic:partition=offset",
	} {
		_, err := try(s, fixed, "dlq", "redrive", "--yes", "--vouch", flag)
		apptest.WantError(t, err, want)
	}
}

func TestRedriveAfterASavepointIsRestored(t *testing.T) {
	s := apptest.NewSite(t, 2)
	s.Topic("dead", 1)
	buggy, fixed, dir := tallying(s, is("bad"), never), tallying(s, never, never), filepath.Join(t.TempDir(), "saved")
	fail := func(value string) {
		s.Send(value)
		in := s.Start(buggy)
		drained(s, in)
		in.Stop()
	}
	redriving := func(want counts, args ...string) {
		in := s.Start(fixed)
		in.Runs(4)
		wantText(t, call(s, fixed, append([]string{"dlq", "redrive", "--yes"}, args...)...), "fed 1 of its 1")
		s.WantCounts(in, want)
		in.Stop()
	}
	fail("bad, and fed before")
	redriving(counts{"bad, and fed before": 1})
	fail("bad, and waiting")
	call(s, fixed, "savepoint", "create", dir)
	fail("bad, and replayed")
	call(s, fixed, "savepoint", "restore", dir, "--yes")

	apptest.Equal(t, planRedrive(s, fixed).Skipped, counts{redrive.Earlier: 3})
	waiting := fmt.Sprintf("--vouch=%s:0=%d", dead(s), kafkatest.ReadAll(t, s.Brokers, dead(s))[1].Offset)
	redriving(counts{"bad, and fed before": 1, "bad, and waiting": 1, "bad, and replayed": 1}, waiting)
}

func TestRedriveKeepsTheInputsOfOneTaskApart(t *testing.T) {
	s := newRedriveSite(t)
	second := *s
	second.In = s.Topic("second", 2)
	var fixed atomic.Bool
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(dead(s))))
	b.StreamAll([]streams.Topic[string, string]{text(s.In), text(second.In)}).GroupByKey().Count("counts").ToStream().
		Peek(func(string, int64) {
			if !fixed.Load() {
				panic("after the count has changed")
			}
		}).To(numbers(s.Out))
	topology, want := build(b), sendKeys(s, "k", 20)
	for key := range sendKeys(&second, "k", 10) {
		want[key]++
	}
	first := s.Start(topology)
	s.Drained(first, s.In, second.In)
	fixed.Store(true)
	apptest.Must(t, planRedrive(s, topology).Apply(t.Context()))
	s.Start(topology).Runs(1)
	redriven(s, first, topology, admin.Redrive{Letters: 30, Fed: 30, Done: true})
	s.WantCounts(first, want)
}

// A letter changes the state, and leaves the input's offset where it was.
func TestStoreWithNoChangelogThatMissedARedriveIsNotTrusted(t *testing.T) {
	s := apptest.NewSite(t, 1)
	s.Topic("dead", 1)
	var fixed atomic.Bool
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(dead(s))))
	b.Stream(text(s.In)).Peek(func(key, _ string) {
		if key == "bad" && !fixed.Load() {
			panic(errBug)
		}
	}).GroupByKey().Count("counts", streams.NoChangelog()).ToStream().To(numbers(s.Out))
	topology, away, present := build(b), streams.StateDir(t.TempDir()), streams.StateDir(t.TempDir())
	s.Send("good", "bad")
	in := s.Start(topology, away)
	s.Drained(in, s.In)
	in.Stop()
	fixed.Store(true)
	apptest.Must(t, planRedrive(s, topology).Apply(t.Context()))
	in = s.Start(topology, present)
	redriven(s, in, topology, admin.Redrive{Letters: 1, Fed: 1, Done: true})
	in.Stop()

	emptied := func(dir streams.Option) bool {
		in := s.Start(topology, dir)
		defer in.Stop()
		in.Runs(1)
		return in.Logged("starts empty")
	}
	apptest.Equal(t, []bool{emptied(present), emptied(away)}, []bool{false, true})
}

// The steps before a slow call have had the record for good.
func TestRedriveLeavesOutAFailedSlowCall(t *testing.T) {
	s := newRedriveSite(t)
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(dead(s))))
	b.Stream(text(s.In)).MapValuesAsync("call", func(context.Context, string, string) (string, error) { return "", errBug }).To(text(s.Out))
	topology := build(b)
	s.Send("a")
	s.Start(topology)
	kafkatest.ReadCount(t, s.Brokers, dead(s), 1)
	apptest.Equal(t, planRedrive(s, topology).Skipped, counts{redrive.Held: 1})
}

// withLetters returns a stopped application with a letter for each of so many values.
func withLetters(t *testing.T, letters int) (*apptest.Site, counts) {
	s := newRedriveSite(t)
	want := sendKeys(s, "bad", letters)
	in := s.Start(tallying(s, is("bad"), never))
	drained(s, in)
	in.Stop()
	return s, want
}

func TestOnlyOneOfRacingRedrivesCounts(t *testing.T) {
	s, want := withLetters(t, 10)
	fixed := tallying(s, never, never)
	var won atomic.Int64
	var racers sync.WaitGroup
	for _, plan := range []*admin.RedrivePlan{planRedrive(s, fixed), planRedrive(s, fixed), planRedrive(s, fixed)} {
		racers.Go(func() {
			if plan.Apply(t.Context()) == nil {
				won.Add(1)
			}
		})
	}
	racers.Wait()
	apptest.Equal(t, won.Load(), 1)
	wantText(t, call(s, fixed, "dlq", "redrive", "--yes"), "under way", "fed 0 of its 10", "goes on while the application runs")
	in := s.Start(fixed)
	redriven(s, in, fixed, admin.Redrive{Letters: 10, Fed: 10, Done: true})
	s.WantCounts(in, want)

	// Kafka's own tools drop the metadata of the offsets that they set.
	in.Until("the redrive to be closed", func() bool { return strings.Contains(keysOf(s, s.ID+"-meta"), "redriven/") })
	in.Stop()
	offsets := kadm.Offsets{}
	for partition, end := range s.Offsets(s.In, true) {
		offsets.AddOffset(s.In, partition, end, -1)
	}
	apptest.Must(t, s.Admin.CommitAllOffsets(t.Context(), s.ID, offsets))
	maps.Copy(want, sendKeys(s, "new", 10))
	s.WantCounts(s.Start(fixed), want)
}

func keysOf(s *apptest.Site, topic string) (keys string) {
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, topic) {
		keys += string(r.Key) + " "
	}
	return keys
}

func TestCancelledRedriveFeedsNoMore(t *testing.T) {
	s, _ := withLetters(t, 10)
	fixed := tallying(s, never, never)
	call(s, fixed, "dlq", "redrive", "--yes")
	call(s, fixed, "dlq", "cancel", "--yes")
	_, err := try(s, fixed, "dlq", "cancel", "--yes")
	apptest.WantError(t, err, "none to cancel")
	want := sendKeys(s, "new", 10)
	s.WantCounts(s.Start(fixed), want)
	wantText(t, call(s, fixed, "status"), "fed 0 of its 10")
}

func TestLettersThatRetentionTakesAreCounted(t *testing.T) {
	s, _ := withLetters(t, 10)
	fixed := tallying(s, never, never)
	apptest.Must(t, planRedrive(s, fixed).Apply(t.Context()))
	offsets := kadm.Offsets{}
	for partition, end := range s.Offsets(dead(s), true) {
		offsets.AddOffset(dead(s), partition, end, -1)
	}
	deleted, err := s.Admin.DeleteRecords(t.Context(), offsets)
	apptest.Must(t, err, deleted.Error())
	in := s.Start(fixed)
	redriven(s, in, fixed, admin.Redrive{Letters: 10, Done: true})
	drop := in.Status().Counts.Dropped[0]
	apptest.Equal(t, fmt.Sprint(drop.Count, " ", drop.Reason), "10 dead letter deleted before it was redriven")
}

// child is slow, so that a kill finds it in the middle of a redrive.
func child(id string) int {
	slow := func(string) bool { time.Sleep(time.Millisecond); return false }
	return cli.Main(id, tallying(&apptest.Site{In: id + ".in", Out: id + ".out"}, slow, never))
}

func TestRedriveSurvivesKills(t *testing.T) {
	const letters = 3000
	s, want := withLetters(t, letters)
	fixed, stateDir, random := tallying(s, never, never), t.TempDir(), rand.New(rand.NewPCG(1, 2))
	apptest.Must(t, planRedrive(s, fixed).Apply(t.Context()))
	var fed int64
	for kills := 0; kills < 5 && fed < letters; kills++ {
		run := exec.CommandContext(t.Context(), os.Args[0], "run", "--brokers", strings.Join(s.Brokers, ","),
			"--state-dir", stateDir, "--commit-interval", "10ms", "--log-level", "error")
		run.Env, run.Stderr = append(os.Environ(), childEnv+"="+s.ID), t.Output()
		apptest.Must(t, run.Start())
		before := fed
		kafkatest.Eventually(t, "some letters", func() bool { fed = status(s, fixed).Redrive.Fed; return fed > before || fed == letters })
		time.AfterFunc(time.Duration(random.IntN(30))*time.Millisecond, func() { _ = run.Process.Kill() })
		_ = run.Wait()
		t.Logf("killed after %d letters", fed)
	}
	in := s.Start(fixed, streams.StateDir(stateDir))
	redriven(s, in, fixed, admin.Redrive{Letters: letters, Fed: letters, Done: true})
	s.WantCounts(in, want)
}
