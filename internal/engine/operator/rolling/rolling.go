// Package rolling aggregates each key's last records, by their number or their age, and gives one result for each record.
package rolling

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/order"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// Spec describes a window as the user gave it.
type Spec struct {
	Records         int
	Span            time.Duration
	ByCount, BySpan bool
}

// bounds is a checked spec. A zero is no bound.
type bounds struct{ records, span int64 }

func (spec Spec) check(step *operator.Step) (b bounds) {
	if !spec.ByCount && !spec.BySpan {
		step.Fail("the window is a zero value: make it with LastRecords or LastSpan")
	}
	if spec.ByCount && spec.Records < 1 {
		step.Fail("the window has %d records: use at least 1", spec.Records)
	}
	b.records = int64(spec.Records)
	if spec.BySpan {
		b.span = window.Millis(step, "the span", spec.Span, time.Millisecond)
	}
	return b
}

// Fold is the user's aggregate. Its functions take pointers.
type Fold struct {
	// Results is the type of a key with its accumulator.
	Results *operator.RecordType
	// Of assigns the accumulator of one record.
	Of func(ctx context.Context, key, value, acc any) error
	// Merge adds a later accumulator to an earlier one.
	Merge func(earlier, later any)
}

// Add adds step as a rolling aggregate.
func Add(step *operator.Step, in order.Sorted, spec Spec, fold Fold) operator.AnyStream {
	b, accType := spec.check(step), fold.Results.Value
	known := operator.AnySerdeOption(step, operator.ValueSerde, accType, operator.Inherit(accType, in.Values))
	values := operator.RequireAnySerde(step, "values", accType, known)
	in.Follow(step, storeKind(), b.shape(), func(f *order.Follower) (order.Handler, error) {
		return &aggregator{
			bounds: b, fold: fold, follower: f, codec: order.Codec(f.Step, f.Store, values, false),
			next: fold.Results.Forward(f.Step, 0), acc: accType.New(), later: accType.New(),
		}, nil
	})
	return operator.AnyStream{Port: step.Port(0), Records: fold.Results, Keys: in.Keys, Values: known}
}

// expiryStride is how many entries expire between a key's timers. So a record finds fewer than that to evict,
// however long the pause before it, and a busy key sets few timers.
const expiryStride = 16

// aggregator is the step in one task.
type aggregator struct {
	bounds
	fold     Fold
	follower *order.Follower
	codec    *typedstore.AnyCodec
	next     func(*record.Ref) error
	// acc and later point to accumulators that are in no row.
	acc, later any
}

// LastResultDue implements [order.Handler]. Expiry gives no result.
func (a *aggregator) LastResultDue() int64 { return record.NoTime }

func (a *aggregator) open(state *order.KeyState) (*queue, error) {
	q := &queue{entries: state, merge: a.merge}
	if !q.parse(state.Summary) {
		return nil, a.follower.FormatError()
	}
	if len(state.Summary) == 0 {
		q.startAt(state.UnusedIndex())
	}
	return q, nil
}

// Uses implements [order.Handler].
func (a *aggregator) Uses(data []byte, index int64) (bool, error) {
	var s summary
	if !s.parse(data) {
		return false, a.follower.FormatError()
	}
	return s.stored <= index && index < s.end, nil
}

// Record implements [order.Handler].
func (a *aggregator) Record(state *order.KeyState, r *record.Ref) error {
	q, err := a.open(state)
	if err != nil {
		return err
	}
	result := record.Ref{Key: r.Key, Value: a.acc, Time: r.Time, Headers: r.Headers}
	err = a.fold.Of(a.follower.Step.Context(), r.Key, r.Value, a.acc)
	if errors.Is(err, operator.ErrTombstone) {
		result.NullValue = true
		return a.next(&result)
	}
	if err != nil {
		return err
	}
	own, err := a.encode(a.acc)
	if err != nil {
		return err
	}
	if !state.Repeated {
		if err := a.add(q, own, r.Time); err != nil {
			return err
		}
	}
	total, err := q.total()
	if err != nil {
		return err
	}
	if total == nil { // The record is repeated, and a torn commit has evicted it since.
		total = own
	}
	if err := a.decode(total, a.acc); err != nil {
		return err
	}
	if err := a.save(state, q); err != nil {
		return err
	}
	return a.next(&result)
}

// add makes room for a record's accumulator, and pushes it.
func (a *aggregator) add(q *queue, accumulator []byte, time int64) error {
	if a.span > 0 {
		if err := evictBefore(q, time-a.span, q.size()); err != nil {
			return err
		}
	}
	if a.records > 0 && q.size() >= a.records {
		if err := q.evict(); err != nil {
			return err
		}
	}
	return q.push(accumulator, time)
}

// evictBefore evicts up to limit entries that are dated before a time.
func evictBefore(q *queue, time, limit int64) error {
	if q.newest < time {
		q.evictAll()
	}
	for range min(limit, q.size()) {
		_, first, err := q.entries.Entry(q.front)
		if err != nil || first >= time {
			return err
		}
		if err := q.evict(); err != nil {
			return err
		}
	}
	return nil
}

// Timer implements [order.Handler]. It evicts what no later record's window can hold.
func (a *aggregator) Timer(state *order.KeyState, time int64) error {
	q, err := a.open(state)
	if err != nil {
		return err
	}
	evicted := false
	err = a.follower.Step.Release(func() error {
		err := evictBefore(q, time+1-a.span, expiryStride)
		evicted = err == nil
		return err
	}, func() record.Raw { return record.Raw{Key: state.Key, Time: time} })
	if err != nil {
		return err
	}
	if !evicted {
		// The policy has skipped a merge that failed, and that every later eviction would try again.
		q.evictAll()
	}
	return a.save(state, q)
}

// save deletes some of the evicted entries, writes the summary, and sets the key's timer.
func (a *aggregator) save(state *order.KeyState, q *queue) error {
	for range min(q.front-q.stored, 2*expiryStride) {
		if err := state.DeleteEntry(q.stored); err != nil {
			return err
		}
		q.stored++
	}
	if q.stored == q.end {
		return state.Clear()
	}
	if err := state.Save(q.append(nil)); err != nil || a.span == 0 {
		return err
	}
	switch {
	case q.stored < q.front:
		return state.SetTimer(a.follower.Step.Scope().Time)
	case q.size() <= expiryStride:
		return state.SetTimer(q.newest + a.span)
	}
	_, time, err := state.Entry(q.front + expiryStride - 1)
	if err != nil {
		return err
	}
	return state.SetTimer(time + a.span)
}

// merge decodes both accumulators afresh, so the user's function may change or keep either.
func (a *aggregator) merge(earlier, later []byte) ([]byte, error) {
	if err := errors.Join(a.decode(earlier, a.acc), a.decode(later, a.later)); err != nil {
		return nil, err
	}
	a.fold.Merge(a.acc, a.later)
	return a.encode(a.acc)
}

func (a *aggregator) encode(acc any) ([]byte, error) {
	data, err := a.codec.Encode(nil, acc)
	if err != nil {
		return nil, fmt.Errorf("store %q: encode an accumulator: %w", a.follower.Store.Name, err)
	}
	return data, nil
}

func (a *aggregator) decode(data []byte, acc any) error {
	if err := a.codec.DecodeStored(data, acc); err != nil {
		return fmt.Errorf("store %q: decode an accumulator: %w", a.follower.Store.Name, err)
	}
	return nil
}
