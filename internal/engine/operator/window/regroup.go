package window

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/table"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
)

// Grouped is a windowed table's rows under new keys, each still in its window.
type Grouped[K, V any] struct {
	Builder *operator.Builder
	// Keys is the serde of the keys without their windows. It may be nil.
	Keys serde.Serde[K]
	// Final says that each row comes once, and never changes.
	Final bool

	rows   table.Grouped[state.Windowed[K], V]
	source *plan
}

// GroupBy adds step to give each row a group within its window, and a value there.
//
//go:noinline
func GroupBy[K, V, K2, V2 any](
	step *operator.Step, in Table[K, V], f func(context.Context, state.Windowed[K], V) (K2, V2, error),
) Grouped[K2, V2] {
	source := in.plan
	source.checkRegroupable(step)
	rows := table.GroupRows(step, in.Table, func(ctx context.Context, from state.Windowed[K], value V) (state.Windowed[K2], V2, error) {
		key, value2, err := f(ctx, from, value)
		return state.Windowed[K2]{Key: key, Start: from.Start, End: from.End}, value2, err
	})
	inherited, _ := source.placement.Serde.(serde.Serde[K2])
	return Grouped[K2, V2]{
		Builder: step.Builder, Keys: operator.SerdeOption(step, operator.KeySerde, inherited), Final: source.final,
		rows: rows, source: source,
	}
}

func (p *plan) checkRegroupable(step *operator.Step) {
	switch {
	case p.kind == Sliding || p.kind == Session:
		step.Fail("each key has sliding windows or sessions of its own, so no two keys share one: " +
			"group the stream by the new key first, or Map the results and window them again")
	case p.wall:
		step.Fail("tasks do not share a wall clock, so none can tell when all have closed a window: group the stream by the new key first")
	}
}

// Regroup adds step to keep an accumulator for each group and window. If add has an Open,
// that is given each whole change, and subtract is not used. Nor is it if the rows are final.
//
//go:noinline
func Regroup[A, K, V any](step *operator.Step, g Grouped[K, V], add, subtract operator.Aggregator) Table[K, A] {
	p := newPlan[K, A]()
	return typedTable[K, A](p, p.addRegrouping(step, g.source, g.Keys, add, subtract, func(keys any) table.Changes {
		windowedKeys, _ := keys.(serde.Serde[state.Windowed[K]])
		return table.Send(step, g.rows, windowedKeys, add.IgnoresValues)
	}))
}

// regrouping is what a plan has if its input is another windowed table.
type regrouping struct {
	source *plan
	topic  *topology.Repartition
}

// shape ends that of the step's store. Groups that have had a window's updates would count its final
// result on top of them, and those that await final results would subtract values that they never had.
func (r *regrouping) shape() string {
	switch {
	case r == nil:
		return ""
	case r.source.final:
		return " of=final-results"
	}
	return " of=updates"
}

// addRegrouping adds step. Send brings it the source's changes, under keys with the serde that it is given.
func (p *plan) addRegrouping(
	step *operator.Step, source *plan, keySerde any, add, subtract operator.Aggregator, send func(windowedKeys any) table.Changes,
) operator.AnyTable {
	step.Uses(add.Functions...)
	if !source.final {
		step.Uses(subtract.Functions...)
	}
	p.setWindows(step, source.spec)
	if _, set := Retention.Get(step); !set {
		p.retention = source.retention
	}
	p.setKeys(step, operator.AnyKeying{Serde: operator.AnySerdeOption(step, operator.KeySerde, p.entries.Key, keySerde)})
	in := send(p.windowedKeys.Serde)
	p.regrouping = &regrouping{source: source, topic: in.Edge.From.Source.Repartition}
	p.regrouping.topic.SameWindows = source.regrouping != nil
	// A timeout of its own could close a window that some of the source's tasks still hold.
	p.final = FinalResults.Of(step) || source.final
	if source.final {
		p.idleTimeout = source.idleTimeout
	} else {
		p.readEmitOptions(step)
	}
	return p.addStep(step, in.AccumulatorSerde(step, p.entries.Value), []operator.Port{in.Port}, func(w *windows) {
		if w.final {
			w.clock.FollowWriters(p.heldLimit())
		}
		groups := table.StartGroups(w.step, w.rows, add, subtract)
		in.Receive(w.step, func(change *record.Ref) error { return w.regroup(groups, change) })
	})
}

// heldLimit returns what finds how far the clock may go while the tasks upstream hold results from some time on.
func (p *plan) heldLimit() func(oldest int64) int64 {
	firstHeld := p.grid.earliest
	if p.holdsOnlyWindows() {
		firstHeld = p.grid.latest // The time is a window's start, and not that of a record in several.
	}
	return func(oldest int64) int64 { return p.closingTime(firstHeld(oldest)) - 1 }
}

// holdsOnlyWindows reports whether the tasks that write the step's topic hold nothing but its windows.
func (p *plan) holdsOnlyWindows() bool {
	r := p.regrouping
	if r == nil {
		return true
	}
	another := func(n *topology.Node) bool { return n.Holds && n != r.source.builtBy.Node }
	return !slices.ContainsFunc(r.topic.Writer.Above(), another) && r.source.holdsOnlyWindows()
}

// regroup applies a change to the row of its group and window, unless that has closed.
func (w *windows) regroup(groups *table.Groups, change *record.Ref) error {
	var window typedstore.Window
	w.change = *change
	w.change.Key, window = w.keyType.unwrap(change.Key)
	w.clock.Observe(change.Time)
	if window.Start < w.openFrom() {
		w.late.Add(1)
		return w.releaseClosed(change.Headers)
	}
	row, err := w.store.Edit(w.change.Key, window)
	if err != nil {
		return err
	}
	existed := row.Present
	if err := groups.Apply(row, &w.change); err != nil {
		return err
	}
	w.track(window.Start, existed, row.Present)
	return w.releaseClosed(change.Headers)
}
