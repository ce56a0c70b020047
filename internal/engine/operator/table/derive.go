// Package table builds the steps that make one table from another.
package table

import (
	"context"
	"errors"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

// Superseded is the reason to ignore a version that is not its key's latest.
const Superseded = "superseded version"

// KeepInStep makes a table forward each update as it happens, so that its getter
// never shows a row that its changes have not.
func KeepInStep[K, V any](t operator.Table[K, V]) {
	for _, def := range t.Stores {
		def.Uncoalesced = true
	}
}

// Materialize copies a table into a store of its own, which is as current as the table.
func Materialize[K, V any](step *operator.Step, in operator.Table[K, V]) operator.Table[K, V] {
	KeepInStep(in)
	return operator.ToTable(step, operator.ToStream(in))
}

// Filter keeps the rows that keep accepts. It says nothing of a row that was not
// there before either, except in a versioned table, where that is a version too.
func Filter[K, V any](step *operator.Step, in operator.Table[K, V], keep func(context.Context, K, V) (bool, error)) operator.Table[K, V] {
	v := &view[K, V, V]{dropsIdle: !in.Versioned, derive: func(ctx context.Context, key K, value V) (V, bool, error) {
		kept, err := keep(ctx, key, value)
		return value, kept, err
	}}
	out := v.add(step, in)
	if v.dropsIdle {
		out.NeedOld()
	}
	return out
}

// MapValues replaces each row's value.
func MapValues[K, V, V2 any](
	step *operator.Step, in operator.Table[K, V], f func(context.Context, K, V) (V2, error),
) operator.Table[K, V2] {
	v := &view[K, V, V2]{derive: func(ctx context.Context, key K, value V) (V2, bool, error) {
		mapped, err := f(ctx, key, value)
		if err != nil && errors.Is(err, operator.ErrTombstone) {
			return mapped, false, nil
		}
		return mapped, true, err
	}}
	return v.add(step, in)
}

// view is a table with no store: each row is derived from another table's when needed.
type view[K, V, V2 any] struct {
	derive             func(context.Context, K, V) (value V2, present bool, err error)
	needOld, dropsIdle bool
}

func (v *view[K, V, V2]) row(s *task.Step, key K, value V, present bool) (derived V2, _ bool, err error) {
	if present {
		derived, present, err = v.derive(s.Context(), key, value)
	}
	if !present || err != nil {
		return *new(V2), false, err
	}
	return derived, true, nil
}

func (v *view[K, V, V2]) run(s *task.Step) error {
	next := task.Forward[record.Change[K, V2]](s, 0)
	task.Receive(s, 0, func(c record.Change[K, V]) error {
		s.MarkActive()
		value, present, err := v.row(s, c.Key, c.Value, !c.NullValue)
		if err != nil {
			return err
		}
		out := record.Change[K, V2]{Record: record.WithValue(c.Record, value), Superseded: c.Superseded}
		out.NullValue = !present
		out.Old, out.HasOld, err = v.row(s, c.Key, c.Old, c.HasOld && v.needOld)
		if err != nil {
			return err
		}
		if v.dropsIdle && out.NullValue && !out.HasOld && !s.Correcting() {
			return nil
		}
		return next(out)
	})
	return nil
}

func (v *view[K, V, V2]) add(step *operator.Step, in operator.Table[K, V]) operator.Table[K, V2] {
	values, _ := in.Values.(serde.Serde[V2])
	return operator.Table[K, V2]{
		Port: step.Add(v.run, in.Port), Keys: in.Keys, Values: values, Stores: in.Stores,
		Versioned: in.Versioned, History: in.History, Versions: in.Versions,
		NeedOld: func() {
			v.needOld = true
			in.NeedOld()
		},
		Open: func(s *task.Step) operator.Getter[K, V2] {
			get := in.Open(s)
			return func(key K, asOf int64) (typedstore.Stamped[V2], bool, error) {
				row, found, err := get(key, asOf)
				if err != nil {
					return typedstore.Stamped[V2]{}, false, err
				}
				value, found, err := v.row(s, key, row.Value, found)
				return typedstore.Stamped[V2]{Value: value, Time: row.Time}, found, err
			}
		},
	}
}
