package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Grouped is a table's rows under new keys, by which they are not yet placed.
type Grouped[K, V any] struct {
	// changes carries a [move] for each change of a row.
	changes operator.Port
	keys    serde.Serde[K]
	values  serde.Serde[V]
}

type pair[K, V any] struct {
	key     K
	value   V
	present bool
}

// move is one row's change. Only the time and headers of its record count.
type move[K, V any] = record.Record[struct{}, struct{ from, to pair[K, V] }]

// GroupBy adds step to give each row a group and a value in it.
func GroupBy[K, V, K2, V2 any](
	step *operator.Step, in operator.Table[K, V], f func(context.Context, K, V) (K2, V2, error),
) Grouped[K2, V2] {
	in.NeedOld()
	port := step.Add(func(s *task.Step) error {
		next := task.Forward[move[K2, V2]](s, 0)
		group := func(key K, value V, present bool) (p pair[K2, V2], err error) {
			if !present {
				return p, nil
			}
			p.key, p.value, err = f(s.Context(), key, value)
			if err != nil && errors.Is(err, operator.ErrTombstone) {
				return p, nil
			}
			p.present = true
			return p, err
		}
		task.Receive(s, 0, func(c record.Change[K, V]) (err error) {
			s.MarkActive()
			if c.Superseded {
				return operator.Drop(s, Superseded)
			}
			m := move[K2, V2]{Time: c.Time, Headers: c.Headers}
			m.Value.to, err = group(c.Key, c.Value, !c.NullValue)
			if err != nil {
				return err
			}
			m.Value.from, err = group(c.Key, c.Old, c.HasOld)
			if err != nil {
				return err
			}
			return next(m)
		})
		return nil
	}, in.Port)
	keys, _ := in.Keys.Serde.(serde.Serde[K2])
	values, _ := in.Values.(serde.Serde[V2])
	return Grouped[K2, V2]{
		changes: port,
		keys:    operator.SerdeOption(step, operator.KeySerde, keys),
		values:  operator.SerdeOption(step, operator.ValueSerde, values),
	}
}

// deltas sends the groups' changes through <name>-repartition. A row that stays in
// its group makes one record, so that its aggregate is never seen half updated.
func (g Grouped[K, V]) deltas(step *operator.Step, ignoresValues bool) operator.Stream[K, delta[V]] {
	keying := operator.Keying[K]{Serde: operator.SerdeOption(step, operator.KeySerde, g.keys)}
	topic, keys := step.InternalTopic(step.Node.Name+"-repartition"), &operator.SerdeRef[K]{}
	// Through reports a missing serde.
	step.AtBuild(func() {
		keys.Serde = keying.Serde
		if keys.Serde == nil {
			keys.Serde = operator.Default[K](step.Builder)
		}
	})
	var values deltaSerde[V]
	if !ignoresValues {
		values.inner = operator.RequireSerde(step, "input values", g.values)
	}
	port := step.Part("split-changes", step.Node.Name).Add(func(s *task.Step) error {
		next := task.Forward[record.Record[K, delta[V]]](s, 0)
		sameKey := keyComparer(typedstore.NewCodec(keys.Serde, serde.Context{
			Topic: topology.StoreTopic(s.Layout().App, step.Node.Stores[0]), Internal: true, IsKey: true,
		}.WithContext(s.Context())))
		task.Receive(s, 0, func(m move[K, V]) (err error) {
			s.MarkActive()
			from, to, same := m.Value.from, m.Value.to, false
			if from.present && to.present {
				same, err = sameKey(from.key, to.key)
				if err != nil {
					return err
				}
			}
			r := record.Record[K, delta[V]]{Time: m.Time, Headers: m.Headers}
			if from.present && !same {
				r.Key = from.key
				r.Value = delta[V]{old: from.value, hasOld: true}
				err = next(r)
			}
			if err != nil || !to.present {
				return err
			}
			r.Key = to.key
			r.Value = delta[V]{old: from.value, hasOld: same, fresh: to.value, hasFresh: true}
			return next(r)
		})
		return nil
	}, g.changes)
	return operator.RepartitionThrough(step, operator.Stream[K, delta[V]]{Port: port, Values: values},
		operator.RepartitionSpec[K, delta[V]]{Topic: topic, Keys: keying})
}

func keyComparer[K any](codec typedstore.Codec[K]) func(a, b K) (bool, error) {
	var first, second []byte
	return func(a, b K) (_ bool, err error) {
		first, err = codec.Encode(first[:0], a)
		if err == nil {
			second, err = codec.Encode(second[:0], b)
		}
		if err != nil {
			return false, fmt.Errorf("encode a group's key: %w", err)
		}
		return bytes.Equal(first, second), nil
	}
}

// Uncounter is the subtractor that goes with [ops.Counter].
func Uncounter[K, V any]() operator.Aggregator[K, V, int64] {
	return operator.Aggregator[K, V, int64]{
		Fold: func(_ context.Context, _ K, _ V, count int64, _ bool, _ func(int64) (int64, error)) (int64, error) {
			return count - 1, nil
		}}
}

// Aggregate keeps an accumulator for each group. A row's old value is subtracted,
// if the group has an accumulator, and then its new value is added.
func Aggregate[K, V, A any](
	g Grouped[K, V], name string, options []operator.Option, add, subtract operator.Aggregator[K, V, A],
) operator.Table[K, A] {
	step := g.changes.Builder.Step("table-"+add.Kind, name, options).Uses(add.Functions...).Uses(subtract.Functions...)
	in := g.deltas(step, add.IgnoresValues)
	var inherited serde.Serde[A]
	if !add.IgnoresValues {
		inherited, _ = g.values.(serde.Serde[A])
	}
	m := operator.Materialize(step, in.Keys, operator.SerdeOption(step, operator.ValueSerde, inherited))
	step.Add(func(s *task.Step) error {
		rows := m.Own(s)
		own := rows.CopyValue
		fold := func(a *operator.Aggregator[K, V, A], key K, value V, acc A, present bool) (A, bool, error) {
			acc, err := a.Fold(s.Context(), key, value, acc, present, own)
			if err != nil && errors.Is(err, operator.ErrTombstone) {
				return *new(A), false, nil
			}
			return acc, true, err
		}
		task.Receive(s, 0, func(r record.Record[K, delta[V]]) error {
			s.MarkActive()
			row, err := rows.Edit(r.Key)
			if err != nil {
				return err
			}
			acc, present := row.Value, row.Present
			if present {
				r.Time = max(r.Time, row.Time)
			}
			if present && r.Value.hasOld {
				acc, present, err = fold(&subtract, r.Key, r.Value.old, acc, true)
			}
			if err == nil && r.Value.hasFresh {
				acc, present, err = fold(&add, r.Key, r.Value.fresh, acc, present)
			}
			switch {
			case err != nil:
				return err
			case present:
				return rows.Save(row, acc, r.Time, r.Headers)
			default:
				return rows.Remove(row, r.Time, r.Headers)
			}
		})
		return nil
	}, in.Port)
	return m.Table()
}
