package order

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// sorter is the step in one task.
type sorter struct {
	*plan
	step                 *task.Step
	keyCodec, valueCodec *typedstore.AnyCodec
	buffer               *buffer
	feed                 *feed
	clock                *task.Clock
	backlog              *task.Backlog
	sequence, closed     *task.Int64State
	// idle is 1 from an idle timeout until the next record.
	idle *task.Int64State
	// followsSiblings says that the clock moves without records of the task's own.
	followsSiblings bool
	next, late      func(*record.Ref) error

	// leaving points to the key and the value of the record that is leaving.
	leaving                               record.Ref
	key, value, headers, rowKey, rowValue []byte
}

func (p *plan) start(s *task.Step) (err error) {
	x := &sorter{
		plan: p, step: s, feed: p.feedIn(s), clock: s.Clock(p.def.Name),
		keyCodec: Codec(s, p.def, p.keys, true), valueCodec: Codec(s, p.def, p.values, false),
		sequence: s.CommittedInt64(sequenceNumber(p.def.Name), 0), closed: s.CommittedInt64(closedNumber(p.def.Name), 0),
		idle: s.LocalInt64(0), followsSiblings: repartitioned(s.Node),
		next: p.records.Forward(s, sortedPort), late: p.records.Forward(s, latePort),
		leaving: record.Ref{Key: p.records.Key.New(), Value: p.records.Value.New()},
	}
	if !s.Attached(latePort) {
		x.late = func(*record.Ref) error { return operator.Drop(s, window.TooLate) }
	}
	x.buffer, err = openBuffer(s, p.def)
	if err != nil {
		return err
	}
	s.HoldWatermark(x.held)
	x.backlog = s.Backlog(x.clock, x.releaseDue, x.oldestToCome)
	if x.due() {
		x.backlog.Resume()
	}
	x.clock.OnIdle(p.idleTimeout, x.releaseAll)
	x.clock.OnAlign(closedNumber(p.def.Name), func(time int64) error {
		x.closeBefore(time)
		return x.backlog.Release()
	})
	p.records.Receive(s, 0, x.receive)
	return nil
}

// frontier returns the earliest time that a record can have without being late.
func (x *sorter) frontier() int64 { return max(x.clock.Now()-x.grace, x.closed.Get()) }

// oldestToCome bounds the times of all later results, the followers' included. It covers the
// records that have yet to arrive, so a step downstream needs no grace period of its own.
func (x *sorter) oldestToCome() int64 {
	return min(x.buffer.oldest.Get(), x.feed.earliestTimer(), x.frontier())
}

// held is the step's hold on the watermark. A filter can keep every record so far from the step,
// and the first to reach it may still be a grace period older than those.
func (x *sorter) held() (oldest int64, holding bool) {
	if x.grace == 0 || x.clock.Seen() != record.NoTime || x.clock.Now() != record.NoTime {
		return x.oldestToCome(), x.holding()
	}
	input := x.clock.InputTime()
	return watermark.Add(input, -x.grace), input != watermark.Unbounded && x.idle.Get() == 0 && !x.clock.Abandoned()
}

// holding is false for an empty sorter whose clock may never move again.
func (x *sorter) holding() bool {
	if x.buffer.oldest.Get() != never || x.feed.lastResultDue() != record.NoTime {
		return true
	}
	return x.followsSiblings && x.clock.Now() != record.NoTime && x.idle.Get() == 0
}

func (x *sorter) due() bool {
	return min(x.buffer.oldest.Get(), x.feed.earliestTimer()) < x.frontier()
}

func (x *sorter) receive(r *record.Ref) error {
	x.step.MarkActive()
	if r.NullKey {
		return operator.Drop(x.step, operator.NullKey)
	}
	x.clock.Observe(r.Time)
	x.idle.Set(0)
	pass := x.hold
	if r.Time < x.frontier() {
		pass = x.late
	}
	if err := pass(r); err != nil {
		return err
	}
	x.step.MarkActive()
	return x.backlog.Release()
}

