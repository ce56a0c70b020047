package join

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Grace is the option that makes a stream's records wait for a versioned table.
const Grace operator.Setting[time.Duration] = "JoinGrace"

// graceBuffer delays the records of a stream-table join.
type graceBuffer[K, V any] struct {
	def      *topology.Store
	grace    int64
	idle     time.Duration
	keys     *operator.SerdeRef[K]
	values   *operator.SerdeRef[V]
	versions func(*task.Step) *typedstore.AnyVersioned
}

// graceOf returns a stream-table join's grace period in milliseconds, and whether it has one.
func graceOf(step *operator.Step, versioned bool, history time.Duration) (int64, bool) {
	grace, set := Grace.Get(step)
	switch {
	case !set:
		return 0, false
	case !versioned:
		step.Fail("JoinGrace needs a table with a history: give the table the option Versioned")
	case grace > history:
		step.Fail("JoinGrace is %v, and the table's history is only %v, so a record's row could expire as it waits: "+
			"lengthen the history", grace, history)
	}
	return window.Millis(step, "JoinGrace", grace, 0), true
}

// newGraceBuffer returns nil if the step has no grace period.
func newGraceBuffer[K, V, R any](step *operator.Step, in operator.Stream[K, V], rows operator.Table[K, R]) *graceBuffer[K, V] {
	grace, set := graceOf(step, rows.Versioned, rows.History)
	if !set {
		return nil
	}
	step.Node.Clocked = true
	declareGraceBuffer(step.Node)
	return &graceBuffer[K, V]{
		def:   step.Store(step.Node.Name+"-Buffer", queueKind(), ""),
		grace: grace, idle: window.Idle(step),
		versions: rows.Versions, keys: operator.RequireSerde(step, "keys", in.Keys.Serde),
		values: operator.RequireSerde(step, "input values", in.Values),
	}
}

// before returns a handler that passes each record to join once its grace has passed.
func (g *graceBuffer[K, V]) before(s *task.Step, join func(record.Record[K, V]) error) func(record.Record[K, V]) error {
	q := openQueue(s, g.def, leftLane, task.StoreCodec(s, g.def, g.keys.Serde, true), task.StoreCodec(s, g.def, g.values.Serde, false))
	clock, sequence := s.Clock(s.Node.Name), s.CommittedInt64(stepNumber(s.Node, sequenceNumber), 0)
	var early *earlyRelease
	var backlog *task.Backlog
	backlog = s.Backlog(clock, func() error {
		err := q.drain(max(clock.Now()-g.grace, early.pending.Get()), backlog, join)
		early.afterBatch()
		return err
	}, q.held)
	early = openEarlyRelease(s, clock, backlog)
	if q.held() <= clock.Now()-g.grace {
		backlog.Resume()
	}
	clock.OnIdle(g.idle, func() error { return early.begin(clock.Seen()) })
	g.versions(s).KeepHistory(q.held) // The table's clock may run on while this one is held.
	s.HoldWatermark(func() (int64, bool) { return q.held(), q.held() != never })
	var key, value []byte
	return func(r record.Record[K, V]) (err error) {
		if r.Time < clock.Observe(r.Time)-g.grace {
			return join(r)
		}
		key, err = q.keys.Encode(key[:0], r.Key)
		if err == nil {
			value, err = q.values.Encode(value[:0], r.Value)
		}
		if err != nil {
			return fmt.Errorf("store %q: encode a record: %w", g.def.Name, err)
		}
		if err := q.add(record.Raw{Key: key, Value: value, Time: r.Time, Headers: r.Headers}, nextSequence(sequence)); err != nil {
			return err
		}
		return backlog.Release()
	}
}
