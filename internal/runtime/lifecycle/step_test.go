package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

var (
	id       = taskid.ID{Subtopology: "orders", Partition: 3}
	noon     = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	errOther = errors.New("the broker has gone")
	errFiles = &bytestore.Error{Corrupt: true, Err: errors.New("checksum mismatch")}

	errOutOfRange = &fetch.OutOfRangeError{}
	errClean      = &task.Failure{RecordError: &task.RecordError{Err: errOther}, Clean: true}
	errDirty      = &task.Failure{RecordError: &task.RecordError{Err: errOther}}
	errReplay     = &task.Failure{RecordError: &task.RecordError{Err: errOther}, Replay: &task.Replay{Through: []int64{7}}}
	errRejected   = &txn.RejectedError{Topic: "out", Err: kerr.MessageTooLarge}

	active   = Assigned{Role: RoleActive, Epoch: 1}
	standby  = Assigned{Role: RoleStandby, Epoch: 1}
	revoked  = Assigned{Epoch: 1}
	due      = CommitDue{Epoch: 1}
	changed  = Flushed{Changed: true}
	canceled = RestoreFailed{Err: context.Canceled}

	// These lead from a new state to the one that they are named for.
	recovering = []Event{active, Idle{}}
	following  = []Event{standby, Idle{}}
	running    = slices.Concat(recovering, []Event{Recovered{}})
	committing = slices.Concat(running, []Event{due, changed})
)

// describe spells actions as the table does.
func describe(a Actions) string {
	var words []string
	for _, flag := range []struct {
		set  bool
		word string
	}{
		{a.Interrupt, "Interrupt"}, {a.Release, "Release"}, {a.Stop != nil, "Stop"}, {a.Warn, "Warn"},
		{a.Replaying != nil, "Replaying"}, {a.BackOff != nil, "BackOff"}, {a.Do != Nothing, a.Do.String()},
	} {
		if flag.set {
			words = append(words, flag.word)
		}
	}
	return strings.Join(words, " ")
}

// after returns the state that events lead to, and the actions of the last.
func after(t *testing.T, s State, events ...Event) (_ State, last Actions) {
	t.Helper()
	for _, event := range events {
		s, last = Step(s, event)
		if errors.Is(last.Stop, ErrImpossible) {
			t.Fatal(last.Stop)
		}
	}
	return s, last
}

