package lifecycle

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/serde"
)

// world plays the group, a supervisor, a worker and Kafka around one task, in any order
// that their goroutines could. It keeps its own account of what has happened, from the
// events and the actions alone, and holds each action to the invariants.
type world struct {
	t     *rapid.T
	state State

	// The group.
	epoch group.MembershipEpoch
	role  Role
	// ownedIn is the epoch of the last active assignment, until the task is released.
	ownedIn group.MembershipEpoch

	// The supervisor. Its work is Nothing before its first step.
	work        Work
	interrupted bool
	// recoveredIn is the epoch in which the task was owned when its last recovery began.
	recoveredIn group.MembershipEpoch

	// The worker.
	flushing, inFlight bool
	batchEpoch         group.MembershipEpoch
	// dirty says that a commit has failed, or a record has left traces, since the last recovery.
	dirty bool
}

func (w *world) require(holds bool, broken string) {
	if !holds {
		w.t.Fatalf("%s: %+v", broken, w.state)
	}
}

func (w *world) step(event Event) Actions {
	state, actions := Step(w.state, event)
	w.state = state
	w.t.Logf("%T%+v: %s, %s", event, event, state.Phase, describe(actions))
	w.require(!errors.Is(actions.Stop, ErrImpossible), "an event that can happen is refused")
	w.interrupted = w.interrupted || actions.Interrupt
	if actions.Release {
		w.require(!w.inFlight && w.work != Run, "released while a worker has it")
		w.require(w.role != RoleActive, "released while it is assigned")
		w.ownedIn = 0
	}
	w.do(actions.Do)
	w.require(state.OwnedEpoch == w.ownedIn, "ownership has changed with no assignment or release")
	w.require(!w.inFlight || w.ownedIn != 0, "a commit is in flight for a task that is not owned")
	return actions
}

func (w *world) do(work Work) {
	switch work {
	case Nothing, Apply:
	case Flush:
		w.flushing = true
	case Send:
		w.require(!w.inFlight, "two commits are in flight")
		w.require(w.batchEpoch == w.recoveredIn, "work is committed in another epoch than its recovery's")
		w.require(!w.dirty, "a commit follows a failure, with no recovery between")
		w.inFlight = true
	default:
		w.require(!w.inFlight && w.work != Run, "the supervisor is given the stores while a worker has them")
		w.work = work
		if work == Run || work == Wipe || work == AwaitInterrupt { // These go on with the last assignment.
			return
		}
		w.interrupted = false
		w.require((work == Recover) == (w.role == RoleActive) && (work == Follow) == w.role.follows(), "the work is not for the role")
		w.recoveredIn = w.ownedIn
	}
}

func (w *world) assign(role Role) {
	w.role = role
	if role == RoleActive {
		w.ownedIn = w.epoch
	}
	w.step(Assigned{Role: role, Epoch: w.epoch})
}

func (w *world) evict() {
	w.epoch++
	if w.role == RoleActive {
		w.role = RoleStandby
	}
	w.step(Evicted{})
}

// pick returns the first choice if calm, so that the first of each list is the one with no fault.
func pick[T any](w *world, calm bool, choices ...T) T {
	if calm {
		return choices[0]
	}
	return choices[rapid.IntRange(0, len(choices)-1).Draw(w.t, "choice")]
}

// advance lets the goroutine that has the task take one step. It reports false if that must wait for the group.
func (w *world) advance(calm bool) bool {
	var events []Event
	switch w.work {
	case Nothing:
		events = []Event{Idle{}}
	case Run:
		w.advanceWorker(calm)
		return true
	case Follow:
		if w.interrupted {
			events = []Event{canceled}
		}
		if !calm {
			events = append(events, RestoreFailed{Err: errFiles}, RestoreFailed{Err: errOther})
		}
	case Recover:
		events = []Event{
			Recovered{}, Recovered{}, Recovered{}, Recovered{}, Overtaken{Err: errOther}, RestoreFailed{Err: errFiles},
			RestoreFailed{Err: errOther}, StartFailed{Err: errOther}, StartFailed{Err: serde.Retryable(errOther)},
		}
		if w.interrupted {
			events = append(events, Idle{}, canceled)
		}
		if w.recoveredIn != w.epoch {
			events = append(events, RestoreFailed{Err: group.ErrEvicted})
		}
	case AwaitInterrupt:
		if w.interrupted {
			events = []Event{Idle{}}
		}
	case Wipe:
		events = []Event{Wiped{}, Wiped{Err: errOther}}
	case CloseStores:
		events = []Event{StoresClosed{}}
	}
	if len(events) == 0 {
		return false
	}
	event := pick(w, calm, events...)
	if event == (Recovered{}) {
		w.dirty = false
	}
	actions := w.step(event)
	w.require(actions.Do != Nothing, "the supervisor is left with no work")
	return true
}

