package join

import (
	"fmt"
	"hash/maphash"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// partlyLate counts a record that is not dropped, but may have missed partners.
const partlyLate = "late for some of its partners"

// Each side's letter in stored keys and in the names of cells.
const (
	leftLane  = 'l'
	rightLane = 'r'
)

// side is one input of a stream-stream join, in one task.
type side[K, V any] struct {
	*recent
	values typedstore.Codec[V]
	// back and ahead are how far from a record's time its partners may be.
	back, ahead int64
	// waiting holds the unmatched records of an outer side, and is nil for another.
	waiting *queue[K, V]
	late    func(record.Record[K, V]) error
	// alone emits a record that has no partner.
	alone func(record.Record[K, V]) error
}

// oldest returns a lower bound of the times of the waiting records.
func (s *side[K, V]) oldest() int64 {
	if s.waiting == nil {
		return never
	}
	return s.waiting.oldest.Get()
}

// release emits the waiting records dated up to last.
func (s *side[K, V]) release(last int64, batch *task.Backlog, headers []serde.Header) error {
	return s.waiting.drain(last, batch, func(r record.Record[K, V]) error {
		r.Headers = headers
		return s.alone(r)
	})
}

// pairing is a stream-stream join in one task.
type pairing[K, L, R, O any] struct {
	*streamJoin[K, L, R, O]
	step             *task.Step
	clock            *task.Clock
	keyCodec         typedstore.Codec[K]
	seed             maphash.Seed
	left             *side[K, L]
	right            *side[K, R]
	late, partlyLate *task.Int64State
	// backlog is nil in an inner join. While it is behind, releasing is the time that
	// it works towards. The clock cannot say: not every record that moves it releases.
	backlog   *task.Backlog
	releasing *task.Int64State
}

func (j *streamJoin[K, L, R, O]) run(s *task.Step) (err error) {
	p := &pairing[K, L, R, O]{
		streamJoin: j, step: s, clock: s.Clock(s.Node.Name), keyCodec: task.StoreCodec(s, j.leftStore, j.keys.Serde, true),
		late: s.Dropped(window.TooLate), partlyLate: s.Dropped(partlyLate), seed: maphash.MakeSeed(),
	}
	p.left, err = p.openSide(j.leftStore, leftLane, j.leftValues, j.before, j.after, j.Kind != Inner)
	if err != nil {
		return err
	}
	p.right, err = p.openSide(j.rightStore, rightLane, j.rightValues, j.after, j.before, j.Kind == Outer)
	if err != nil {
		return err
	}
	s.Cache(indexPair{left: p.left.index, right: p.right.index})
	p.left.late, p.right.late = task.Forward[record.Record[K, L]](s, lateLeftPort), task.Forward[record.Record[K, R]](s, lateRightPort)
	next := task.Forward[record.Record[K, O]](s, 0)
	task.Receive(s, 0, p.handler(p.left, p.right, func(like record.Record[K, struct{}], l L, r Side[R]) error {
		return j.forward(s, like, present(l), r, next)
	}))
	task.Receive(s, 1, p.handler(p.right, p.left, func(like record.Record[K, struct{}], r R, l Side[L]) error {
		return j.forward(s, like, l, present(r), next)
	}))
	if j.Kind != Inner {
		p.openBacklog()
	}
	return nil
}

func (p *pairing[K, L, R, O]) held() int64 { return min(p.left.waiting.held(), p.right.waiting.held()) }

func (p *pairing[K, L, R, O]) openBacklog() {
	p.releasing = p.step.CommittedInt64(stepNumber(p.step.Node, releasingNumber), record.NoTime)
	p.backlog = p.step.Backlog(p.clock, func() error { return p.releaseDue(nil) }, p.held)
	p.step.HoldWatermark(func() (int64, bool) {
		oldest := p.held()
		return oldest, oldest != never
	})
	if p.releasing.Get() != record.NoTime {
		p.backlog.Resume()
	}
	p.clock.OnIdle(p.idle, p.closeAll)
	p.alignClosed(leftLane, p.left.closed)
	p.alignClosed(rightLane, p.right.closed)
}

// alignClosed lets a cut-over end the windows of one side that an idle timeout has ended in the other application.
func (p *pairing[K, L, R, O]) alignClosed(lane byte, closed *task.Int64State) {
	p.clock.OnAlign(laneNumber(p.step.Node, lane, closedNumber), func(time int64) error {
		closed.Set(max(closed.Get(), time))
		return p.backlog.Release()
	})
}

// observe shows the clock a record's time. One that is in order first releases what is due.
func (p *pairing[K, L, R, O]) observe(time int64, headers []serde.Header) error {
	if p.backlog == nil {
		p.clock.Observe(time)
		return nil
	}
	return p.backlog.Before(time, true, func() error {
		if time < p.clock.Now() && !p.backlog.Behind() {
			return nil
		}
		return p.releaseDue(headers)
	})
}

func (p *pairing[K, L, R, O]) openSide[V any](
	def *topology.Store, lane byte, values *operator.SerdeRef[V], back, ahead int64, outer bool,
) (*side[K, V], error) {
	// Java keeps a record for 1 ms less than the window and its grace. Where that
	// would lose a partner that is not even out of order, it is kept for longer.
	span := max(back+ahead+p.grace-1, ahead)
	rows, err := openRecent(p.step, def, lane, p.clock, span)
	if err != nil {
		return nil, err
	}
	s := &side[K, V]{
		recent: rows,
		values: task.StoreCodec(p.step, def, values.Serde, false),
		back:   back,
		ahead:  ahead,
	}
	if outer {
		s.waiting = openQueue(p.step, p.unmatched, lane, p.keyCodec, s.values)
	}
	return s, nil
}

// handler returns the handler of one side's records. Emit sends on a result.
func (p *pairing[K, L, R, O]) handler[V, W any](
	own *side[K, V], other *side[K, W], emit func(record.Record[K, struct{}], V, Side[W]) error,
) func(record.Record[K, V]) error {
	own.alone = func(r record.Record[K, V]) error { return emit(envelope(r), r.Value, Side[W]{}) }
	var key, value []byte
	otherInput := 0
	if any(own) == any(p.left) {
		otherInput = 1
	}
	return func(r record.Record[K, V]) (err error) {
		p.step.MarkActive()
		if r.NullKey || r.NullValue {
			p.clock.Observe(r.Time)
			return own.unjoinable(p.step, r)
		}
		if err := p.observe(r.Time, r.Headers); err != nil {
			return err
		}
		// Encoded first, in case the joiner changes the value in place.
		key, err = p.keyCodec.Encode(key[:0], r.Key)
		if err == nil {
			value, err = own.values.Encode(value[:0], r.Value)
		}
		if err != nil {
			return fmt.Errorf("store %q: encode a record: %w", own.rows.Name, err)
		}
		row := indexedRow{key: key, value: value, time: r.Time, hash: uint32(maphash.Bytes(p.seed, key))}
		matched, first := false, max(r.Time-own.back, 0)
		err = other.search(key, row.hash, first, r.Time+own.ahead, func(data []byte, time int64, sequence uint32) error {
			partner, err := other.take(key, data, time, sequence)
			if err != nil {
				return err
			}
			like := envelope(r)
			matched = true
			like.Time = max(r.Time, time)
			p.step.Matched(task.Partner{Input: otherInput, Time: time})
			return emit(like, r.Value, present(partner))
		})
		if err != nil {
			return err
		}
		kept, err := own.add(&row)
		if err != nil {
			return err
		}
		if !kept && !matched && own.waiting == nil {
			p.late.Add(1)
			return own.late(r)
		}
		if !kept || first < other.horizon() {
			p.partlyLate.Add(1)
		}
		if err := p.sweep(); err != nil || matched || own.waiting == nil {
			return err
		}
		// A record waits for as long as a partner could find it, and that partner may be out of order by the grace period.
		if !kept || r.Time+own.ahead+p.grace < p.clock.Now() {
			return own.alone(r)
		}
		return own.waiting.add(record.Raw{Key: key, Value: value, Time: r.Time}, row.sequence)
	}
}

// unjoinable handles a record with a null key or value.
func (s *side[K, V]) unjoinable(step *task.Step, r record.Record[K, V]) error {
	switch {
	case !r.NullKey:
		nextSequence(s.sequence) // As in Java, whose changelog keys these are.
		return operator.Drop(step, operator.NullValue)
	case r.NullValue || s.waiting == nil:
		return operator.Drop(step, operator.NullKey)
	default:
		return s.alone(r)
	}
}

// take decodes a stored record that has found a partner, and ends its wait.
func (s *side[K, V]) take(key, data []byte, time int64, sequence uint32) (V, error) {
	value, err := s.values.Decode(data)
	if err != nil {
		return value, fmt.Errorf("store %q: decode a stored value: %w", s.rows.Name, err)
	}
	if s.waiting != nil {
		err = s.waiting.cancel(key, time, sequence)
	}
	return value, err
}

// releaseDue emits the unmatched records whose windows have closed, in order of
// time, with the right side's first in a tie.
func (p *pairing[K, L, R, O]) releaseDue(headers []serde.Header) (err error) {
	now := max(p.clock.Now(), p.releasing.Get())
	lastLeft := max(now-p.left.ahead-p.grace-1, p.left.closed.Get())
	lastRight := max(now-p.right.ahead-p.grace-1, p.right.closed.Get())
	for err == nil && !p.backlog.Cut() {
		left, right := p.left.oldest(), p.right.oldest()
		switch leftDue, rightDue := left <= lastLeft, right <= lastRight; {
		case leftDue && rightDue && left < right:
			err = p.left.release(min(lastLeft, right-1), p.backlog, headers)
		case leftDue && rightDue:
			err = p.right.release(min(lastRight, left), p.backlog, headers)
		case leftDue:
			err = p.left.release(lastLeft, p.backlog, headers)
		case rightDue:
			err = p.right.release(lastRight, p.backlog, headers)
		default:
			p.releasing.Set(record.NoTime)
			return nil
		}
	}
	p.releasing.Set(now)
	return err
}

// closeAll ends the window of every record so far on an outer side. None is
// joined afterwards, so none counts as both unmatched and matched.
func (p *pairing[K, L, R, O]) closeAll() error {
	p.left.closed.Set(p.left.newest.Get())
	if p.Kind == Outer {
		p.right.closed.Set(p.right.newest.Get())
	}
	p.releasing.Set(p.clock.Seen() + max(p.before, p.after) + p.grace + 1)
	return p.backlog.Release()
}

func (p *pairing[K, L, R, O]) sweep() error {
	if err := p.left.sweeper.sweep(); err != nil {
		return err
	}
	return p.right.sweeper.sweep()
}