func TestScenarios(t *testing.T) {
	type step struct {
		event   Event
		phase   Phase
		actions string
	}
	for _, scenario := range []struct {
		name  string
		from  []Event
		steps []step
	}{
		{"an active task recovers, runs and commits", nil, []step{
			{active, Created, "Interrupt"},
			{Idle{}, Recovering, "Recover"},
			{Recovered{}, Running, "Run"},
			{due, Running, "Flush"},
			{Flushed{}, Running, ""},
			{due, Running, "Flush"},
			{changed, Running, "Send"},
			{CommitSucceeded{}, Running, "Apply"},
		}},
		{"a rebalance that changes nothing interrupts nothing", committing, []step{
			{active, Running, ""},
			{CommitSucceeded{}, Running, "Apply"},
		}},
		{"a revoked task is released after its last commit", committing, []step{
			{revoked, ClosingClean, "Interrupt"},
			{CommitSucceeded{}, ClosingClean, "Apply"},
			{due, ClosingClean, "Flush"},
			{changed, ClosingClean, "Send"},
			{CommitSucceeded{}, ClosingClean, "Apply"},
			{due, ClosingClean, ""},
			{TaskClosed{}, ClosingStores, "Release CloseStores"},
			{StoresClosed{}, Closed, "Exit"},
		}},
		{"a revoked task whose last commit fails is released too", running, []step{
			{standby, ClosingClean, "Interrupt"},
			{due, ClosingClean, "Flush"},
			{changed, ClosingClean, "Send"},
			{CommitFailed{Err: errOther}, ClosingDirty, "Warn"},
			{TaskClosed{}, Standby, "Release Follow"},
		}},
		{"a task that is revoked as its recovery ends takes no records", recovering, []step{
			{revoked, Recovering, "Interrupt"},
			{Recovered{}, ClosingClean, "Run"},
		}},
		{"a task that comes back before it has closed is never released", running, []step{
			{revoked, ClosingClean, "Interrupt"},
			{active, ClosingClean, "Interrupt"},
			{due, ClosingClean, "Flush"},
			{Flushed{}, ClosingClean, ""},
			{TaskClosed{}, Recovering, "Recover"},
		}},
		{"a failed commit leads to recovery", committing, []step{
			{CommitFailed{Err: errOther}, ClosingDirty, "Warn"},
			{due, ClosingDirty, ""},
			{TaskClosed{}, Recovering, "BackOff Recover"},
		}},
		{"a commit that can never pass stops the instance", committing, []step{
			{CommitFailed{Err: kerr.TopicAuthorizationFailed}, ClosingDirty, "Stop"},
		}},
		{"a commit that the instance gave up on is not logged", committing, []step{
			{CommitFailed{Err: context.Canceled, Abandoned: true}, ClosingDirty, ""},
		}},
		{"work of an ended epoch stays out of the next one's commits", running, []step{
			{Evicted{}, ClosingClean, "Interrupt"},
			{Assigned{Role: RoleActive, Epoch: 2}, ClosingClean, "Interrupt"},
			{CommitDue{Epoch: 2}, ClosingDirty, ""},
			{TaskClosed{}, Recovering, "Recover"},
			{Recovered{}, Running, "Run"},
			{CommitDue{Epoch: 2}, Running, "Flush"},
		}},
		{"a recovery that finds its epoch ended waits, and then follows", recovering, []step{
			{RestoreFailed{Err: group.ErrEvicted}, Fenced, "AwaitInterrupt"},
			{Evicted{}, Fenced, "Interrupt"},
			{Idle{}, Standby, "Release Follow"},
		}},
		{"a recovery that is overtaken, or whose registry is down, tries again", recovering, []step{
			{Overtaken{Err: errOther}, Recovering, "BackOff Recover"},
			{StartFailed{Err: serde.Retryable(errOther)}, Recovering, "BackOff Recover"},
			{StartFailed{Err: errOther}, Failed, "Stop AwaitInterrupt"},
		}},
		{"a standby carries on as a warm-up and through an eviction, until it is promoted", following, []step{
			{Assigned{Role: RoleWarmup, Epoch: 1}, Standby, ""},
			{Evicted{}, Standby, ""},
			{Assigned{Role: RoleActive, Epoch: 2}, Standby, "Interrupt"},
			{canceled, Recovering, "Recover"},
		}},
		{"a task that comes back while its stores close keeps its supervisor", following, []step{
			{revoked, Standby, "Interrupt"},
			{canceled, ClosingStores, "CloseStores"},
			{standby, ClosingStores, "Interrupt"},
			{StoresClosed{}, Standby, "Follow"},
		}},
		{"a clean failure commits what came before it, and then stops", running, []step{
			{ProcessingFailed{Err: errClean}, ClosingClean, ""},
			{due, ClosingClean, "Flush"},
			{changed, ClosingClean, "Send"},
			{CommitSucceeded{}, ClosingClean, "Apply"},
			{TaskClosed{}, Failed, "Stop AwaitInterrupt"},
			{revoked, Failed, "Interrupt"},
			{Idle{}, ClosingStores, "Release CloseStores"},
		}},
		{"a clean failure in a flush commits nothing", running, []step{
			{due, Running, "Flush"},
			{ProcessingFailed{Err: errClean, Sealing: true}, ClosingDirty, ""},
		}},
		{"a failure that left traces still applies the commit in flight", committing, []step{
			{ProcessingFailed{Err: errDirty}, ClosingDirty, ""},
			{CommitSucceeded{}, ClosingDirty, "Apply"},
			{due, ClosingDirty, ""},
			{TaskClosed{}, Failed, "Stop AwaitInterrupt"},
		}},
		{"a failure that needs a replay recovers", running, []step{
			{ProcessingFailed{Err: errReplay}, ClosingDirty, "Replaying"},
			{TaskClosed{}, Recovering, "BackOff Recover"},
		}},
		{"input that is out of range commits, and leaves the cause to recovery", running, []step{
			{ProcessingFailed{Err: errOutOfRange}, ClosingClean, ""},
			{due, ClosingClean, "Flush"},
			{Flushed{}, ClosingClean, ""},
			{TaskClosed{}, Recovering, "BackOff Recover"},
		}},
		{"damaged files are rebuilt, unless they cannot be deleted", running, []step{
			{ProcessingFailed{Err: errFiles}, ClosingDirty, ""},
			{TaskClosed{}, Wiping, "Wipe"},
			{Wiped{}, Recovering, "Recover"},
			{RestoreFailed{Err: errFiles}, Wiping, "Wipe"},
			{Wiped{Err: errOther}, Failed, "Stop AwaitInterrupt"},
		}},
	} {
		t.Run(scenario.name, func(t *testing.T) {
			s, _ := after(t, New(id), scenario.from...)
			for i, step := range scenario.steps {
				var actions Actions
				s, actions = after(t, s, step.event)
				if s.Phase != step.phase || describe(actions) != step.actions {
					t.Fatalf("step %d, %T: %s with %q; want %s with %q",
						i, step.event, s.Phase, describe(actions), step.phase, step.actions)
				}
			}
		})
	}
}

