// Package async maps values through slow calls, one record or a batch to a call, beside the task.
//
// The store of pending records is the truth. A record is written there and its
// offset may be committed; its result is forwarded in the same transaction that
// removes it; and whoever starts the task next calls again for what is left.
package async

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

// MapValues adds step to replace each value with what f returns.
func MapValues[K, V, V2 any](
	step *operator.Step, in operator.Stream[K, V], f func(context.Context, K, V) (V2, error),
) operator.Stream[K, V2] {
	limits := limitsOf(step, batchLimits{records: 1, bytes: maxPendingBytes})
	return add(step, in, limits, func(ctx context.Context, records []record.Record[K, V]) ([]Outcome[V2], error) {
		value, err := f(ctx, records[0].Key, records[0].Value)
		if err != nil && !errors.Is(err, operator.ErrTombstone) {
			return nil, err
		}
		return []Outcome[V2]{{Value: value, Err: err}}, nil
	})
}

// BatchFunc returns an outcome for each record, in order, or one error for all.
type BatchFunc[K, V, V2 any] func(context.Context, []record.Record[K, V]) ([]Outcome[V2], error)

// MapBatches adds step to replace each value with its outcome from f.
func MapBatches[K, V, V2 any](step *operator.Step, in operator.Stream[K, V], f BatchFunc[K, V, V2]) operator.Stream[K, V2] {
	return add(step, in, limitsOf(step, batchLimitsOf(step)), f)
}

func add[K, V, V2 any](step *operator.Step, in operator.Stream[K, V], limits limits, f BatchFunc[K, V, V2]) operator.Stream[K, V2] {
	step.Node.Holds = true
	step.Node.Calls = true
	// The store is the only copy of a pending record, so NoChangelog is not on offer.
	def := step.LoggedStore(step.Node.Name, storeKind(), "")
	keys := operator.RequireSerde(step, "keys", operator.SerdeOption(step, operator.KeySerde, in.Keys.Serde))
	values := operator.RequireSerde(step, "input values", operator.SerdeOption(step, operator.ValueSerde, in.Values))
	copier := &operator.SerdeRef[V2]{}
	if record.TypeOf[V2]().Clone == nil {
		sameType, _ := operator.SerdeOption(step, operator.ValueSerde, in.Values).(serde.Serde[V2])
		copier = operator.RequireSerde(step, "results", sameType)
	}
	port := step.Add(func(s *task.Step) error {
		m := &mapper[K, V, V2]{
			step: s, f: f, next: task.Forward[record.Record[K, V2]](s, 0), name: def.Name,
			keys: task.StoreCodec(s, def, keys.Serde, true), values: task.StoreCodec(s, def, values.Serde, false),
			rows:  task.OpenKV(s, def, serde.Int64(), verbatim{}),
			count: s.LocalInt64(0), size: s.LocalInt64(0), oldest: s.LocalInt64(math.MaxInt64),
			batches: s.Batches(math.MaxInt),
			results: task.StoreCodec(s, def, copier.Serde, false),
		}
		m.results.Context.Topic += "-results" // A registry must not take them for the store's values.
		m.calls = &calls[V2]{limits: limits, step: s, work: m.work, queues: map[string]*keyQueue[V2]{}}
		m.rows.Any().SkipTransientRows()
		task.Receive(s, 0, m.receive)
		s.OnTick(m.tick)
		s.HoldWatermarkAndIdle(func() (int64, bool) { return m.oldest.Get(), m.oldest.Get() != math.MaxInt64 })
		s.Calls(func() int { return m.calls.active() + len(m.arrived) })
		s.PauseWhile(m.full)
		s.OnClose(m.calls.close)
		s.ReportPending(m.count)
		return m.resume()
	}, in.Port)
	results, _ := in.Values.(serde.Serde[V2])
	return operator.Stream[K, V2]{Port: port, Keys: in.Keys, Values: results}
}

// verbatim keeps bytes in a string, which a store need not copy.
type verbatim struct{}

func (verbatim) Encode(_ serde.Context, dst []byte, data string) ([]byte, error) {
	return append(dst, data...), nil
}

func (verbatim) Decode(_ serde.Context, data []byte) (string, error) { return string(data), nil }

type mapper[K, V, V2 any] struct {
	step   *task.Step
	name   string
	f      BatchFunc[K, V, V2]
	next   func(record.Record[K, V2]) error
	keys   typedstore.Codec[K]
	values typedstore.Codec[V]
	// results only copies: no result is stored.
	results typedstore.Codec[V2]
	batches *task.Batches

	// rows holds the pending records by number. count, size and oldest describe it.
	rows                *typedstore.KV[int64, string]
	count, size, oldest *task.Int64State

	// The rest is not undone with a failure, so a call counts only while its row is
	// there. No number is used twice, not even that of an undone row.
	nextNumber int64
	arrived    []*pending[V2]
	calls      *calls[V2]
	pending    pendingSet
	buf        []byte
}

func (m *mapper[K, V, V2]) full() bool {
	return m.count.Get() >= int64(m.calls.maxPending) || m.size.Get() >= maxPendingBytes
}

// resume takes up the records that the task's last owner left.
func (m *mapper[K, V, V2]) resume() error {
	for row, err := range m.rows.Scan(bytestore.Span{}) {
		if err != nil {
			return err
		}
		in, err := decodeInput(row.Value)
		if err != nil {
			return fmt.Errorf("store %q: %w", m.name, err)
		}
		m.nextNumber = row.Key
		m.admit(in, len(row.Value), true)
	}
	return nil
}

