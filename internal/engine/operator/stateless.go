package operator

import (
	"context"
	"errors"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
)

// Stage is the work of a stateless step on one record.
type Stage[K, V, K2, V2 any] func(s *task.Step, r record.Record[K, V], next func(record.Record[K2, V2]) error) error

//go:noinline
func addStage[K, V, K2, V2 any](step *Step, in Port, stage Stage[K, V, K2, V2]) Port {
	return step.Add(func(s *task.Step) error {
		next := task.Forward[record.Record[K2, V2]](s, 0)
		task.Receive(s, 0, func(r record.Record[K, V]) error {
			s.MarkActive()
			return stage(s, r, next)
		})
		return nil
	}, in)
}

// KeepKeys adds a stateless step that leaves keys alone.
func KeepKeys[K, V, V2 any](step *Step, in Stream[K, V], stage Stage[K, V, K, V2]) Stream[K, V2] {
	return Stream[K, V2]{Port: addStage(step, in.Port, stage), Keys: in.Keys, Values: sameType[V2](in.Values)}
}

// ChangeKeys adds a stateless step that may change keys.
func ChangeKeys[K, V, K2, V2 any](step *Step, in Stream[K, V], stage Stage[K, V, K2, V2]) Stream[K2, V2] {
	keys := Keying[K2]{Serde: sameType[K2](in.Keys.Serde), RepartitionRequired: true}
	return Stream[K2, V2]{Port: addStage(step, in.Port, stage), Keys: keys, Values: sameType[V2](in.Values)}
}

// Filter keeps the records that keep accepts.
func Filter[K, V any](step *Step, in Stream[K, V], keep func(context.Context, record.Record[K, V]) (bool, error)) Stream[K, V] {
	return KeepKeys(step, in, func(s *task.Step, r record.Record[K, V], next func(record.Record[K, V]) error) error {
		if kept, err := keep(s.Context(), r); err != nil || !kept {
			return err
		}
		return next(r)
	})
}

// MapValues replaces each value, and passes tombstones on.
func MapValues[K, V, V2 any](step *Step, in Stream[K, V], f func(context.Context, K, V) (V2, error)) Stream[K, V2] {
	return KeepKeys(step, in, func(s *task.Step, r record.Record[K, V], next func(record.Record[K, V2]) error) error {
		if r.NullValue {
			return next(record.Tombstone[V2](r))
		}
		value, err := f(s.Context(), r.Key, r.Value)
		out, err := Result(r, value, err)
		if err != nil {
			return err
		}
		return next(out)
	})
}

// Result returns r with what a user's function returned: a value, or a
// tombstone for [ErrTombstone].
func Result[K, V, V2 any](r record.Record[K, V], value V2, err error) (record.Record[K, V2], error) {
	if err != nil && errors.Is(err, ErrTombstone) {
		return record.Tombstone[V2](r), nil
	}
	return record.WithValue(r, value), err
}

// FlatMapValues replaces each value with any number, and passes tombstones on.
func FlatMapValues[K, V, V2 any](step *Step, in Stream[K, V], f func(context.Context, K, V) ([]V2, error)) Stream[K, V2] {
	return KeepKeys(step, in, func(s *task.Step, r record.Record[K, V], next func(record.Record[K, V2]) error) error {
		if r.NullValue {
			return next(record.Tombstone[V2](r))
		}
		values, err := f(s.Context(), r.Key, r.Value)
		if errors.Is(err, ErrTombstone) {
			return next(record.Tombstone[V2](r))
		}
		for i := 0; i < len(values) && err == nil; i++ {
			err = next(record.WithValue(r, values[i]))
		}
		return err
	})
}

// Map replaces each key and value. A tombstone has no value to make a key from.
func Map[K, V, K2, V2 any](step *Step, in Stream[K, V], f func(context.Context, K, V) (K2, V2, error)) Stream[K2, V2] {
	return ChangeKeys(step, in, func(s *task.Step, r record.Record[K, V], next func(record.Record[K2, V2]) error) error {
		if r.NullValue {
			return Drop(s, NullValue)
		}
		key, value, err := f(s.Context(), r.Key, r.Value)
		out, err := Result(record.Record[K2, V]{Key: key, Time: r.Time, Headers: r.Headers}, value, err)
		if err != nil {
			return err
		}
		return next(out)
	})
}

