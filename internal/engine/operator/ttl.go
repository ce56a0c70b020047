package operator

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Lifetime is how long a row lives after its last write.
type Lifetime struct {
	Span   time.Duration
	Domain timequeue.Domain
}

// TTL is the option that gives rows a lifetime.
const TTL Setting[Lifetime] = "TTL"

// TTLSpec is a declared TTL of a key-value store.
type TTLSpec struct {
	// Domain is the TTL's clock.
	Domain   timequeue.Domain
	span     int64
	def, age *topology.Store
}

// DeclareTTL gives step the store of its rows' ages, or returns nil if it has no TTL.
func DeclareTTL(step *Step, rows *topology.Store) *TTLSpec {
	lifetime, set := TTL.Get(step)
	if !set {
		return nil
	}
	if lifetime.Span < time.Millisecond {
		step.Fail("TTL is %v: use at least a millisecond", lifetime.Span)
	}
	if err := lifetime.Domain.Check(); err != nil {
		step.Fail("TTL: %w", err)
	}
	if lifetime.Domain == timequeue.EventTime {
		step.Node.Clocked = true
		step.Node.Holds = true
	}
	// The store holds the times of writes, so neither span nor domain is its shape:
	// under another domain all ages are taken afresh.
	age := step.Store(agesStore(rows.Name), ttlKind(), "")
	spec := &TTLSpec{Domain: lifetime.Domain, span: lifetime.Span.Milliseconds(), def: rows, age: age}
	step.Node.Declare(topology.Number{Name: spec.indexedNumber(), Merge: topology.MergeMin})
	return spec
}

// over reports whether a row written at one time has expired at another.
func (a *TTLSpec) over(written, now int64) bool { return now-written >= a.span }

// Expiry removes the expired rows of one store in one task.
type Expiry struct {
	*TTLSpec
	step  *task.Step
	rows  *typedstore.AnyKV
	queue *timequeue.Queue
	// inHand is the event time of the processor's record, or flow.NoTime.
	inHand int64
	// indexed is 1 once every row has an age. Rows from before the TTL have none,
	// and a deployment without the TTL drops the cell.
	indexed *task.Int64State
	cursor  *timequeue.Cursor
	// ticks paces the sweeps of the wall clock.
	ticks *task.Batches
	// key points to that of the row being removed.
	key any
}

// OpenExpiry returns the task's expiry of a store.
func OpenExpiry(s *task.Step, a *TTLSpec, rows *typedstore.AnyKV) (*Expiry, error) {
	var err error
	e := task.Shared(s, a, func() *Expiry {
		e := &Expiry{
			TTLSpec: a,
			step:    s,
			rows:    rows,
			key:     rows.EntryType().Key.New(),
			inHand:  record.NoTime,
			cursor:  timequeue.NewCursor(s),
			ticks:   s.Batches(timequeue.TickBatch),
		}
		e.indexed = s.CommittedInt64(a.indexedNumber(), 0)
		e.queue, err = timequeue.Open(s, a.age)
		if err == nil {
			err = s.Repair(e.addMissingAges)
		}
		if err == nil {
			err = e.index(s)
		}
		rows.Expire(e)
		s.OnTick(func() error { return e.tick(s) })
		return e
	})
	return e, err
}

// At makes reads pass over the rows that have expired by an event time.
func (e *Expiry) At(time int64) { e.inHand = time }

// Written implements [store.Expiry].
func (e *Expiry) Written(key string, present bool, time int64) error {
	switch {
	case !present:
		return e.queue.Remove(key)
	case e.Domain == timequeue.WallClock:
		return e.queue.Set(key, e.step.Wall())
	default:
		return e.queue.Set(key, max(time, 0))
	}
}

// Expired implements [store.Expiry].
func (e *Expiry) Expired(key string, time int64) (bool, error) {
	if e.Domain == timequeue.EventTime {
		return e.over(time, e.inHand), nil
	}
	return e.aged(key, e.step.Wall())
}

