package window

import (
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/state"
)

// Merger joins the accumulators of two sessions, and may change acc in place.
// Without one, present is false.
type Merger[K, A any] func(ctx context.Context, key K, acc A, present bool, other A) (A, error)

// Table is the result of a windowed aggregate.
type Table[K, A any] struct {
	operator.Table[state.Windowed[K], A]
	step   *operator.Step
	keys   operator.Keying[K]
	feeds  []operator.Feed[K, A]
	placed []operator.Placed[K, A]
}

// plan is what the tasks of one windowed aggregate share.
type plan[K, A any] struct {
	geometry
	def         *topology.Store
	keys        *operator.SerdeRef[K]
	values      *operator.SerdeRef[A]
	merge       Merger[K, A]
	final       bool
	idleTimeout time.Duration
	each, old   bool
}

// Aggregate adds step to fold its feeds into windows. Only sessions need merge.
func Aggregate[K, A any](step *operator.Step, spec Spec, feeds []operator.Feed[K, A], merge Merger[K, A]) Table[K, A] {
	step.Node.Keyed = true
	keys, placed := operator.Gather(step, feeds)
	values := operator.AccumulatorSerde(step, placed)
	p := &plan[K, A]{
		geometry: spec.check(step), merge: merge, final: FinalResults.Of(step),
		keys: operator.RequireSerde(step, "keys", keys.Serde), values: operator.RequireSerde(step, "values", values),
	}
	p.def = declare(step, step.Node.Name, spec.Layout(), p.shape(), topology.Windows{
		Clock: step.Node.Name, Advance: p.advance, Sliding: p.kind == Sliding, Lifetime: p.lifetime(), Final: p.final,
	})
	p.hideExpired(operator.Readable(p.def, p.keys, p.values)).Partitioning = operator.QueryPartitioning(keys, p.keys)
	if p.final {
		p.idleTimeout = Idle(step)
	} else {
		p.each = operator.EmitEveryUpdate.Of(step)
	}
	port := step.Add(func(s *task.Step) error { return p.start(s, placed) }, operator.Ports(placed)...)
	return Table[K, A]{step: step, keys: keys, feeds: feeds, placed: placed, Table: operator.Table[state.Windowed[K], A]{
		Port: port, Keys: keying(keys, p.keys, spec), Values: values, Stores: []*topology.Store{p.def},
		Open: p.getter, NeedOld: func() { p.old = true },
	}}
}

// open returns the aggregate in one task. A step downstream that looks rows up
// starts first, and so may be the one to make it.
func (p *plan[K, A]) open(s *task.Step) *windows[K, A] {
	return task.Shared(s, p, func() *windows[K, A] {
		w := &windows[K, A]{plan: p}
		w.store = task.OpenWindows(s, p.def, p.keys.Serde, p.values.Serde, func() typedstore.Retention { return w })
		w.rows = w.store.Rows()
		return w
	})
}

func (p *plan[K, A]) getter(s *task.Step) operator.Getter[state.Windowed[K], A] {
	w := p.open(s)
	return func(key state.Windowed[K], _ int64) (typedstore.Stamped[A], bool, error) {
		row, found, err := w.store.Get(typedstore.WindowKey[K]{Key: key.Key, Start: key.Start.UnixMilli(), End: key.End.UnixMilli()})
		row.Time = p.resultTime(key.End.UnixMilli(), row.Time)
		return row, found, err
	}
}

// resultTime dates a result: a session by its end, and a window as it is stored.
func (g geometry) resultTime(end, stored int64) int64 {
	if g.kind == Session {
		return end
	}
	return stored
}

// Late returns the records of one of a table's inputs that no window took.
func Late[K, V, A any](in operator.Stream[K, V], table Table[K, A]) operator.Stream[K, V] {
	i := slices.IndexFunc(table.feeds, func(f operator.Feed[K, A]) bool { return f.Origin() == in.Port })
	if i < 0 {
		step := in.Builder.Step("late", "", nil)
		step.Fail("the windowed table was not made from this stream: call Late on the grouped stream that it aggregates")
		return operator.Stream[K, V]{Port: step.Add(nil, in.Port)}
	}
	table.placed[i].KeepValues()
	return operator.Stream[K, V]{Port: table.step.Port(i + 1), Keys: table.keys, Values: in.Values}
}

// With returns the table as seen after a step that keeps its keys.
func (t Table[K, A]) With(after operator.Table[state.Windowed[K], A]) Table[K, A] {
	t.Table = after
	return t
}