func (x *sorter) hold(r *record.Ref) (err error) {
	x.key, err = x.keyCodec.Encode(x.key[:0], r.Key)
	if err != nil {
		return fmt.Errorf("store %q: encode a key: %w", x.def.Name, err)
	}
	var value []byte
	if !r.NullValue {
		value, err = x.valueCodec.Encode(x.value[:0], r.Value)
		if err != nil {
			return fmt.Errorf("store %q: encode a value: %w", x.def.Name, err)
		}
		x.value = value
	}
	x.headers = appendHeaders(x.headers[:0], r.Headers)
	x.rowKey = appendSizedKey(appendTime(x.rowKey[:0], r.Time), x.key)
	x.rowKey = x.appendTie(x.rowKey, r, value)
	x.rowValue = append(AppendBlob(append(x.rowValue[:0], version), value), x.headers...)
	for {
		x.sequence.Add(1)
		rowKey := binary.BigEndian.AppendUint64(x.rowKey, uint64(x.sequence.Get()))
		if held, err := x.buffer.add(rowKey, x.rowValue, r.Time); held || err != nil {
			return err
		}
	}
}

// appendTie appends what orders the records of one key and time, up to the sequence number.
func (x *sorter) appendTie(dst []byte, r *record.Ref, value []byte) []byte {
	switch {
	case x.rank.Of == nil:
	case r.NullValue:
		dst = appendRank(dst, never)
	default:
		dst = appendRank(dst, x.rank.Of(r.Value))
	}
	if !x.tiesByArrival {
		dst = appendContent(dst, value, x.headers)
	}
	return dst
}

// releaseAll moves the frontier just past the last record. Then releaseDue moves it past the last result.
func (x *sorter) releaseAll() error {
	x.idle.Set(1)
	x.closeBefore(x.clock.Seen() + 1)
	return x.backlog.Release()
}

func (x *sorter) closeBefore(time int64) { x.closed.Set(max(x.closed.Get(), time)) }

// releaseDue passes on one batch of the records and timers that are before the frontier.
func (x *sorter) releaseDue() error {
	if !x.due() && x.idle.Get() == 0 {
		return nil
	}
	scope := x.step.Scope()
	defer func(time int64) { scope.Time = time }(scope.Time)
	if x.due() {
		x.closeBefore(x.frontier())
	}
	if err := x.buffer.drain(x.frontier(), x.release); err != nil || x.backlog.Cut() {
		return err
	}
	if x.idle.Get() == 1 {
		x.closeBefore(x.feed.lastResultDue() + 1)
	}
	return x.fireTimersBefore(x.frontier())
}

func (x *sorter) fireTimersBefore(time int64) error {
	for _, f := range x.feed.followers {
		if err := f.timers.Drain(time-1, x.backlog.Batches, f.fire); err != nil {
			return err
		}
	}
	x.step.MarkActive()
	return nil
}

// release passes on a held record, after the timers that come before it, unless the batch ends first.
func (x *sorter) release(r record.Raw, tie []byte) (taken bool, err error) {
	if err := x.fireTimersBefore(r.Time); err != nil || !x.backlog.Take() {
		return false, err
	}
	x.step.Scope().Time = r.Time
	x.feed.position = append(appendTime(x.feed.position[:0], r.Time), tie...)
	if err := x.step.Release(func() error { return x.forward(r) }, func() record.Raw { return r }); err != nil {
		return false, err
	}
	x.step.MarkActive()
	return true, nil
}

func (x *sorter) forward(r record.Raw) error {
	x.leaving.Time = r.Time
	x.leaving.Headers = r.Headers
	x.leaving.NullValue = r.Value == nil
	err := x.keyCodec.DecodeStored(r.Key, x.leaving.Key)
	if err == nil && r.Value != nil {
		err = x.valueCodec.DecodeStored(r.Value, x.leaving.Value)
	}
	if err != nil {
		return fmt.Errorf("store %q: decode a held record: %w", x.def.Name, err)
	}
	return x.next(&x.leaving)
}