func (w *world) advanceWorker(calm bool) {
	fails := pick(w, calm, false, false, false, false, false, true)
	switch {
	case fails:
		err := pick[error](w, calm, errOutOfRange, errClean, errDirty, errReplay, errFiles)
		sealing := w.flushing
		w.flushing = false
		w.dirty = w.dirty || sealing || !errors.Is(err, errOutOfRange) && !errors.Is(err, errClean)
		w.step(ProcessingFailed{Err: err, Sealing: sealing})
	case w.flushing:
		w.flushing = false
		w.step(Flushed{Changed: pick(w, calm, true, true, false)})
	case w.state.Finished() && pick(w, calm, true, false):
		w.work = Nothing
		actions := w.step(TaskClosed{})
		w.require(actions.Do != Nothing && actions.Do != Run, "a closed task is neither recovered nor given up")
	case w.inFlight:
		w.finishCommit(pick[error](w, calm, nil, nil, nil, errOther, context.DeadlineExceeded, kerr.GroupAuthorizationFailed, errRejected))
	default:
		// Another task of the worker may have been recovered in the latest epoch.
		w.batchEpoch = pick(w, calm, w.recoveredIn, w.epoch)
		w.step(CommitDue{Epoch: w.batchEpoch})
	}
}

func (w *world) finishCommit(err error) {
	w.inFlight = false
	if err == nil {
		actions := w.step(CommitSucceeded{})
		w.require(actions.Do == Apply, "a commit that passed is not applied")
		return
	}
	w.dirty = true
	w.step(CommitFailed{Err: err, Batch: Batch{Oversized: pick(w, false, false, true)}, Abandoned: pick(w, false, false, true)})
	if errors.Is(err, errRejected) {
		w.step(RecordRejected{Err: errRejected, Isolated: pick(w, false, false, true), Origin: &task.Origin{}, Replay: &task.Replay{}})
	}
	w.require(w.state.Finished(), "a task stays on its worker after a failed commit")
}

// run plays a random history. A task that has closed is assigned afresh, as the task manager would.
func (w *world) run() {
	roles := []Role{RoleActive, RoleActive, RoleActive, RoleStandby, RoleWarmup, RoleNone}
	w.assign(RoleActive)
	for range rapid.IntRange(0, 120).Draw(w.t, "steps") {
		if w.work == Exit {
			*w = world{t: w.t, state: New(id), epoch: w.epoch}
			w.assign(RoleActive)
		}
		switch rapid.IntRange(0, 11).Draw(w.t, "who") {
		case 8, 9:
			w.assign(pick(w, false, roles...))
		case 10:
			w.evict()
		case 11:
			w.advance(true)
		default:
			w.advance(false)
		}
	}
}

// settle lets the goroutines work with no more faults, until done.
func (w *world) settle(goal string, done func() bool) {
	for steps := 0; !done(); steps++ {
		moved := w.advance(true)
		w.require(moved && steps < 20, "the task never "+goal)
	}
}

func TestNoHistoryBreaksTheInvariantsOrKeepsARevokedTask(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			w := &world{t: t, state: New(id), epoch: 1}
			w.run()
			if w.work != Exit {
				w.assign(RoleNone)
			}
			w.settle("closes", func() bool { return w.work == Exit })
			w.require(w.ownedIn == 0 && w.state.Phase == Closed, "the supervisor ends with the task still owned")
		}
	})
}

func TestAnAssignedTaskCommitsAgainOnceTheFaultsEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			w := &world{t: t, state: New(id), epoch: 1}
			w.run()
			if w.work == Exit {
				continue
			}
			w.assign(RoleActive)
			w.settle("commits again, or fails", func() bool {
				return w.state.Phase == Failed || w.state.Phase == Running && w.inFlight && w.batchEpoch == w.epoch
			})
		}
	})
}
