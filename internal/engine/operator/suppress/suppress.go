// Package suppress limits how often a table's rows are forwarded.
package suppress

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

// MaxHeld is the option that bounds the keys that a task holds back.
const MaxHeld operator.Setting[int] = "MaxHeld"

const defaultMaxHeld = 100_000

// plan is what the tasks of one step share.
type plan[K, V any] struct {
	def         *topology.Store
	keys        *operator.SerdeRef[K]
	values      *operator.SerdeRef[V]
	wait, limit int64
	idleTimeout time.Duration
}

// For holds each key's changes for a span of event time after its first, and then
// forwards only the last.
func For[K, V any](in operator.Table[K, V], name string, wait time.Duration, options []operator.Option) operator.Table[K, V] {
	step := in.Builder.Step("suppress", name, options)
	if in.Versioned {
		step.Fail("a versioned table cannot be suppressed, because its history would be lost: pass it through ToStream and ToTable")
	}
	out := in
	out.Values = operator.SerdeOption(step, operator.ValueSerde, in.Values)
	p := &plan[K, V]{
		def: declare(step), keys: operator.RequireSerde(step, "keys", in.Keys.Serde),
		values: operator.RequireSerde(step, "values", out.Values),
		wait:   window.Millis(step, "the wait", wait, 0), limit: defaultMaxHeld, idleTimeout: window.Idle(step),
	}
	if limit, set := MaxHeld.Get(step); set {
		p.limit = int64(limit)
		if limit < 1 {
			step.Fail("MaxHeld is %d: use at least 1", limit)
		}
	}
	// A lookup must see what was last forwarded, which is the first change's old value.
	in.NeedOld()
	out.Port = step.Add(p.start, in.Port)
	out.Stores = append([]*topology.Store{p.def}, in.Stores...)
	out.NeedOld = func() {}
	out.Open = func(s *task.Step) operator.Getter[K, V] { return p.getter(s, in.Open(s)) }
	return out
}

func (p *plan[K, V]) getter(s *task.Step, upstream operator.Getter[K, V]) operator.Getter[K, V] {
	b := p.open(s)
	return func(key K, asOf int64) (row typedstore.Stamped[V], found bool, err error) {
		encoded, err := b.keys.Encode(nil, key)
		if err != nil {
			return row, false, err
		}
		change, held, err := b.get(encoded)
		switch {
		case err != nil || held && change.old == nil:
			return row, false, err
		case !held:
			return upstream(key, asOf)
		}
		row.Time = record.NoTime
		row.Value, err = b.values.Decode(change.old)
		if err != nil {
			return row, false, fmt.Errorf("store %q: decode a stored row: %w", b.bytes.Name, err)
		}
		return row, true, nil
	}
}

// suppressor is the step in one task.
type suppressor[K, V any] struct {
	*plan[K, V]
	buffer *buffer[K, V]
	step   *task.Step
	clock  *task.Clock
	next   func(record.Change[K, V]) error
	// first is at or before the time at which any held key began to wait.
	first, held *task.Int64State
	// idled is the time through which an idle timeout or a cut-over has yet to finish releasing.
	idled   *task.Int64State
	backlog *task.Backlog
}

func (p *plan[K, V]) start(s *task.Step) error {
	x := &suppressor[K, V]{
		plan: p, buffer: p.open(s), step: s, clock: s.Clock(p.def.Name), next: task.Forward[record.Change[K, V]](s, 0),
		first: s.LocalInt64(never), held: s.LocalInt64(0), idled: s.LocalInt64(record.NoTime),
	}
	if err := matchQueueToChanges(x.buffer.bytes); err != nil {
		return err
	}
	for queued, err := range x.buffer.queue(0) {
		if err != nil {
			return err
		}
		x.began(queued.since)
	}
	x.clock.Lenient()
	s.ReportPending(x.held)
	s.HoldWatermark(func() (int64, bool) { return x.first.Get(), x.held.Get() > 0 })
	x.backlog = s.Backlog(x.clock, x.releaseDue, x.first.Get)
	if x.due(x.clock.Now() - x.wait) {
		x.backlog.Resume()
	}
	x.clock.OnIdle(p.idleTimeout, func() error {
		x.idled.Set(x.clock.Seen())
		return x.backlog.Release()
	})
	x.clock.OnHandover(func() error {
		x.idled.Set(never - 1)
		return x.backlog.Release()
	})
	task.Receive(s, 0, x.hold)
	return nil
}

func (x *suppressor[K, V]) began(since int64) {
	x.held.Add(1)
	x.first.Set(min(x.first.Get(), since))
}

func (x *suppressor[K, V]) hold(c record.Change[K, V]) error {
	x.step.MarkActive()
	x.clock.Observe(c.Time)
	isNew, err := x.buffer.put(c)
	if err != nil {
		return err
	}
	if isNew {
		x.began(c.Time)
	}
	return x.backlog.Release()
}

func (x *suppressor[K, V]) due(through int64) bool {
	return x.first.Get() <= through || x.held.Get() > x.limit
}

func (x *suppressor[K, V]) releaseDue() error {
	err := x.release(max(x.clock.Now()-x.wait, x.idled.Get()))
	if !x.backlog.Cut() {
		x.idled.Set(record.NoTime)
	}
	return err
}

// release forwards the keys that began to wait no later than through, and then
// the oldest of the rest while there are too many.
func (x *suppressor[K, V]) release(through int64) error {
	if !x.due(through) {
		return nil
	}
	scope := x.step.Scope()
	defer func(time int64) { scope.Time = time }(scope.Time)
	for queued, err := range x.buffer.queue(x.first.Get()) {
		if err != nil {
			return err
		}
		if queued.since > through && x.held.Get() <= x.limit || !x.backlog.Take() {
			x.first.Set(queued.since)
			return nil
		}
		change, err := x.buffer.take(queued)
		if err != nil {
			return err
		}
		x.held.Add(-1)
		scope.Time = change.time
		if err := x.emit(queued.key, change); err != nil {
			return err
		}
		x.step.MarkActive()
	}
	x.first.Set(never)
	return nil
}

func (x *suppressor[K, V]) emit(key []byte, change heldChange) error {
	return x.step.Release(func() error {
		c, err := x.buffer.decode(key, change)
		if err != nil {
			return err
		}
		return x.next(c)
	}, func() record.Raw {
		return record.Raw{Key: key, Value: change.value, Time: change.time, Headers: change.headers}
	})
}
