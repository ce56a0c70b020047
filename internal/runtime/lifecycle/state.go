package lifecycle

import (
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/group"
)

// Role is what the group wants an instance to do with a task.
type Role string

// The roles; package streams describes them.
const (
	RoleNone    Role = ""
	RoleActive  Role = "active"
	RoleStandby Role = "standby"
	RoleWarmup  Role = "warm-up"
)

func (r Role) follows() bool { return r == RoleStandby || r == RoleWarmup }

// Phase is what is being done with a task. The package comment draws the transitions.
type Phase int

// The phases.
const (
	// Created is a task on which no work has begun.
	Created Phase = iota
	// Standby follows the changelogs, as a standby or a warm-up.
	Standby
	// Recovering brings the stores to the committed offsets.
	Recovering
	// Running processes records on a worker.
	Running
	// ClosingClean takes no more records, and commits what it has.
	ClosingClean
	// ClosingDirty commits nothing more. It only waits for a commit in flight.
	ClosingDirty
	// Fenced has found its membership epoch ended, and waits for the next assignment.
	Fenced
	// Wiping deletes damaged files, so that the stores are rebuilt from the changelogs.
	Wiping
	// Failed has stopped the instance, and waits to be revoked.
	Failed
	// ClosingStores closes the stores of a task that is no longer assigned.
	ClosingStores
	// Closed is the end. A later assignment starts from Created.
	Closed
)

func (p Phase) String() string {
	return [...]string{
		"Created", "Standby", "Recovering", "Running", "ClosingClean", "ClosingDirty",
		"Fenced", "Wiping", "Failed", "ClosingStores", "Closed",
	}[p]
}

// State is all that is known of a task's life. Step never changes what a state points
// to, so a copy may be read without a lock.
type State struct {
	ID    taskid.ID
	Phase Phase
	// Role is that of the latest assignment.
	Role Role
	// Interrupted says that the work under way is for an earlier assignment.
	Interrupted bool
	// OwnedEpoch is the membership epoch in which the task was last assigned as active.
	// It outlasts a revocation, and is zero once the task has been released.
	OwnedEpoch group.MembershipEpoch
	// WorkEpoch is the epoch in which the task is being recovered, or was. Its work may
	// be committed in no other.
	WorkEpoch group.MembershipEpoch

	Attempt
	History

	// wipes counts the times in quick succession that the files were found damaged.
	wipes   int
	wipedAt time.Time
}

// Attempt is what is known of one stay on a worker. Each recovery starts a new one.
type Attempt struct {
	// Committing says that a commit is in flight.
	Committing bool
	// lastSealed says that a clean close has sealed its last commit.
	lastSealed bool
	// committed says that some commit has passed.
	committed bool
	// fatal stops the instance once the task has closed. cause only makes it recover.
	fatal, cause error
}

// History is what an attempt leaves to the next, for as long as the assignment stands.
// It is the task's own, so that its neighbours' commits do not clear it.
type History struct {
	// Replay asks the next attempt for a write-through replay.
	Replay *task.Replay
	// Suspects are the topics that have refused one of the task's records.
	Suspects []string
	// CommitFailures counts the commits that have failed lately. Each halves the next.
	CommitFailures int
	// timeouts counts the oversized commits that have timed out since one passed, or
	// since smaller ones got past stuckAt, the offsets of the first.
	timeouts int
	stuckAt  []task.Offset
}

// OnWorker reports whether a worker has the task and its stores.
func (s *State) OnWorker() bool {
	return s.Phase == Running || s.Phase == ClosingClean || s.Phase == ClosingDirty
}

// OwesLastCommit reports whether the task waits for a commit in order to close.
func (s *State) OwesLastCommit() bool { return s.Phase == ClosingClean && !s.lastSealed }

// Finished reports whether the worker has nothing left to do for the task.
func (s *State) Finished() bool { return s.OnWorker() && !s.Committing && !s.maySeal() }

// Owned reports whether the group must be told, in an epoch, that the task may still commit.
func (s *State) Owned(epoch group.MembershipEpoch) bool {
	return s.OwnedEpoch != 0 && s.OwnedEpoch == epoch
}

// Err returns why the task is Wiping or has Failed.
func (s *State) Err() error { return s.fatal }

func (s *State) maySeal() bool { return s.Phase == Running || s.OwesLastCommit() }