func TestAnImpossibleEventStopsTheInstanceAndKeepsTheTask(t *testing.T) {
	s, _ := after(t, New(id), slices.Concat(committing, []Event{revoked})...)
	for _, event := range []Event{TaskClosed{}, Idle{}, due, changed, Recovered{}, StoresClosed{}, Wiped{}} {
		next, actions := Step(s, event)
		if describe(actions) != "Stop" || !errors.Is(actions.Stop, ErrImpossible) || !next.Owned(1) || !next.Committing {
			t.Errorf("%T with a commit in flight gave %q and %+v", event, describe(actions), next)
		}
	}
}

// failCommit takes a running task through a failed commit, and returns it as it has closed.
func failCommit(t *testing.T, s State, failure ...Event) (State, Actions) {
	t.Helper()
	return after(t, s, slices.Concat([]Event{due, changed}, failure, []Event{TaskClosed{}})...)
}

func TestFailedCommitsShrinkTheNextUntilSomePass(t *testing.T) {
	s, _ := after(t, New(id), running...)
	for range 10 {
		s, _ = failCommit(t, s, CommitFailed{Err: errOther})
		s, _ = after(t, s, Recovered{})
	}
	if s.CommitFailures != maxCommitFailures {
		t.Errorf("%d failures are counted; want %d", s.CommitFailures, maxCommitFailures)
	}
	s, _ = after(t, s, due, changed, CommitSucceeded{})
	if s.CommitFailures != maxCommitFailures-1 {
		t.Errorf("%d failures are counted after one commit has passed", s.CommitFailures)
	}
}

func TestOnlyACommitThatPassesResetsTheBackoff(t *testing.T) {
	s, _ := after(t, New(id), running...)
	_, first := failCommit(t, s, CommitFailed{Err: errOther})
	s, _ = after(t, s, due, changed, CommitSucceeded{})
	_, later := failCommit(t, s, CommitFailed{Err: errOther})
	if first.ResetBackoff || !later.ResetBackoff {
		t.Errorf("reset with no commit: %v; after one: %v", first.ResetBackoff, later.ResetBackoff)
	}
}

