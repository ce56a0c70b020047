package lifecycle

import (
	"time"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// Event is something that has happened to a task. It is one of this package's types.
type Event interface {
	// possible reports whether the event can happen in a state.
	possible(*State) bool
	apply(*State) Actions
}

// The group's events, which may come at any moment.
type (
	// Assigned gives the task's role after a rebalance. RoleNone revokes it.
	Assigned struct {
		Role  Role
		Epoch group.MembershipEpoch
	}
	// Evicted says that the membership epoch has ended.
	Evicted struct{}
)

// The supervisor's events. Each ends the work that it was last given.
type (
	// Idle says that the supervisor has just started, or has stopped interrupted work.
	Idle struct{}
	// Recovered says that the stores match the committed offsets, and that the task is built.
	Recovered struct{}
	// Overtaken says that another owner committed during the recovery.
	Overtaken struct{ Err error }
	// RestoreFailed says that opening, following or recovering the stores has failed.
	RestoreFailed struct {
		Err error
		Now time.Time
	}
	// StartFailed says that the task could not be built over its recovered stores.
	StartFailed struct {
		Err error
		Now time.Time
	}
	// TaskClosed says that the worker has handed the task back, and that what was not
	// committed has been dropped.
	TaskClosed struct {
		// UnfinishedReplay is the replay that the task was still in, if any.
		UnfinishedReplay *task.Replay
		Now              time.Time
	}
	// Wiped says that the damaged files are gone, unless Err is set.
	Wiped struct{ Err error }
	// StoresClosed says that the stores are closed.
	StoresClosed struct{}
)

// The worker's events.
type (
	// ProcessingFailed is an error from the task, its input or its stores.
	ProcessingFailed struct {
		Err error
		// Sealing says that it came while the task was being flushed for a commit.
		Sealing bool
	}
	// CommitDue says that the worker is starting a commit in an epoch.
	CommitDue struct{ Epoch group.MembershipEpoch }
	// Flushed says that the task is ready to be sealed, and whether it has anything to commit.
	Flushed struct{ Changed bool }
	// CommitSucceeded says that Kafka has confirmed the commit in flight.
	CommitSucceeded struct{ Batch Batch }
	// CommitFailed says that the commit in flight may or may not have happened.
	CommitFailed struct {
		Err   error
		Batch Batch
		// Abandoned says that the instance stopped waiting for it.
		Abandoned bool
	}
	// RecordRejected follows CommitFailed for the task whose record the broker refused.
	RecordRejected struct {
		Err *txn.RejectedError
		// Isolated says that the record was sent alone, in a write-through replay.
		Isolated bool
		// Origin is the input that led to the record, or nil if that is not known.
		Origin *task.Origin
		// Replay covers all that the task has done since its last commit.
		Replay *task.Replay
	}
	// ReplayEnded says that the task has left its write-through replay.
	ReplayEnded struct{}
)

// Batch describes one task's share of a commit.
type Batch struct {
	Offsets        []task.Offset
	Records, Bytes int
	// Oversized says that one call made far more than a commit should carry.
	Oversized bool
}

func (Assigned) possible(s *State) bool { return s.Phase != Closed }
func (Evicted) possible(s *State) bool  { return s.Phase != Closed }

func (Idle) possible(s *State) bool          { return s.Phase == Created || s.Interrupted && s.interruptible() }
func (Recovered) possible(s *State) bool     { return s.Phase == Recovering }
func (Overtaken) possible(s *State) bool     { return s.Phase == Recovering }
func (RestoreFailed) possible(s *State) bool { return s.Phase == Recovering || s.Phase == Standby }
func (StartFailed) possible(s *State) bool   { return s.Phase == Recovering }
func (TaskClosed) possible(s *State) bool    { return s.OnWorker() && !s.Committing }
func (Wiped) possible(s *State) bool         { return s.Phase == Wiping }
func (StoresClosed) possible(s *State) bool  { return s.Phase == ClosingStores }

func (ProcessingFailed) possible(s *State) bool { return s.OnWorker() }
func (CommitDue) possible(s *State) bool        { return s.OnWorker() && !s.Committing }
func (Flushed) possible(s *State) bool          { return s.maySeal() && !s.Committing }
func (CommitSucceeded) possible(s *State) bool  { return s.Committing }
func (CommitFailed) possible(s *State) bool     { return s.Committing }
func (RecordRejected) possible(s *State) bool   { return s.Phase == ClosingDirty }
func (ReplayEnded) possible(s *State) bool      { return s.OnWorker() }

// interruptible reports whether the phase's work may end with no result.
func (s *State) interruptible() bool {
	return s.Phase == Standby || s.Phase == Recovering || s.Phase == Fenced || s.Phase == Failed
}
