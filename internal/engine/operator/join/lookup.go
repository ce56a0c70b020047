package join

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/table"
	"github.com/millrace/millrace/internal/engine/task"
)

// lookup joins a stream's records with the rows of a table, in one task.
type lookup[K, L, R, O any] struct {
	Joiner[K, L, R, O]
	step      *task.Step
	next      func(record.Record[K, O]) error
	unmatched *task.Int64State
}

func newLookup[K, L, R, O any](s *task.Step, j Joiner[K, L, R, O]) *lookup[K, L, R, O] {
	return &lookup[K, L, R, O]{Joiner: j, step: s, next: task.Forward[record.Record[K, O]](s, 0), unmatched: s.Dropped(noMatch)}
}

// with joins a record with what was found for it.
func (l *lookup[K, L, R, O]) with(r record.Record[K, L], row Side[R]) error {
	if !row.Present && l.Kind == Inner {
		l.unmatched.Add(1)
		return nil
	}
	return l.forward(l.step, envelope(r), present(r.Value), row, l.next)
}

// keyless handles a record that has no key to look up.
func (l *lookup[K, L, R, O]) keyless(r record.Record[K, L]) error {
	if l.Kind == Inner {
		return operator.Drop(l.step, operator.NullKey)
	}
	return l.with(r, Side[R]{})
}

// awaitingRows connects a waiter to the typed ports, and returns the handler of the stream's records.
//
//go:noinline
func (l *lookup[K, L, R, O]) awaitingRows(w *waiter, get operator.Getter[K, R]) func(record.Record[K, L]) error {
	var found Side[R]
	w.find = func(key any, asOf int64) (bool, error) {
		row, present, err := get(*key.(*K), asOf)
		found = Side[R]{Value: row.Value, Present: present}
		return present, err
	}
	w.join = func(r *record.Ref, matched bool) error {
		if !matched {
			found = Side[R]{}
		}
		return l.with(record.Deref[K, L](r), found)
	}
	var key K
	var value L
	ref := &record.Ref{Key: &key, Value: &value}
	return func(r record.Record[K, L]) error {
		key = r.Key
		value = r.Value
		ref.Time = r.Time
		ref.Headers = r.Headers
		return w.receive(ref)
	}
}

//go:noinline
func waitedTableOf[K, R any](rows operator.Table[K, R]) waitedTable {
	return waitedTable{
		port: rows.Port, versioned: rows.Versioned, history: rows.History, versions: rows.Versions,
		receive: func(s *task.Step, changed func(key any, time int64, deleted bool) error) {
			var key K
			task.Receive(s, 0, func(c record.Change[K, R]) error {
				key = c.Key
				return changed(&key, c.Time, c.NullValue)
			})
		},
	}
}

// StreamTable joins each record with its key's row. The table is no input of the
// step, so its timestamps never move the time of what follows.
func StreamTable[K, L, R, O any](
	in operator.Stream[K, L], rows operator.Table[K, R], name string, options []operator.Option, j Joiner[K, L, R, O],
) operator.Stream[K, O] {
	step := j.begin(in.Builder, "stream-table", name, options).CheckName()
	step.Node.Keyed = true
	step.Node.LooksUp = true
	reads(step, rows.Builder, rows.Stores...)
	in.Values = operator.SerdeOption(step, operator.ValueSerde, in.Values)
	in = placeLike(step, in, rows.Keys, name+"-repartition", j.Kind == Left)
	var buffer *graceBuffer[K, L]
	waiting := newWaitSpec(step, operator.Erase(in), waitedTableOf(rows), j.Kind)
	if waiting == nil {
		buffer = newGraceBuffer(step, in, rows)
	}
	port := step.Add(func(s *task.Step) error {
		l, get := newLookup(s, j), rows.Open(s)
		handle := func(r record.Record[K, L]) error {
			row, found, err := get(r.Key, r.Time)
			if err != nil {
				return err
			}
			return l.with(r, Side[R]{Value: row.Value, Present: found})
		}
		if buffer != nil {
			handle = buffer.before(s, handle)
		} else if waiting != nil {
			handle = l.awaitingRows(waiting.open(s), get)
		}
		task.Receive(s, 0, func(r record.Record[K, L]) error {
			s.MarkActive()
			switch {
			case r.NullValue:
				return operator.Drop(s, operator.NullValue)
			case r.NullKey:
				return l.keyless(r)
			default:
				return handle(r)
			}
		})
		return nil
	}, in.Port)
	return operator.Stream[K, O]{Port: port, Keys: in.Keys, Values: inherited[O](in.Values)}
}

// StreamGlobal joins each record with the row of a global table whose key keyOf returns.
func StreamGlobal[K, L, GK, R, O any](
	in operator.Stream[K, L], global table.Global[GK, R], keyOf func(K, L) (GK, bool), j Joiner[K, L, R, O],
) operator.Stream[K, O] {
	step := j.begin(in.Builder, "global", "", nil).Uses(keyOf)
	reads(step, global.Builder, global.Store)
	port := step.Add(func(s *task.Step) error {
		l, get := newLookup(s, j), global.Open(s)
		task.Receive(s, 0, func(r record.Record[K, L]) error {
			s.MarkActive()
			if r.NullValue {
				return operator.Drop(s, operator.NullValue)
			}
			key, ok := keyOf(r.Key, r.Value)
			if !ok {
				return l.keyless(r)
			}
			row, found, err := get(key)
			if err != nil {
				return err
			}
			return l.with(r, Side[R]{Value: row, Present: found})
		})
		return nil
	}, in.Port)
	return operator.Stream[K, O]{Port: port, Keys: in.Keys, Values: inherited[O](in.Values)}
}
