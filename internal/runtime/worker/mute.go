package worker

import (
	"errors"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/topology"
)

var errMutingChanged = errors.New("the application has been muted or unmuted while the task was not halted")

// followMuting makes the task as muted as a new order says. It runs before the task obeys that order.
//
// A shadow is promoted only once every task has committed its answer to a halt. So a task that is halted, or
// has not yet had a turn, stands exactly at the cut. Any other has missed the cut-over, and its muted work must never commit.
func (t *ActiveTask) followMuting(muted bool) {
	switch {
	case muted == t.task.Muted():
	case !muted && (t.order == nil || t.task.Halted()):
		t.task.Unmute(t.writeOut(t.task.Spec()))
	case t.state.Phase == lifecycle.Running || t.state.Phase == lifecycle.ClosingClean:
		cause := &task.RecordError{Stage: task.StageProcess, Offset: -1, Err: errMutingChanged}
		t.report(lifecycle.ProcessingFailed{Err: &task.Failure{RecordError: cause, Replay: t.task.NextReplay()}})
	}
}

// writeOut returns what the cut-over has asked of the task, if anything. The
// answer is complete only after the board has shown that the task is not muted.
func (t *ActiveTask) writeOut(spec topology.Task) *task.WriteOut {
	if t.pool.WriteOut == nil {
		return nil
	}
	return t.pool.WriteOut(spec)
}