// FlatMap replaces each record with any number of pairs, which split takes apart.
func FlatMap[K, V, P, K2, V2 any](
	step *Step, in Stream[K, V], f func(context.Context, K, V) ([]P, error), split func(P) (K2, V2),
) Stream[K2, V2] {
	return ChangeKeys(step, in, func(s *task.Step, r record.Record[K, V], next func(record.Record[K2, V2]) error) error {
		if r.NullValue {
			return Drop(s, NullValue)
		}
		pairs, err := f(s.Context(), r.Key, r.Value)
		for i := 0; i < len(pairs) && err == nil; i++ {
			key, value := split(pairs[i])
			err = next(record.Record[K2, V2]{Key: key, Value: value, Time: r.Time, Headers: r.Headers})
		}
		return err
	})
}

// ForEach adds step, an output, to call f with each record while the task is not muted.
func ForEach[K, V any](step *Step, in Stream[K, V], dropTombstones bool, f func(context.Context, record.Record[K, V]) error) {
	output := step.Node.OutputName()
	addStage(step, in.Port, func(s *task.Step, r record.Record[K, V], _ func(record.Record[K, V]) error) error {
		switch {
		case r.NullValue && dropTombstones:
			return Drop(s, NullValue)
		case s.Muted():
			s.CountMuted(output)
			return nil
		default:
			return f(s.Context(), r)
		}
	})
}

// Branch sends each record to the port of the first test that it passes, or else
// to the last port, as it does tombstones.
func Branch[K, V any](in Stream[K, V], tests []func(K, V) bool) []Stream[K, V] {
	step := in.Builder.Step("branch", "", nil)
	branches := make([]Stream[K, V], len(tests)+1)
	for i := range branches {
		branches[i] = Stream[K, V]{Port: step.Port(i), Keys: in.Keys, Values: in.Values}
	}
	for _, test := range tests {
		step.Uses(test)
	}
	step.Add(func(s *task.Step) error {
		next := make([]func(record.Record[K, V]) error, len(branches))
		for i := range next {
			next[i] = task.Forward[record.Record[K, V]](s, i)
			if !s.Attached(i) {
				next[i] = func(record.Record[K, V]) error { return Drop(s, "unused branch") }
			}
		}
		task.Receive(s, 0, func(r record.Record[K, V]) error {
			s.MarkActive()
			for i := 0; i < len(tests) && !r.NullValue; i++ {
				if tests[i](r.Key, r.Value) {
					return next[i](r)
				}
			}
			return next[len(tests)](r)
		})
		return nil
	}, in.Port)
	return branches
}

// Merge joins streams into one, which has the first serdes known.
func Merge[K, V any](streams []Stream[K, V]) Stream[K, V] {
	out := streams[0]
	var ports []Port
	for _, in := range streams {
		ports = append(ports, in.Port)
		out.Keys.RepartitionRequired = !EraseKeying(out.Keys).CopartitionedWith(EraseKeying(in.Keys))
		if out.Keys.Serde == nil {
			out.Keys.Serde = in.Keys.Serde
		}
		if out.Values == nil {
			out.Values = in.Values
		}
	}
	out.Port = out.Builder.Step("merge", "", nil).Add(func(s *task.Step) error {
		next := task.Forward[record.Record[K, V]](s, 0)
		for i := range ports {
			task.Receive(s, i, next)
		}
		return nil
	}, ports...)
	return out
}

// ToStream turns a table's changes into records.
func ToStream[K, V any](in Table[K, V]) Stream[K, V] {
	port := in.Builder.Step("to-stream", "", nil).Add(func(s *task.Step) error {
		next := task.Forward[record.Record[K, V]](s, 0)
		task.Receive(s, 0, func(c record.Change[K, V]) error { return next(c.Record) })
		return nil
	}, in.Port)
	return Stream[K, V]{Port: port, Keys: in.Keys, Values: in.Values}
}
