package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// closeClean stops a running task from taking records. One that is closing already stays as it is.
func (s *State) closeClean() {
	if s.Phase == Running {
		s.Phase = ClosingClean
	}
}

func (e ProcessingFailed) apply(s *State) Actions {
	failure, classified := errors.AsType[*task.Failure](e.Err)
	_, outOfRange := errors.AsType[*fetch.OutOfRangeError](e.Err)
	var actions Actions
	clean := false
	switch {
	case outOfRange: // The next recovery finds out what is missing.
		s.cause = e.Err
		clean = true
	case !classified:
		s.fatal = fmt.Errorf("task %s: %w", s.ID, e.Err)
	case failure.Replay != nil:
		s.Replay = failure.Replay
		s.cause = failure.Err
		actions.Replaying = failure.Err
	default:
		s.fatal = failure.RecordError
		clean = failure.Clean
	}
	if clean && !e.Sealing {
		s.closeClean()
	} else {
		s.Phase = ClosingDirty
	}
	return actions
}

func (e CommitDue) apply(s *State) Actions {
	if e.Epoch != s.WorkEpoch { // Another instance may have had the task between the two.
		s.Phase = ClosingDirty
	}
	if !s.maySeal() {
		return Actions{}
	}
	return Actions{Do: Flush}
}

func (e Flushed) apply(s *State) Actions {
	s.lastSealed = s.Phase == ClosingClean
	if !e.Changed {
		return Actions{}
	}
	s.Committing = true
	return Actions{Do: Send}
}

func (e CommitSucceeded) apply(s *State) Actions {
	s.Committing = false
	s.committed = true
	s.CommitFailures = max(s.CommitFailures-1, 0)
	if e.Batch.Oversized || beyond(e.Batch.Offsets, s.stuckAt) {
		s.timeouts = 0
	}
	return Actions{Do: Apply}
}

// beyond reports whether offsets are past others in some input, and short of them in none.
func beyond(offsets, others []task.Offset) (past bool) {
	for i := range others {
		if offsets[i].At < others[i].At {
			return false
		}
		past = past || offsets[i].At > others[i].At
	}
	return past
}

const (
	// maxCommitFailures bounds how far failed commits shrink the next.
	maxCommitFailures = 6
	// maxTimeouts is how often a commit that cannot be split may time out.
	maxTimeouts = 5
)

// The outcome of a failed commit is never guessed: the task closes, and recovery asks Kafka.
func (e CommitFailed) apply(s *State) Actions {
	s.Committing = false
	s.Phase = ClosingDirty
	s.cause = e.Err
	if _, rejected := errors.AsType[*txn.RejectedError](e.Err); rejected {
		return Actions{}
	}
	if permanent := cluster.Permanent("commit", e.Err); permanent != nil {
		return Actions{Stop: permanent}
	}
	if e.Abandoned {
		return Actions{}
	}
	s.CommitFailures = min(s.CommitFailures+1, maxCommitFailures)
	if e.Batch.Oversized && errors.Is(e.Err, context.DeadlineExceeded) {
		s.countTimeout(e)
	}
	return Actions{Warn: true}
}

// countTimeout stops a task whose one call makes more than a commit can carry.
// Halving the commit does nothing for it, so it would try for ever.
func (s *State) countTimeout(e CommitFailed) {
	if s.timeouts == 0 {
		s.stuckAt = slices.Clone(e.Batch.Offsets)
	}
	s.timeouts++
	if s.timeouts >= maxTimeouts {
		s.fatal = fmt.Errorf("task %s cannot commit the %d records (%d bytes) that it made in one go: "+
			"%w: raise TransactionTimeout, or forward less in one call",
			s.ID, e.Batch.Records, e.Batch.Bytes, e.Err)
	}
}

// The broker names only the batch that it refuses, so a write-through replay sends the
// topic's records one at a time. The replay after that fails the input that led to the
// record, under the produce policy.
func (e RecordRejected) apply(s *State) Actions {
	s.Replay = e.Replay
	switch {
	case !e.Isolated:
		if !slices.Contains(s.Suspects, e.Err.Topic) {
			s.Suspects = append(slices.Clip(s.Suspects), e.Err.Topic)
		}
	case e.Origin == nil || e.Replay.Rejected[*e.Origin] != nil:
		s.fatal = &task.RecordError{
			Stage: task.StageProduce, Step: fmt.Sprintf("of task %s", s.ID), Partition: s.ID.Partition, Offset: -1,
			Err: fmt.Errorf("%w: check the topic's limits on size, keys and timestamps", e.Err),
		}
	default:
		replay := *e.Replay
		replay.Rejected = map[task.Origin]error{*e.Origin: e.Err}
		maps.Copy(replay.Rejected, e.Replay.Rejected)
		s.Replay = &replay
	}
	return Actions{}
}

func (ReplayEnded) apply(s *State) Actions {
	s.Suspects = nil
	return Actions{}
}
