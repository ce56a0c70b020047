package window

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/state"
)

const (
	// earlyRows bounds the early results of one batch.
	earlyRows = 10_000
	// maxChangedBytes bounds a task's list of changed rows. Beyond it, all open rows count as changed.
	maxChangedBytes = 1 << 20
	// keyOverhead is what the list costs for each row, beside its key.
	keyOverhead = 40
)

// earlyPlan is what a plan has if it gives early results.
type earlyPlan struct {
	interval int64
	port     int
	records  *operator.RecordType
}

// Early adds step to merge a table's final results with the values of its open windows, as of each interval.
//
//go:noinline
func Early[K, V, R any](
	step *operator.Step, in Table[K, V], interval time.Duration, mark func(value V, final bool) R,
) operator.Stream[state.Windowed[K], R] {
	type windowed = state.Windowed[K]
	start := func(s *task.Step) error {
		next := task.Forward[record.Record[windowed, R]](s, 0)
		task.Receive(s, 0, func(c record.Change[windowed, V]) error { return next(record.WithValue(c.Record, mark(c.Value, true))) })
		task.Receive(s, 1, func(r record.Record[windowed, V]) error { return next(record.WithValue(r, mark(r.Value, false))) })
		return nil
	}
	port := in.plan.addEarly(step, in.Port, interval, operator.RecordTypeOf[windowed, V](), start)
	return operator.Stream[windowed, R]{Port: port, Keys: in.Keys}
}

func (p *plan) addEarly(
	step *operator.Step, finals operator.Port, interval time.Duration, records *operator.RecordType, start task.Operator,
) operator.Port {
	switch {
	case !p.final:
		step.Fail("the table has no final results to tell from early ones: give its aggregate FinalResults")
	case p.kind == Session:
		step.Fail("a session's key changes as it grows, so its early results would have no final one: " +
			"use its updates, without FinalResults")
	case p.early != nil:
		step.Fail("the table already has early results: call EarlyResults once, and use its stream as often as you need")
	}
	// The ports before this one are the table's, and those of each input's late records.
	early := &earlyPlan{
		interval: Millis(step, "the interval", interval, time.Millisecond), port: len(p.builtBy.Node.Inputs) + 1, records: records,
	}
	port := step.Add(start, finals, p.builtBy.Port(early.port))
	if step.Builder.Late() == nil { // A plan that has been built must not change.
		p.early = early
	}
	return port
}

// earlyResults forwards, in a round at each interval of the wall clock, the open rows that have changed.
// It stores nothing: an early result may be repeated, so a task that starts takes all its rows as changed.
type earlyResults struct {
	*windows
	batches   *task.Batches
	send      func(*record.Ref) error
	result    record.Ref
	changed   changedRows
	round     round
	nextRound int64
	// replaying is set until the first round of a write-through replay has been sent.
	replaying bool
}

// changedRows is a set of rows' keys.
type changedRows struct {
	keys  map[string]struct{}
	bytes int
	// all takes the place of keys.
	all bool
}

func (c *changedRows) add(key string) {
	if _, known := c.keys[key]; known || c.all {
		return
	}
	c.bytes += len(key) + keyOverhead
	if c.bytes > maxChangedBytes {
		*c = changedRows{all: true}
		return
	}
	if c.keys == nil {
		c.keys = map[string]struct{}{}
	}
	c.keys[key] = struct{}{}
}

// round is what a round has yet to send: the rows with some keys or, if all is set, every row from its one key on.
type round struct {
	keys []string
	all  bool
}

func (w *windows) startEarlyResults() {
	s := w.step
	e := &earlyResults{
		windows: w, batches: s.Batches(earlyRows), send: w.early.records.Forward(s, w.early.port),
		result:  record.Ref{Key: w.entries.Key.New(), Value: w.entries.Value.New()},
		changed: changedRows{all: w.finals.pending.Get() > 0}, nextRound: s.Wall() + w.early.interval,
	}
	// An early result may be what failed. Only a replay can skip it, and that can end before an interval does.
	if s.Scope().WriteThrough {
		e.replaying = true
		e.nextRound = s.Wall()
	}
	w.rows.Listen(typedstore.Listener{Emit: func(rowKey string, _ *record.Ref) error {
		e.changed.add(rowKey)
		return nil
	}})
	s.OnTick(e.tick)
}

func (e *earlyResults) tick() error {
	if len(e.round.keys) == 0 && e.step.Wall() >= e.nextRound {
		e.beginRound()
	}
	if len(e.round.keys) == 0 {
		return nil
	}
	// The round moves on only after a batch that passed, as a failed one is undone.
	var rest []string
	err := e.batches.Run(func() (err error) {
		rest, err = e.sendBatch()
		return err
	})
	if err != nil {
		return err
	}
	e.round.keys = rest
	e.replaying = e.replaying && len(rest) > 0
	if e.replaying {
		e.step.ExtendWriteThrough()
	}
	return nil
}

func (e *earlyResults) beginRound() {
	e.round = round{keys: slices.Sorted(maps.Keys(e.changed.keys)), all: e.changed.all}
	if e.round.all {
		e.round.keys = []string{""}
	}
	if len(e.round.keys) > 0 {
		e.nextRound = e.step.Wall() + e.early.interval
	}
	e.changed = changedRows{}
}

// sendBatch returns the keys that the round is left with.
func (e *earlyResults) sendBatch() (rest []string, err error) {
	scope := e.step.Scope()
	defer func(time int64) { scope.Time = time }(scope.Time)
	firstOpen := string(e.store.Layout().FirstKey(e.openFrom()))
	if e.round.all {
		return e.sendFrom(max(e.round.keys[0], firstOpen))
	}
	rest = e.round.keys
	for ; len(rest) > 0 && e.batches.Take(); rest = rest[1:] {
		if rest[0] < firstOpen {
			continue
		}
		if err := e.sendKey(rest[0]); err != nil {
			return nil, err
		}
	}
	return rest, nil
}

func (e *earlyResults) sendKey(rowKey string) error {
	rows, err := e.store.Bytes()
	if err != nil {
		return err
	}
	key := []byte(rowKey)
	row, found, err := rows.Get(key)
	if !found || err != nil {
		return err
	}
	row.Key = key
	return e.sendRow(row)
}

func (e *earlyResults) sendFrom(rowKey string) (rest []string, err error) {
	for row, err := range e.store.ScanFrom([]byte(rowKey)) {
		if err != nil {
			return nil, err
		}
		if !e.batches.Take() {
			return []string{string(row.Key)}, nil
		}
		if err := e.sendRow(row); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (e *earlyResults) sendRow(row bytestore.Row) error {
	layout := e.store.Layout()
	e.step.MarkActive()
	e.step.Scope().Time = row.Time
	return e.step.Release(func() error {
		if err := e.store.Decode(row, e.result.Key, e.result.Value); err != nil {
			return err
		}
		start, end := layout.Bounds(row.Key)
		e.keyType.wrap(e.windowedKey, e.result.Key, typedstore.Window{Start: start, End: end})
		return e.send(&record.Ref{Key: e.windowedKey, Value: e.result.Value, Time: row.Time})
	}, func() record.Raw {
		return record.Raw{Key: layout.OutputKey(row.Key), Value: row.Value, Time: row.Time}
	})
}
