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
	g := GroupRows(step, in, f)
	keys, _ := in.Keys.Serde.(serde.Serde[K2])
	g.keys = operator.SerdeOption(step, operator.KeySerde, keys)
	return g
}

// GroupRows is [GroupBy] for a caller that finds the serde of the groups' keys itself.
func GroupRows[K, V, K2, V2 any](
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
	values, _ := in.Values.(serde.Serde[V2])
	return Grouped[K2, V2]{changes: port, values: operator.SerdeOption(step, operator.ValueSerde, values)}
}

// deltas sends the groups' changes through <name>-repartition. A row that stays in
// its group makes one record, so that its aggregate is never seen half updated.
func (g Grouped[K, V]) deltas(step *operator.Step, keying operator.Keying[K], ignoresValues bool) operator.Stream[K, delta[V]] {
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

// Aggregate keeps an accumulator for each group. A row's old value is subtracted,
// if the group has an accumulator, and then its new value is added.
func Aggregate[A, K, V any](
	g Grouped[K, V], name string, options []operator.Option, add, subtract operator.Aggregator,
) operator.Table[K, A] {
	return AggregateIn[A](g.changes.Builder.Step("table-"+add.Kind, name, options), g, add, subtract)
}

// AggregateIn is [Aggregate] for a step that the caller has begun. If add has an Open, that is
// given each whole change, and subtract is not used.
func AggregateIn[A, K, V any](step *operator.Step, g Grouped[K, V], add, subtract operator.Aggregator) operator.Table[K, A] {
	step.Uses(add.Functions...).Uses(subtract.Functions...)
	in := Send(step, g, operator.SerdeOption(step, operator.KeySerde, g.keys), add.IgnoresValues)
	m := operator.MaterializeAny(step, operator.TableTypeOf[K, A](), in.Keys, in.AccumulatorSerde(step, record.TypeOf[A]()))
	step.Add(func(s *task.Step) error {
		rows := m.Own(s)
		groups := StartGroups(s, rows, add, subtract)
		in.Receive(s, func(change *record.Ref) error {
			row, err := rows.Edit(change.Key)
			if err != nil {
				return err
			}
			return groups.Apply(row, change)
		})
		return nil
	}, in.Port)
	return operator.TypedTable[K, A](m.Table())
}

// Changes are those of a grouped table, once they have reached the tasks of their groups.
type Changes struct {
	operator.Port
	Keys operator.AnyKeying
	// Receive makes handle the handler of a step's input. A change has the value that
	// leaves the group as its Old, and a null value if none joins it.
	Receive func(s *task.Step, handle func(*record.Ref) error)
	// values is nil if they have no serde yet, or are ignored.
	values any
}

// AccumulatorSerde returns the serde of a step's accumulators, which are of type t, if one is known.
func (c Changes) AccumulatorSerde(step *operator.Step, t *record.Type) any {
	return operator.AnySerdeOption(step, operator.ValueSerde, t, operator.Inherit(t, c.values))
}

// Send brings each group's changes to one task of step. Keys may be nil.
//
//go:noinline
func Send[K, V any](step *operator.Step, g Grouped[K, V], keys serde.Serde[K], ignoresValues bool) Changes {
	in := g.deltas(step, operator.Keying[K]{Serde: keys}, ignoresValues)
	changes := Changes{Port: in.Port, Keys: operator.EraseKeying(in.Keys)}
	if !ignoresValues {
		changes.values = g.values
	}
	changes.Receive = func(s *task.Step, handle func(*record.Ref) error) {
		// Variables outside the handler, so that taking addresses in it allocates nothing.
		var inHand record.Record[K, delta[V]]
		var change record.Ref
		task.Receive(s, 0, func(r record.Record[K, delta[V]]) error {
			s.MarkActive()
			inHand = r
			change = record.Ref{Key: &inHand.Key, Value: &inHand.Value.fresh, Time: r.Time, Headers: r.Headers}
			change.NullValue = !r.Value.hasFresh
			if r.Value.hasOld {
				change.Old = &inHand.Value.old
			}
			return handle(&change)
		})
	}
	return changes
}

// Groups is an aggregate of a table in one task.
type Groups struct {
	rows          *typedstore.AnyKV
	add, subtract *operator.Accumulator
	// wholeChanges says that add also takes out what leaves a group.
	wholeChanges bool
}

// StartGroups prepares two aggregators for the accumulators in rows.
func StartGroups(s *task.Step, rows *typedstore.AnyKV, add, subtract operator.Aggregator) *Groups {
	t := rows.EntryType().Value
	return &Groups{
		rows: rows, add: add.Start(s, t, rows.CopyValue), subtract: subtract.Start(s, t, rows.CopyValue), wholeChanges: add.Open != nil,
	}
}

// Apply takes a change's old value out of its group's row, which is being edited, and puts its new value in.
func (g *Groups) Apply(row *typedstore.AnyEntry, c *record.Ref) (err error) {
	if g.wholeChanges {
		return g.add.FoldInto(g.rows, row, c)
	}
	acc, present, time := g.rows.Value(row), row.Present, c.Time
	if present {
		time = max(time, row.Time)
	}
	if present && c.Old != nil {
		present, err = survives(g.subtract.Fold(c.Key, c.Old, acc, true))
	}
	if err == nil && !c.NullValue {
		present, err = survives(g.add.Fold(c.Key, c.Value, acc, present))
	}
	switch {
	case err != nil:
		return err
	case present:
		return g.rows.Save(row, time, c.Headers)
	default:
		return g.rows.Remove(row, time, c.Headers)
	}
}

// survives reports whether a group still has an accumulator after a fold that returned err.
func survives(err error) (bool, error) {
	if errors.Is(err, operator.ErrTombstone) {
		return false, nil
	}
	return true, err
}
