package window

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/state"
)

// Table is the result of a windowed aggregate.
type Table[K, A any] struct {
	operator.Table[state.Windowed[K], A]
	plan *plan
}

// plan is what the tasks of one windowed aggregate share.
type plan struct {
	geometry
	spec    Spec
	builtBy *operator.Step
	entries *typedstore.EntryType
	keyType *keyType
	// rowType is nil unless the rows are cached by key. A regrouping's are not, nor are those of an aggregator with an Open.
	rowType *typedstore.WindowRowType
	changes operator.ForwardChanges
	// merger has the Initial and the Merge that join sessions.
	merger operator.Aggregator

	// placement describes the keys without their windows, and windowedKeys with them.
	placement, windowedKeys operator.AnyKeying
	def                     *topology.Store
	keys, values            *operator.AnySerdeRef
	final                   bool
	idleTimeout             time.Duration
	each, old               bool

	// An aggregate of streams has feeds, and one of a windowed table has a regrouping.
	feeds      []operator.Feed
	placed     []operator.Placed
	regrouping *regrouping
	// counts says that each record adds one to an int64.
	counts bool
	// combined says that partial results arrive in the place of the feed's records.
	combined bool
	early    *earlyPlan
}

//go:noinline
func newPlan[K, A any]() *plan {
	return &plan{entries: typedstore.EntryTypeOf[K, A](), keyType: keyTypeOf[K](), changes: operator.ChangesOf[state.Windowed[K], A]()}
}

//go:noinline
func typedTable[K, A any](p *plan, table operator.AnyTable) Table[K, A] {
	return Table[K, A]{Table: operator.TypedTable[state.Windowed[K], A](table), plan: p}
}

// Aggregate adds step to fold its feeds into windows, with keys of type K and accumulators
// of type A. Only sessions use the merger: its Initial and its Merge.
//
//go:noinline
func Aggregate[K, A any](step *operator.Step, spec Spec, feeds []operator.Feed, merger operator.Aggregator) Table[K, A] {
	p := newPlan[K, A]()
	p.merger = merger
	if merger.Open == nil {
		p.rowType = typedstore.WindowRowTypeOf[A]()
	}
	return typedTable[K, A](p, p.addAggregate(step, spec, feeds, operator.RecordTypeOf[K, A]()))
}

// addAggregate adds step. Partials is the type of a key with its accumulator.
func (p *plan) addAggregate(step *operator.Step, spec Spec, feeds []operator.Feed, partials *operator.RecordType) operator.AnyTable {
	p.setWindows(step, spec)
	p.feeds = feeds
	p.counts = len(feeds) == 1 && feeds[0].Aggregator.Kind == operator.Counter(1).Kind
	values := operator.AccumulatorSerde(step, p.entries.Value, feeds)
	if combined, ok := p.combine(step, values, partials); ok {
		feeds = []operator.Feed{combined}
		p.combined = true
		p.counts = false
	}
	keys, placed := operator.Gather(step, feeds)
	p.placed = placed
	p.setKeys(step, keys)
	p.final = FinalResults.Of(step)
	p.readEmitOptions(step)
	return p.addStep(step, values, operator.Ports(placed), func(w *windows) {
		for i, feed := range placed {
			// Java's sliding windows pass over tombstones, and its others do not.
			feed.Receive(w.step, i, operator.Target{Rows: w.rows, CountsTombstones: p.kind != Sliding, Add: w.add})
			if lateRecordsWanted := w.step.Attached(i + 1); p.counts && !lateRecordsWanted {
				w.step.IgnoreValues(i)
			}
		}
	})
}

// combine returns a feed of partial results, if the step is to have one.
func (p *plan) combine(step *operator.Step, values any, partials *operator.RecordType) (operator.Feed, bool) {
	// Windows could not be combined at first, so a builder's default must not move their records to another topic.
	if !operator.AsksToCombine(step) || len(p.feeds) != 1 || p.feeds[0].Name != "" {
		return operator.Feed{}, false
	}
	if p.kind == Sliding {
		step.Fail("sliding windows cannot be combined, as each record starts windows of its own: remove the option")
	}
	return p.feeds[0].CombinedInPanes(step, values, partials, p.paneOf)
}

