package cutover

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/topology"
)

// Window is a step that keeps results by event time, as a window, a suppression or a stream join does.
type Window struct {
	Store string
	// Change says how the step differs between the applications. If it is empty, their clocks are aligned.
	Change string
}

// alignment says which clocks mean the same in both applications. Moving any other could make records late for no gain.
type alignment struct {
	layout  *topology.Layout
	windows []Window
	// changed holds the own names of the clocks to leave alone.
	changed []string
}

func newAlignment(layout *topology.Layout, p pair) alignment {
	a := alignment{layout: layout}
	for _, clocked := range layout.Nodes {
		n := cmp.Or(clocked.ReleasesFor, clocked)
		if len(n.Stores) == 0 || !n.Stores[0].Windowed() && (!n.Holds || n.Calls) {
			continue
		}
		window := Window{Store: n.Stores[0].Name}
		for _, store := range n.Stores {
			window.Change = cmp.Or(window.Change, p.changeOf(store.Name))
		}
		for _, number := range clocked.Numbers {
			if !number.Aligned {
				continue
			}
			if window.Change != "" {
				a.changed = append(a.changed, number.OwnName())
			}
			if !slices.Contains(a.windows, window) {
				a.windows = append(a.windows, window)
			}
		}
	}
	kept := p.shadow.shape.timedStores()
	for _, store := range p.old.shape.timedStores() {
		if !slices.Contains(kept, store) && !slices.ContainsFunc(a.windows, func(w Window) bool { return w.Store == store }) {
			a.windows = append(a.windows, Window{Store: store, Change: "only the old application keeps results in it"})
		}
	}
	slices.SortFunc(a.windows, func(a, b Window) int { return cmp.Compare(a.Store, b.Store) })
	return a
}

// timedStores returns the stores that have windows or hold results. A name may be there twice.
func (s shape) timedStores() []string {
	return slices.Concat(slices.Collect(maps.Keys(s.lifetimes)), s.holding)
}

// changeOf says how time passes differently for a store of the shadow than for its namesake, if it does.
func (p pair) changeOf(store string) string {
	now, recorded := p.shadow.record.Stores[store]
	was, existed := p.old.record.Stores[store]
	direct, repartitioned := p.shadow.inputKinds(now)
	wasDirect, wasRepartitioned := p.old.inputKinds(was)
	sharesInput := slices.ContainsFunc(now.Inputs, func(topic string) bool { return slices.Contains(was.Inputs, topic) })
	switch {
	case !recorded && !existed: // Stores that last no longer than a process are not on record.
		return ""
	case !existed || was.Retired:
		return "only the shadow has it"
	case now.Kind != was.Kind || now.Shape != was.Shape:
		return fmt.Sprintf("it was %s %s, and is %s %s", was.Kind, was.Shape, now.Kind, now.Shape)
	case p.shadow.shape.lifetimes[store] != p.old.shape.lifetimes[store]:
		return "its grace period differs"
	case slices.Contains(p.shadow.shape.holding, store) != slices.Contains(p.old.shape.holding, store):
		return "only one of the two holds its results back"
	case direct != wasDirect || repartitioned != wasRepartitioned:
		return "it is behind a repartition in only one of the two"
	case direct && (!sharesInput || now.Tasks != was.Tasks):
		return "it reads other partitions"
	}
	return ""
}

// inputKinds reports whether users' topics feed a store directly, and whether internal ones do.
func (a *application) inputKinds(store meta.Part) (direct, repartitioned bool) {
	direct = slices.ContainsFunc(store.Inputs, func(topic string) bool { return !a.isInternal(topic) })
	return direct, slices.ContainsFunc(store.Inputs, a.isInternal)
}

// clocks returns the times to which the clocks of unchanged steps must move.
func (a alignment) clocks(look Look) orders.Clocks {
	clocks := orders.Align(a.layout, look.Old, look.New)
	maps.DeleteFunc(clocks, func(name string, _ []int64) bool { return slices.Contains(a.changed, name) })
	return clocks
}
