package operator

import (
	"context"
	"errors"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

// Fold adds a value to an accumulator, which it leaves unassigned if it fails. All three are pointers.
type Fold func(ctx context.Context, key, value, acc any) error

// RowFold is a [Fold] that knows which row it changes. It is given the whole record or, in a regrouping,
// the whole change: Old is what leaves the group, and the value is null if nothing joins it.
// The accumulator is the zero value unless the row is present.
type RowFold func(row *typedstore.AnyEntry, acc any, change *record.Ref) error

// Aggregator is a count, a reduce or an aggregate, for any kind of store.
type Aggregator struct {
	Kind string
	// Initial assigns the first accumulator. It is nil for a reduce, which starts from the first value.
	Initial func(acc any)
	Add     Fold
	// Merge adds one accumulator to another. It is nil if only the user could say how.
	Merge Fold
	// MergeMayFail says that Merge is a user's function that can return an error.
	MergeMayFail bool
	// Open, if set, takes the place of Initial and Add in each task. It is for an aggregate that keeps
	// rows of its own for each accumulator, which therefore cannot be copied, merged or combined.
	Open func(*task.Step) RowFold
	// IgnoresValues spares the values a serde on their way through a repartition.
	IgnoresValues bool
	// Functions are the user's, for the check that none is nil.
	Functions []any
}

// Counter counts records, in an int64. Each counts for step.
func Counter(step int64) Aggregator {
	return Aggregator{
		Kind:          "count",
		IgnoresValues: true,
		Initial:       func(count any) { *count.(*int64) = 0 },
		Add: func(_ context.Context, _, _, count any) error {
			*count.(*int64) += step
			return nil
		},
		Merge: func(_ context.Context, _, other, count any) error {
			*count.(*int64) += *other.(*int64)
			return nil
		},
	}
}

// Reducer combines values. User is the function that reduce wraps.
func Reducer(user any, reduce Fold) Aggregator {
	return Aggregator{Kind: "reduce", Add: reduce, Merge: reduce, Functions: []any{user}}
}

// Folder adds values to what initial assigns. Users are the functions that the two wrap.
func Folder(initial func(acc any), add Fold, users ...any) Aggregator {
	return Aggregator{Kind: "aggregate", Initial: initial, Add: add, Functions: users}
}

// Accumulator applies an [Aggregator] in one task.
type Accumulator struct {
	step    *task.Step
	initial func(acc any)
	add     Fold
	rowFold RowFold
	own     func(to, from any) error
	// owned is where a reduce copies each value. It is nil if passing the value copies it.
	owned any
}

// Start prepares the aggregator for accumulators of type t. Own copies one for a store to keep.
func (a Aggregator) Start(s *task.Step, t *record.Type, own func(to, from any) error) *Accumulator {
	started := &Accumulator{step: s, initial: a.Initial, add: a.Add, own: own}
	if a.Open != nil {
		started.rowFold = a.Open(s)
	} else if a.Initial == nil && !t.Flat {
		started.owned = t.New()
	}
	return started
}

// Fold adds a value to an accumulator. Without one, present is false.
func (a *Accumulator) Fold(key, value, acc any, present bool) error {
	switch {
	case !present && a.initial == nil:
		return a.own(acc, value)
	case !present:
		a.initial(acc)
	case a.owned != nil:
		// A reducer may return the new value, which other steps share.
		if err := a.own(a.owned, value); err != nil {
			return err
		}
		value = a.owned
	}
	return a.add(a.step.Context(), key, value, acc)
}

// FoldInto adds a record to an edited row, whose time never goes back.
func (a *Accumulator) FoldInto(rows *typedstore.AnyKV, row *typedstore.AnyEntry, r *record.Ref) error {
	time := r.Time
	if row.Present {
		time = max(time, row.Time)
	}
	if a.rowFold != nil {
		return Settle(rows, row, a.rowFold(row, rows.Value(row), r), time, r.Headers)
	}
	err := a.Fold(r.Key, r.Value, rows.Value(row), row.Present)
	return Settle(rows, row, err, time, r.Headers)
}

// Settle saves or removes an edited row, as the error of the user's function says.
func Settle(rows *typedstore.AnyKV, row *typedstore.AnyEntry, err error, time int64, headers []serde.Header) error {
	switch {
	case err == nil:
		return rows.Save(row, time, headers)
	case errors.Is(err, ErrTombstone):
		return rows.Remove(row, time, headers)
	default:
		return err
	}
}

// receive folds each record of the step's input into its key's row.
func (a *Accumulator) receive(records *RecordType, rows *typedstore.AnyKV) {
	s := a.step
	records.Receive(s, 0, func(r *record.Ref) error {
		s.MarkActive()
		switch {
		case r.NullKey:
			return Drop(s, NullKey)
		case r.NullValue:
			return Drop(s, NullValue)
		}
		row, err := rows.Edit(r.Key)
		if err != nil {
			return err
		}
		return a.FoldInto(rows, row, r)
	})
}

// aggregate keeps one accumulator for each key. Partials is the type of a key with its accumulator.
func (in AnyStream) aggregate(name string, options []Option, a Aggregator, table *TableType, partials *RecordType) AnyTable {
	return in.aggregateIn(in.Builder.Step(a.Kind, name, options), a, table, partials)
}

// AggregateIn is [Aggregate] for a step that the caller has begun.
func AggregateIn[K, A any](step *Step, in AnyStream, a Aggregator) Table[K, A] {
	return TypedTable[K, A](in.aggregateIn(step, a, TableTypeOf[K, A](), RecordTypeOf[K, A]()))
}

func (in AnyStream) aggregateIn(step *Step, a Aggregator, table *TableType, partials *RecordType) AnyTable {
	step.Uses(a.Functions...)
	accType := table.Entries.Value
	var inherited any
	if a.IgnoresValues {
		in.Values = &blank{}
	} else {
		inherited = Inherit(accType, in.Values)
	}
	in = in.withKeySerde(step)
	values := AnySerdeOption(step, ValueSerde, accType, inherited)
	var merge Fold
	if a.Open == nil {
		merge = a.merger(step, accType)
	}
	if merge != nil && in.Keys.RepartitionRequired {
		c := &combination{aggregator: a, merge: merge, values: values, table: table, partials: partials}
		return c.add(step, in)
	}
	in = in.byKey(step, step.Node.Name)
	m := MaterializeAny(step, table, in.Keys, values)
	step.Add(func(s *task.Step) error {
		if a.IgnoresValues {
			s.IgnoreValues(0)
		}
		rows := m.Own(s)
		a.Start(s, accType, rows.CopyValue).receive(in.Records, rows)
		return nil
	}, m.expiring(step, in))
	return m.Table()
}