// paneOf returns a stretch around a time whose records are sure to share their windows.
func (g *geometry) paneOf(time int64) operator.Pane {
	switch {
	case g.wall: // The records of a partial result arrive together, whatever their timestamps.
		return operator.Pane{}
	case g.kind == Session: // No two of them are more than a gap apart.
		return operator.Pane{First: time / (g.size + 1), SendsEarliest: true}
	}
	return operator.Pane{First: g.grid.earliest(time), Last: g.grid.latest(time)}
}

func (p *plan) setWindows(step *operator.Step, spec Spec) {
	p.builtBy = step
	p.spec = spec
	p.geometry = spec.check(step)
}

func (p *plan) setKeys(step *operator.Step, placement operator.AnyKeying) {
	step.Node.Keyed = true
	p.placement = placement
	p.keys = operator.RequireAnySerde(step, "keys", p.entries.Key, placement.Serde)
	p.windowedKeys = p.keyType.keying(step, placement, p.keys, p.spec)
}

func (p *plan) readEmitOptions(step *operator.Step) {
	switch {
	case !p.final:
		p.each = operator.EmitEveryUpdate.Of(step)
	case !p.wall:
		p.idleTimeout = Idle(step)
	}
}

// addStep declares the store and adds step. Receive connects the inputs in each task.
func (p *plan) addStep(step *operator.Step, values any, inputs []operator.Port, receive func(*windows)) operator.AnyTable {
	p.values = operator.RequireAnySerde(step, "values", p.entries.Value, values)
	p.def = declare(step, step.Node.Name, p.layout(), p.shape()+p.regrouping.shape(), topology.Windows{
		Clock: step.Node.Name, Advance: p.advance, Sliding: p.kind == Sliding, Lifetime: p.lifetime(), Final: p.final,
	})
	if p.uneven() || p.wall || p.regrouping != nil {
		p.def.Takeover = topology.TakeoverNever // Java has no such store.
	}
	p.hideExpired(operator.AnyReadable(p.def, p.keys, p.values)).Partitioning = p.placement.QueryPartitioning(p.keys)
	step.Node.Shift = p.timeShift()
	port := step.Add(func(s *task.Step) error {
		w, err := p.start(s)
		if err == nil {
			receive(w)
		}
		return err
	}, inputs...)
	return operator.AnyTable{
		Port: port, Keys: p.windowedKeys, Values: values, Stores: []*topology.Store{p.def},
		Open: p.getter, NeedOld: func() { p.old = true },
	}
}

// timeShift bounds how far a result's time is from that of its record. It is nil if they are the same.
func (p *plan) timeShift() *topology.TimeShift {
	var shift topology.TimeShift
	if p.kind == Session && !p.final {
		shift.Min = -p.size // The tombstone of a session that grows is dated by its old end.
		if p.combined {
			shift.Min *= 2 // A partial result can begin a gap before its own time.
		}
	}
	if p.wall {
		shift.Max = record.MaxTime // A record arrives any time after it was made.
	}
	if shift == (topology.TimeShift{}) {
		return nil
	}
	return &shift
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
	return operator.TypedStream[K, V](table.plan.lateRecords(in.Port, in.Values))
}

func (p *plan) lateRecords(in operator.Port, values any) operator.AnyStream {
	refuse := func(mistake string) operator.AnyStream {
		step := in.Builder.Step("late", "", nil)
		step.Fail("%s", mistake)
		return operator.AnyStream{Port: step.Add(nil, in)}
	}
	i := -1
	if p != nil {
		i = slices.IndexFunc(p.feeds, func(f operator.Feed) bool { return f.In.Port == in })
	}
	switch {
	case i < 0:
		return refuse("the windowed table was not made from this stream: call Late on the grouped stream that it aggregates")
	case p.combined:
		return refuse("records are combined before they are found to be late, so they cannot be kept: remove Late, or Combine")
	}
	p.placed[i].KeepValues()
	return operator.AnyStream{Port: p.builtBy.Port(i + 1), Records: p.feeds[i].In.Records, Keys: p.placement, Values: values}
}
