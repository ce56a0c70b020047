// Package async maps values through slow calls, beside the task.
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
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// The settings of an asynchronous step.
const (
	Concurrency operator.Setting[int]           = "Concurrency"
	MaxPending  operator.Setting[int]           = "MaxPending"
	CallTimeout operator.Setting[time.Duration] = "CallTimeout"
	// CallRetries has only Retries and Backoff set.
	CallRetries operator.Setting[topology.Policy] = "CallRetries"
)

const (
	defaultConcurrency = 16
	maxConcurrency     = 10_000
	defaultPending     = 1000
	mostPending        = 100_000
	maxPendingBytes    = 16 << 20
	defaultTimeout     = 30 * time.Second
)

func bounded(step *operator.Step, setting operator.Setting[int], fallback, most int) int {
	value, set := setting.Get(step)
	if !set {
		return fallback
	}
	if value < 1 || value > most {
		step.Fail("%s is %d: use 1 to %d", setting, value, most)
	}
	return value
}

func limitsOf(step *operator.Step) limits {
	l := limits{concurrency: bounded(step, Concurrency, defaultConcurrency, maxConcurrency), timeout: defaultTimeout}
	if timeout, set := CallTimeout.Get(step); set {
		l.timeout = timeout
		if timeout < time.Millisecond {
			step.Fail("CallTimeout is %v: use at least a millisecond", timeout)
		}
	}
	policy, set := CallRetries.Get(step)
	if !set {
		policy = step.Builder.Policies.Process
	} else if policy.Retries < 0 || policy.Backoff < 0 {
		step.Fail("CallRetries(%d, %v): neither can be negative", policy.Retries, policy.Backoff)
	}
	l.retries = policy.Retries
	l.backoff = policy.Backoff
	return l
}

// MapValues adds step to replace each value with what f returns.
func MapValues[K, V, V2 any](
	step *operator.Step, in operator.Stream[K, V], f func(context.Context, K, V) (V2, error),
) operator.Stream[K, V2] {
	step.Node.Holds = true
	step.Node.Calls = true
	limits := limitsOf(step)
	maxPending := bounded(step, MaxPending, max(defaultPending, 2*limits.concurrency), mostPending)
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
			pending: map[int64]*call[result[V2]]{}, batches: s.Batches(math.MaxInt),
			results: task.StoreCodec(s, def, copier.Serde, false),
		}
		m.results.Context.Topic += "-results" // A registry must not take them for the store's values.
		m.calls = &calls[result[V2]]{limits: limits, step: s, work: m.work, last: map[string]*call[result[V2]]{}}
		m.rows.Any().SkipTransientRows()
		task.Receive(s, 0, m.receive)
		s.OnTick(m.tick)
		s.HoldWatermarkAndIdle(func() (int64, bool) { return m.oldest.Get(), m.oldest.Get() != math.MaxInt64 })
		s.Calls(func() int { return m.calls.active() + len(m.arrived) })
		s.PauseWhile(func() bool { return m.count.Get() >= int64(maxPending) || m.size.Get() >= maxPendingBytes })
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

type result[V any] struct {
	value V
	// present is false for a tombstone.
	present bool
}

type mapper[K, V, V2 any] struct {
	step   *task.Step
	name   string
	f      func(context.Context, K, V) (V2, error)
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
	arrived    []*call[result[V2]]
	calls      *calls[result[V2]]
	pending    map[int64]*call[result[V2]]
	// inherited is the first number that an earlier incarnation did not leave behind.
	inherited int64
	buf       []byte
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
		m.inherited = row.Key + 1
		m.admit(in, len(row.Value))
	}
	return nil
}

func (m *mapper[K, V, V2]) admit(in input, size int) {
	c := &call[result[V2]]{input: in, number: m.nextNumber}
	m.nextNumber++
	m.arrived = append(m.arrived, c)
	m.pending[c.number] = c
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
	m.admit(in, len(m.buf))
	return nil
}

// work runs on a call's goroutine. Each attempt decodes a value of its own.
func (m *mapper[K, V, V2]) work(ctx context.Context, in *input) (out result[V2], err error) {
	key, err := m.decodeKey(in)
	if err != nil {
		return out, err
	}
	value, err := m.values.Decode(in.Value)
	if err != nil {
		return out, fmt.Errorf("store %q: decode a pending value: %w", m.name, err)
	}
	out.value, err = m.f(ctx, key, value)
	if errors.Is(err, operator.ErrTombstone) {
		return result[V2]{}, nil
	}
	out.present = true
	return out, err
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

// stored keeps the calls whose rows are there.
func (m *mapper[K, V, V2]) stored(calls []*call[result[V2]]) (kept []*call[result[V2]], err error) {
	kept = slices.DeleteFunc(calls, func(c *call[result[V2]]) bool {
		_, found, getErr := m.rows.Get(c.number)
		if found || getErr != nil {
			m.pending[c.number] = c
			err = errors.Join(err, getErr)
			return false
		}
		delete(m.pending, c.number)
		return true
	})
	return kept, err
}

func (m *mapper[K, V, V2]) tick() (err error) {
	known := len(m.pending)
	m.arrived, err = m.stored(m.arrived)
	if err != nil {
		return err
	}
	for _, c := range m.arrived {
		m.calls.add(c)
	}
	m.arrived = nil
	m.calls.advance()
	// A finished call stays until the next tick, in case this one is undone.
	m.calls.finished, err = m.stored(m.calls.finished)
	if err != nil {
		return err
	}
	if err := m.batches.Run(m.releaseFinished); err != nil {
		return err
	}
	if len(m.calls.finished) > 0 || len(m.pending) != known || m.step.Scope().WriteThrough {
		m.review()
	}
	return nil
}

func (m *mapper[K, V, V2]) releaseFinished() error {
	for _, c := range m.calls.finished {
		if !m.batches.Take() {
			break
		}
		if err := m.release(c); err != nil {
			return err
		}
	}
	return nil
}

func (m *mapper[K, V, V2]) release(c *call[result[V2]]) error {
	row, err := m.rows.Edit(c.number)
	if err != nil {
		return err
	}
	m.count.Add(-1)
	m.size.Add(-int64(len(row.Value)))
	delete(m.pending, c.number)
	if err := m.rows.Remove(row, c.Time, nil); err != nil {
		return err
	}
	m.step.MarkActive()
	if c.err != nil {
		return m.step.Reject(c.err, c.from, &c.Raw)
	}
	m.step.Scope().Time = c.Time
	return m.step.Release(func() error {
		key, err := m.decodeKey(&c.input)
		if err != nil {
			return err
		}
		// Steps downstream may change what they get, and then fail, and get it again.
		r := record.Record[K, V2]{
			Key:       key,
			Time:      c.Time,
			Headers:   record.CloneHeaders(c.Headers),
			NullKey:   c.Key == nil,
			NullValue: !c.result.present,
		}
		if c.result.present {
			r.Value, err = m.results.Copy(c.result.value)
			if err != nil {
				return fmt.Errorf("copy the result: %w", err)
			}
		}
		return m.next(r)
	}, func() record.Raw { return c.Raw })
}

// review finds the oldest pending record. Until then the records just released still
// hold back time, or they would make each other late.
func (m *mapper[K, V, V2]) review() {
	oldest := int64(math.MaxInt64)
	for number, c := range m.pending {
		oldest = min(oldest, c.Time)
		// Its result may be what made the last incarnation fail, however slow the call.
		if number < m.inherited {
			m.step.ExtendWriteThrough()
		}
	}
	m.oldest.Set(oldest)
}
