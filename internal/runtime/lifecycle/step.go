package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// Step returns a task's state after an event, and what to do about it. An event that
// cannot happen in the state is a bug in the shell: it changes nothing, so the task
// stays owned, and it stops the instance.
func Step(s State, event Event) (State, Actions) {
	if !event.possible(&s) {
		return s, Actions{Stop: fmt.Errorf("%w: task %s got %T while %s: please report this", ErrImpossible, s.ID, event, s.Phase)}
	}
	actions := event.apply(&s)
	return s, actions
}

// ErrImpossible marks an event that came in a state in which it cannot.
var ErrImpossible = errors.New("a bug in Millrace's runtime")

// New returns the state of a task that has yet to be given its role.
func New(id taskid.ID) State { return State{ID: id} }

func (e Assigned) apply(s *State) Actions {
	unchanged := e.Role == s.Role && (e.Role != RoleActive || e.Epoch == s.OwnedEpoch)
	sameWork := unchanged || e.Role.follows() && s.Role.follows()
	s.Role = e.Role
	if e.Role == RoleActive {
		s.OwnedEpoch = e.Epoch
	}
	if sameWork {
		return Actions{}
	}
	s.Interrupted = true
	s.closeClean()
	return Actions{Interrupt: true}
}

// An evicted owner keeps its stores open and following, since the task may well come back.
func (Evicted) apply(s *State) Actions {
	if s.Role != RoleActive {
		return Actions{}
	}
	return Assigned{Role: RoleStandby}.apply(s)
}

func (Idle) apply(s *State) Actions { return s.next() }

func (Recovered) apply(s *State) Actions {
	s.Phase = Running
	s.Replay = nil // The task has it now, and gives back what it does not finish.
	if s.Interrupted {
		s.closeClean()
	}
	return Actions{Do: Run}
}

func (e Overtaken) apply(s *State) Actions { return s.retry(e.Err) }

func (e RestoreFailed) apply(s *State) Actions {
	switch {
	case s.Phase == Recovering && errors.Is(e.Err, group.ErrEvicted):
		s.Phase = Fenced
		return Actions{Do: AwaitInterrupt}
	case s.Interrupted && errors.Is(e.Err, context.Canceled):
		return s.next()
	}
	return s.fail(e.Err, e.Now)
}

func (e StartFailed) apply(s *State) Actions {
	if s.Interrupted || serde.IsRetryable(e.Err) {
		return s.retry(e.Err)
	}
	return s.fail(e.Err, e.Now)
}

func (e TaskClosed) apply(s *State) Actions {
	if s.fatal != nil {
		return s.fail(s.fatal, e.Now)
	}
	if s.Replay == nil {
		s.Replay = e.UnfinishedReplay
	}
	return s.retry(s.cause)
}

func (e Wiped) apply(s *State) Actions {
	if e.Err != nil {
		return s.stop(s.fatal)
	}
	return s.next()
}

func (StoresClosed) apply(s *State) Actions {
	if s.Role != RoleNone || s.OwnedEpoch != 0 {
		return s.next()
	}
	s.Phase = Closed
	return Actions{Do: Exit}
}

// next starts the work that the latest assignment asks for. No worker has the task
// here, so no commit is in flight, and a task that is no longer active can be released.
func (s *State) next() Actions {
	var actions Actions
	if s.OwnedEpoch != 0 && s.Role != RoleActive {
		s.OwnedEpoch = 0
		actions.Release = true
	}
	s.Interrupted = false
	s.WorkEpoch = s.OwnedEpoch
	s.Attempt = Attempt{}
	s.History = History{}
	switch s.Role {
	case RoleActive:
		s.Phase = Recovering
		actions.Do = Recover
		actions.ResetBackoff = true
	case RoleStandby, RoleWarmup:
		s.Phase = Standby
		actions.Do = Follow
	default:
		s.Phase = ClosingStores
		actions.Do = CloseStores
	}
	return actions
}

// retry recovers the task again, unless its assignment has changed.
func (s *State) retry(cause error) Actions {
	if s.Interrupted {
		return s.next()
	}
	actions := Actions{Do: Recover, ResetBackoff: s.committed, BackOff: cause}
	s.Phase = Recovering
	s.Attempt = Attempt{}
	return actions
}

// maxWipes stops a disk that damages whatever is written to it from looping.
const (
	maxWipes            = 3
	wipesForgottenAfter = time.Hour
)

// fail has damaged stores rebuilt, and stops the instance for any other error.
func (s *State) fail(err error, now time.Time) Actions {
	if now.Sub(s.wipedAt) > wipesForgottenAfter {
		s.wipes = 0
	}
	if !Damaged(err) || s.wipes >= maxWipes {
		return s.stop(err)
	}
	s.Phase = Wiping
	s.fatal = err
	s.wipes++
	s.wipedAt = now
	return Actions{Do: Wipe}
}

func (s *State) stop(err error) Actions {
	s.Phase = Failed
	s.fatal = err
	return Actions{Stop: err, Do: AwaitInterrupt}
}

// Damaged reports whether an error is of a store's files, which a rebuild would replace.
func Damaged(err error) bool {
	failure, ok := errors.AsType[*bytestore.Error](err)
	return ok && (failure.Corrupt || errors.Is(err, fs.ErrNotExist))
}
