package join

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
)

// earlyRelease lets the records of a stream-table join leave before its clock says so, in one task.
type earlyRelease struct {
	backlog *task.Backlog
	// pending is the time through which records are leaving, or [record.NoTime].
	pending *task.Int64State
	// latest is the furthest such time. It is committed, so that a cut-over can release the same records in the other application.
	latest *task.Int64State
}

func openEarlyRelease(s *task.Step, clock *task.Clock, backlog *task.Backlog) *earlyRelease {
	name := stepNumber(s.Node, idledNumber)
	e := &earlyRelease{backlog: backlog, pending: s.LocalInt64(record.NoTime), latest: s.CommittedInt64(name, record.NoTime)}
	clock.OnAlign(name, e.begin)
	return e
}

func (e *earlyRelease) begin(through int64) error {
	e.pending.Set(max(e.pending.Get(), through))
	e.latest.Set(max(e.latest.Get(), through))
	return e.backlog.Release()
}

// afterBatch ends the release once nothing is left of it, so that later records wait as usual.
func (e *earlyRelease) afterBatch() {
	if !e.backlog.Cut() {
		e.pending.Set(record.NoTime)
	}
}
