package window

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/state"
)

// Table is the result of a windowed aggregate.
type Table[K, A any] struct {
	operator.Table[state.Windowed[K], A]
	inputs *inputs
}

// inputs is what [Late] needs to know of an aggregate.
type inputs struct {
	step   *operator.Step
	keys   operator.AnyKeying
	feeds  []operator.Feed
	placed []operator.Placed
}

// plan is what the tasks of one windowed aggregate share.
type plan struct {
	geometry
	entries *typedstore.EntryType
	keyType *keyType
	changes operator.ForwardChanges
	// merger has the Initial and the Merge that join sessions.
	merger operator.Aggregator

	def          *topology.Store
	keys, values *operator.AnySerdeRef
	final        bool
	idleTimeout  time.Duration
	each, old    bool
}

// Aggregate adds step to fold its feeds into windows, with keys of type K and accumulators
// of type A. Only sessions use the merger: its Initial and its Merge.
//
//go:noinline
func Aggregate[K, A any](step *operator.Step, spec Spec, feeds []operator.Feed, merger operator.Aggregator) Table[K, A] {
	p := &plan{
		entries: typedstore.EntryTypeOf[K, A](), keyType: keyTypeOf[K](),
		changes: operator.ChangesOf[state.Windowed[K], A](), merger: merger,
	}
	table, in := p.addStep(step, spec, feeds)
	return Table[K, A]{Table: operator.TypedTable[state.Windowed[K], A](table), inputs: in}
}

func (p *plan) addStep(step *operator.Step, spec Spec, feeds []operator.Feed) (operator.AnyTable, *inputs) {
	step.Node.Keyed = true
	keys, placed := operator.Gather(step, feeds)
	values := operator.AccumulatorSerde(step, p.entries.Value, feeds)
	p.geometry = spec.check(step)
	p.final = FinalResults.Of(step)
	p.keys = operator.RequireAnySerde(step, "keys", p.entries.Key, keys.Serde)
	p.values = operator.RequireAnySerde(step, "values", p.entries.Value, values)
	p.def = declare(step, step.Node.Name, p.layout(), p.shape(), topology.Windows{
		Clock: step.Node.Name, Advance: p.advance, Sliding: p.kind == Sliding, Lifetime: p.lifetime(), Final: p.final,
	})
	if p.uneven() {
		p.def.Takeover = topology.TakeoverNever // Java has no such windows.
	}
	p.hideExpired(operator.AnyReadable(p.def, p.keys, p.values)).Partitioning = keys.QueryPartitioning(p.keys)
	if p.final {
		p.idleTimeout = Idle(step)
	} else {
		p.each = operator.EmitEveryUpdate.Of(step)
	}
	if p.kind == Session && !p.final {
		// The tombstone of a session that grows is dated by its old end.
		step.Node.Shift = &topology.TimeShift{Min: -p.size}
	}
	port := step.Add(func(s *task.Step) error { return p.start(s, placed) }, operator.Ports(placed)...)
	table := operator.AnyTable{
		Port: port, Keys: p.keyType.keying(step, keys, p.keys, spec), Values: values, Stores: []*topology.Store{p.def},
		Open: p.getter, NeedOld: func() { p.old = true },
	}
	return table, &inputs{step: step, keys: keys, feeds: feeds, placed: placed}
}

// open returns the aggregate in one task. A step downstream that looks rows up
// starts first, and so may be the one to make it.
func (p *plan) open(s *task.Step) *windows {
	return task.Shared(s, p, func() *windows {
		accType := p.entries.Value
		w := &windows{plan: p, windowedKey: p.keyType.new(), acc: accType.New(), other: accType.New()}
		w.store = task.OpenAnyWindows(s, p.def, p.entries, p.keys.Serde, p.values.Serde, func() typedstore.Retention { return w })
		w.rows = w.store.Rows()
		return w
	})
}

func (p *plan) getter(s *task.Step) operator.AnyGetter {
	w := p.open(s)
	return func(windowedKey any, _ int64) (typedstore.Stamped[any], bool, error) {
		key, window := p.keyType.unwrap(windowedKey)
		row, found, err := w.store.Get(key, window)
		row.Time = p.resultTime(window.End, row.Time)
		return row, found, err
	}
}

// resultTime dates a result: a session by its end, and a window as it is stored.
func (g *geometry) resultTime(end, stored int64) int64 {
	if g.kind == Session {
		return end
	}
	return stored
}

// Late returns the records of one of a table's inputs that no window took.
func Late[K, V, A any](in operator.Stream[K, V], table Table[K, A]) operator.Stream[K, V] {
	return operator.TypedStream[K, V](table.inputs.late(in.Port, in.Values))
}

func (t *inputs) late(in operator.Port, values any) operator.AnyStream {
	i := -1
	if t != nil {
		i = slices.IndexFunc(t.feeds, func(f operator.Feed) bool { return f.In.Port == in })
	}
	if i < 0 {
		step := in.Builder.Step("late", "", nil)
		step.Fail("the windowed table was not made from this stream: call Late on the grouped stream that it aggregates")
		return operator.AnyStream{Port: step.Add(nil, in)}
	}
	t.placed[i].KeepValues()
	return operator.AnyStream{Port: t.step.Port(i + 1), Records: t.feeds[i].In.Records, Keys: t.keys, Values: values}
}
