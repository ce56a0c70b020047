package join

import (
	"errors"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/table"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// results is the store of a join of tables, in one task. Old values come from it:
// worked out from the inputs, they are wrong whenever one record changes both.
type results[K, L, R, O any] struct {
	Joiner[K, L, R, O]
	step *task.Step
	rows *typedstore.KV[K, O]
}

// update sets a key's result from its pair of rows. If the pair makes none, the
// tombstone is left out where it would be idle, unless announce is set.
func (t *results[K, L, R, O]) update(like record.Record[K, struct{}], left Side[L], right Side[R], announce bool) error {
	if left.Present && (right.Present || t.Kind != Inner) || right.Present && t.Kind == Outer {
		value, err := t.Join(t.step.Context(), like.Key, left, right)
		if err == nil {
			return t.rows.Put(like.Key, value, like.Time, like.Headers)
		}
		if !errors.Is(err, operator.ErrTombstone) {
			return err
		}
	} else if !announce {
		if _, found, err := t.rows.Get(like.Key); err != nil || !found {
			return err
		}
	}
	return t.rows.Delete(like.Key, like.Time, like.Headers)
}

// joinable prepares a table to be an input of a join of tables.
func joinable[K, V any](step *operator.Step, t operator.Table[K, V], needOld bool) {
	reads(step, t.Builder, t.Stores...)
	table.KeepInStep(t)
	if needOld && t.Builder != nil {
		t.NeedOld()
	}
}

// current returns a key's row, and the later of its time and the given one.
func current[K, V any](get operator.Getter[K, V], key K, time int64) (Side[V], int64, error) {
	row, found, err := get(key, operator.Latest)
	if err != nil || !found {
		return Side[V]{}, time, err
	}
	return present(row.Value), max(time, row.Time), nil
}

// Tables joins the rows of two tables that have the same key.
func Tables[K, L, R, O any](
	left operator.Table[K, L], right operator.Table[K, R], name string, options []operator.Option, j Joiner[K, L, R, O],
) operator.Table[K, O] {
	step := j.begin(left.Builder, "table", name, options)
	joinable(step, left, j.Kind != Inner)
	joinable(step, right, j.Kind == Outer)
	checkPlacedAlike(step, left.Keys, right.Keys)
	m := operator.Materialize(step, left.Keys, operator.SerdeOption(step, operator.ValueSerde, inherited[O](left.Values)))
	step.Add(func(s *task.Step) error {
		t := &results[K, L, R, O]{Joiner: j, step: s, rows: m.Own(s)}
		receiveSide(s, 0, j.Kind != Inner, right.Open(s), t.update)
		receiveSide(s, 1, j.Kind == Outer, left.Open(s), func(like record.Record[K, struct{}], r Side[R], l Side[L], announce bool) error {
			return t.update(like, l, r, announce)
		})
		return nil
	}, left.Port, right.Port)
	return m.Table()
}

// receiveSide handles the changes of one table. An outer one has results of its own.
func receiveSide[K, V, W any](
	s *task.Step, input int, outer bool, other operator.Getter[K, W], update func(record.Record[K, struct{}], Side[V], Side[W], bool) error,
) {
	task.Receive(s, input, func(c record.Change[K, V]) (err error) {
		s.MarkActive()
		if c.Superseded {
			return operator.Drop(s, table.Superseded)
		}
		like := envelope(c.Record)
		var partner Side[W]
		partner, like.Time, err = current(other, c.Key, c.Time)
		if err != nil {
			return err
		}
		return update(like, Side[V]{Value: c.Value, Present: !c.NullValue}, partner, partner.Present || outer && c.HasOld)
	})
}