func (e *Expiry) aged(key string, now int64) (bool, error) {
	if earliest, some := e.queue.Earliest(); !some || !e.over(earliest, now) || e.indexed.Get() == 0 {
		return false, nil
	}
	written, found, err := e.queue.Get(key)
	return found && e.over(written, now), err
}

func (e *Expiry) tick(s *task.Step) error {
	if err := e.index(s); err != nil || e.Domain == timequeue.EventTime {
		return err
	}
	return e.ticks.Run(func() error { return e.Sweep(s, s.Wall(), e.ticks) })
}

// index gives ages to the next batch of rows.
func (e *Expiry) index(s *task.Step) error {
	if e.indexed.Get() == 1 {
		return nil
	}
	bytes, err := e.rows.Bytes()
	if err != nil {
		return err
	}
	left := timequeue.TickBatch
	for row, err := range bytes.Scan(bytestore.Span{From: e.cursor.Get()}) {
		if err != nil {
			return err
		}
		left--
		if left < 0 {
			e.cursor.Set(row.Key)
			s.Wake()
			return nil
		}
		if err := e.Written(string(row.Key), true, row.Time); err != nil {
			return err
		}
	}
	e.indexed.Set(1)
	return nil
}

// addMissingAges repairs a torn commit, which can remove a row's age and leave the row.
func (e *Expiry) addMissingAges() error {
	if e.indexed.Get() == 0 {
		return nil
	}
	ages := e.step.Bytes(e.age)
	for row, err := range e.step.Bytes(e.def).Scan(bytestore.Span{}) {
		if err != nil {
			return err
		}
		_, aged, err := timequeue.Committed(ages, row.Key)
		if err == nil && !aged {
			err = e.Written(string(row.Key), true, row.Time)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Sweep removes a batch of the rows that have expired by a time, on behalf of s.
func (e *Expiry) Sweep(s *task.Step, now int64, batch *task.Batches) error {
	if e.indexed.Get() == 0 {
		return nil
	}
	return e.queue.Drain(now-e.span, batch, func(key string, _ int64) error { return e.remove(s, key) })
}

// Next returns a lower bound of the times at which rows expire.
func (e *Expiry) Next() int64 {
	if earliest, some := e.queue.Earliest(); some {
		return earliest + e.span
	}
	return math.MaxInt64
}

// remove deletes an expired row. Under the wall clock the tombstone keeps the row's
// timestamp, so that it does not move event time downstream.
func (e *Expiry) remove(s *task.Step, raw string) error {
	if err := e.rows.DecodeStoredKey([]byte(raw), e.key); err != nil {
		return err
	}
	row, err := e.rows.Edit(e.key)
	if err != nil || !row.Present {
		return err
	}
	time, scope := row.Time, s.Scope()
	if e.Domain == timequeue.EventTime {
		time += e.span
	}
	outer, forwarded := scope.Time, false
	scope.Time = time
	err = s.Release(func() error {
		err := e.rows.Remove(row, time, nil)
		forwarded = err == nil
		return err
	}, func() record.Raw { return record.Raw{Key: []byte(raw), Time: time} })
	scope.Time = outer
	if err != nil {
		return err
	}
	s.MarkActive()
	if forwarded {
		return nil
	}
	// The policy skipped the tombstone, which undid the removal too. That happens
	// only in a careful replay, where bytes are all that there is.
	return s.Bytes(e.def).Delete([]byte(raw), time)
}

// removeIfExpired lets a key's next record start afresh, even where the sweep has
// yet to reach its row.
func (e *Expiry) removeIfExpired(s *task.Step, key any, now int64) error {
	if earliest, some := e.queue.Earliest(); !some || !e.over(earliest, now) {
		return nil
	}
	raw, err := e.rows.EncodeKey(key)
	if err != nil {
		return err
	}
	if expired, err := e.aged(string(raw), now); err != nil || !expired {
		return err
	}
	if err := e.queue.Remove(string(raw)); err != nil {
		return err
	}
	return e.remove(s, string(raw))
}