func (m *mapper[K, V, V2]) admit(in input, size int, inherited bool) {
	p := &pending[V2]{
		input: in, place: place{time: in.Time, inherited: inherited},
		number: m.nextNumber, arrivedAt: m.step.Wall(), batchLimit: math.MaxInt,
	}
	m.nextNumber++
	m.arrived = append(m.arrived, p)
	m.pending.add(&p.place)
	m.count.Add(1)
	m.size.Add(int64(size))
	m.oldest.Set(min(m.oldest.Get(), in.Time))
	m.step.Wake()
}

func (m *mapper[K, V, V2]) receive(r record.Record[K, V]) (err error) {
	m.step.MarkActive()
	in := input{Raw: record.Raw{Time: r.Time, Headers: record.CloneHeaders(r.Headers)}}
	in.from, in.Offset, _ = m.step.Origin()
	if in.from.Topic == "" {
		in.from.Partition = m.step.TaskPartition()
	}
	if !r.NullKey {
		in.Key, err = m.keys.Encode(nil, r.Key)
		if err != nil {
			return fmt.Errorf("encode the key: %w", err)
		}
	}
	if !r.NullValue {
		in.Value, err = m.values.Encode(nil, r.Value)
		if err != nil {
			return fmt.Errorf("encode the value: %w", err)
		}
	}
	row, err := m.rows.Edit(m.nextNumber)
	if err != nil {
		return err
	}
	m.buf = in.encode(m.buf[:0])
	if err := m.rows.Save(row, string(m.buf), r.Time, nil); err != nil {
		return err
	}
	m.admit(in, len(m.buf), false)
	return nil
}

// work runs on a call's goroutine. Each call decodes records of its own.
func (m *mapper[K, V, V2]) work(ctx context.Context, inputs []*input) ([]Outcome[V2], error) {
	records := make([]record.Record[K, V], len(inputs))
	for i, in := range inputs {
		key, err := m.decodeKey(in)
		if err != nil {
			return nil, err
		}
		value, err := m.values.Decode(in.Value)
		if err != nil {
			return nil, fmt.Errorf("store %q: decode a pending value: %w", m.name, err)
		}
		records[i] = record.Record[K, V]{Key: key, Value: value, Time: in.Time, Headers: in.Headers, NullKey: in.Key == nil}
	}
	outcomes, err := m.f(ctx, records)
	if err == nil && len(outcomes) != len(inputs) {
		err = fmt.Errorf("the function returned %d results for %d records: return one for each, in order", len(outcomes), len(inputs))
	}
	return outcomes, err
}

func (m *mapper[K, V, V2]) decodeKey(in *input) (key K, err error) {
	if in.Key != nil {
		key, err = m.keys.Decode(in.Key)
		if err != nil {
			err = fmt.Errorf("store %q: decode a pending key: %w", m.name, err)
		}
	}
	return key, err
}

// stored keeps the records whose rows are there.
func (m *mapper[K, V, V2]) stored(records []*pending[V2]) (kept []*pending[V2], err error) {
	kept = slices.DeleteFunc(records, func(p *pending[V2]) bool {
		_, found, getErr := m.rows.Get(p.number)
		if found || getErr != nil {
			m.pending.add(&p.place)
			err = errors.Join(err, getErr)
			return false
		}
		m.pending.remove(&p.place)
		return true
	})
	return kept, err
}

func (m *mapper[K, V, V2]) tick() (err error) {
	m.arrived, err = m.stored(m.arrived)
	if err != nil {
		return err
	}
	for _, p := range m.arrived {
		m.calls.add(p)
	}
	m.arrived = nil
	m.calls.collect()
	// A finished record stays until the next tick, in case this one is undone.
	m.calls.finished, err = m.stored(m.calls.finished)
	if err != nil {
		return err
	}
	stalled := m.full() && len(m.calls.finished) == 0
	if err := m.batches.Run(m.releaseFinished); err != nil {
		return err
	}
	// Results have no known size, so no more are made while some wait to leave.
	if !m.batches.Cut() {
		m.calls.dispatch(stalled)
	}
	// Until now the records just released have held back time, or they would make each other late.
	m.oldest.Set(m.pending.oldest())
	// An inherited record's result may be what made the last incarnation fail, however slow the call.
	if m.pending.inherited > 0 {
		m.step.ExtendWriteThrough()
	}
	return nil
}

func (m *mapper[K, V, V2]) releaseFinished() error {
	for _, p := range m.calls.finished {
		if !m.batches.Take() {
			break
		}
		if err := m.release(p); err != nil {
			return err
		}
	}
	return nil
}

func (m *mapper[K, V, V2]) release(p *pending[V2]) error {
	row, err := m.rows.Edit(p.number)
	if err != nil {
		return err
	}
	m.count.Add(-1)
	m.size.Add(-int64(len(row.Value)))
	m.pending.remove(&p.place)
	if err := m.rows.Remove(row, p.Time, nil); err != nil {
		return err
	}
	m.step.MarkActive()
	if p.failed() {
		return m.step.Reject(p.outcome.Err, p.from, &p.Raw)
	}
	m.step.Scope().Time = p.Time
	return m.step.Release(func() error { return m.forward(p) }, func() record.Raw { return p.Raw })
}

func (m *mapper[K, V, V2]) forward(p *pending[V2]) error {
	key, err := m.decodeKey(&p.input)
	if err != nil {
		return err
	}
	// Steps downstream may change what they get, and then fail, and get it again.
	r := record.Record[K, V2]{
		Key:       key,
		Time:      p.Time,
		Headers:   record.CloneHeaders(p.Headers),
		NullKey:   p.Key == nil,
		NullValue: p.Value == nil || p.outcome.Err != nil,
	}
	if !r.NullValue {
		r.Value, err = m.results.Copy(p.outcome.Value)
		if err != nil {
			return fmt.Errorf("copy the result: %w", err)
		}
	}
	return m.step.OnBehalfOf(p.from.Topic, func() error { return m.next(r) })
}