func TestAnOversizedCommitThatKeepsTimingOutStopsTheInstance(t *testing.T) {
	batchTo := func(offset int64) Batch { return Batch{Offsets: []task.Offset{{At: offset}}} }
	timeout := CommitFailed{Err: context.DeadlineExceeded, Batch: batchTo(100)}
	timeout.Batch.Oversized = true
	// Small commits pass between the timeouts. They help only if they get past the large one.
	for reached, stops := range map[int64]bool{99: true, 100: true, 101: false} {
		s, actions := after(t, New(id), recovering...)
		for range maxTimeouts {
			s, _ = after(t, s, Recovered{}, due, changed, CommitSucceeded{Batch: batchTo(reached)})
			s, actions = failCommit(t, s, timeout)
		}
		if strings.Contains(fmt.Sprint(actions.Stop), "raise TransactionTimeout") != stops {
			t.Errorf("with small commits up to offset %d, it ends with %v", reached, actions.Stop)
		}
	}
}

func TestARefusedRecordIsNarrowedDownToItsInput(t *testing.T) {
	failed := CommitFailed{Err: errRejected}
	origin := task.Origin{Offset: 5}
	first := &task.Replay{Through: []int64{9}, Rejected: map[task.Origin]error{}}
	s, _ := after(t, New(id), running...)

	s, _ = failCommit(t, s, failed, RecordRejected{Err: errRejected, Replay: first})
	if s.Replay != first || !slices.Equal(s.Suspects, []string{"out"}) || s.CommitFailures != 0 {
		t.Fatalf("after a refused batch: %+v", s.History)
	}

	s, _ = after(t, s, Recovered{})
	s, _ = failCommit(t, s, failed, RecordRejected{Err: errRejected, Replay: first, Isolated: true, Origin: &origin})
	second := s.Replay
	if !errors.Is(second.Rejected[origin], errRejected) || len(first.Rejected) != 0 {
		t.Fatalf("after a refused record, the next replay fails %v, and the last %v", second.Rejected, first.Rejected)
	}

	s, _ = after(t, s, Recovered{})
	if ended, _ := after(t, s, ReplayEnded{}); ended.Suspects != nil {
		t.Errorf("suspects %v outlast the replay", ended.Suspects)
	}
	// The input has failed, and yet it leads to a refused record: its dead letter, say.
	_, actions := failCommit(t, s, failed, RecordRejected{Err: errRejected, Replay: second, Isolated: true, Origin: &origin})
	if failure, ok := errors.AsType[*task.RecordError](actions.Stop); !ok || failure.Stage != task.StageProduce {
		t.Errorf("a second refusal for one input gave %v", actions.Stop)
	}
}

func TestAnUnfinishedReplayLastsAsLongAsTheAssignment(t *testing.T) {
	closed := TaskClosed{UnfinishedReplay: errReplay.Replay}
	s, _ := after(t, New(id), slices.Concat(committing, []Event{CommitFailed{Err: errOther}})...)
	if kept, _ := after(t, s, closed); kept.Replay != errReplay.Replay {
		t.Error("the replay is lost in a failed commit")
	}
	if moved, _ := after(t, s, standby, closed); moved.Replay != nil {
		t.Error("the replay outlasts the assignment")
	}
}

func TestFilesThatAreDamagedAgainAndAgainStopTheInstance(t *testing.T) {
	s, _ := after(t, New(id), recovering...)
	for range maxWipes {
		s, _ = after(t, s, RestoreFailed{Err: errFiles, Now: noon}, Wiped{})
	}
	if _, actions := after(t, s, RestoreFailed{Err: errFiles, Now: noon.Add(time.Minute)}); !errors.Is(actions.Stop, errFiles) {
		t.Errorf("a minute later: %q", describe(actions))
	}
	if _, actions := after(t, s, RestoreFailed{Err: errFiles, Now: noon.Add(2 * time.Hour)}); actions.Do != Wipe {
		t.Errorf("two hours later: %q", describe(actions))
	}
}
