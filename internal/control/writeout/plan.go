// Package writeout is the control plane's side of writing out tables at a cut-over. It checks what
// is asked before the old application is fenced, tells each task its part, and finds out when all are done.
// The cut-over and the runtime call it.
package writeout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Plan returns the requests with all that tasks need to know, or why one cannot be met. It changes nothing.
// The catalog is the shadow's, and old is the id of the application that it replaces.
func Plan(
	ctx context.Context, c *cluster.Cluster, catalog *provision.Catalog, old string, requests []meta.WriteOut,
) ([]meta.WriteOut, error) {
	record := meta.Empty()
	if slices.ContainsFunc(requests, func(w meta.WriteOut) bool { return w.Correct }) {
		topic, err := provision.MetaOf(ctx, c, old)
		if err != nil {
			return nil, err
		}
		record, err = meta.Read(ctx, c, topic)
		if err != nil {
			return nil, err
		}
	}
	planned, err := plan(catalog.Layout, record, requests)
	if err != nil {
		return nil, err
	}
	// A changelog that cannot be found must stop the cut-over now, and not the new application after the fence.
	for _, w := range planned {
		if w.Correct {
			if _, err := findChangelog(ctx, c, w.OldChangelog); err != nil {
				return nil, fmt.Errorf("table %q cannot correct its outputs: %w", w.Table, err)
			}
		}
	}
	return planned, nil
}

func plan(layout *topology.Layout, old *meta.Meta, requests []meta.WriteOut) (planned []meta.WriteOut, err error) {
	type pair struct{ table, output string }
	asked := map[pair]bool{}
	for _, request := range requests {
		w, err := planOne(layout, old, request)
		if err != nil {
			return nil, fmt.Errorf("table %q cannot be written out: %w", request.Table, err)
		}
		for _, output := range w.Outputs {
			if asked[pair{w.Table, output}] {
				return nil, fmt.Errorf("table %q would be written out twice to %q: ask for it once", w.Table, output)
			}
			asked[pair{w.Table, output}] = true
		}
		planned = append(planned, w)
	}
	return planned, nil
}

func planOne(layout *topology.Layout, old *meta.Meta, request meta.WriteOut) (w meta.WriteOut, err error) {
	w = meta.WriteOut{Table: request.Table, Output: request.Output, Correct: request.Correct}
	table := findStore(layout.Plan, w.Table)
	switch {
	case table == nil:
		return w, fmt.Errorf("the topology has no such store: those that can be are %q", candidates(layout.Plan))
	case !table.WritesOut || table.Owner.Subtopology.Global:
		return w, fmt.Errorf("it is a store of step %s, and not a table with one row for each key: those that can be are %q",
			table.Owner.Label(), candidates(layout.Plan))
	case table.Unlogged:
		return w, errors.New("it has no changelog, so a task that moved half way would lose the rest: remove NoChangelog")
	}
	reached := layout.WriteOutRoute(table, "").Outputs
	w.Outputs = layout.WriteOutRoute(table, w.Output).Outputs
	switch {
	case len(reached) == 0:
		return w, errors.New("it reaches no output but through a join, a processor or a step with a store, which must not see its rows " +
			"again: write out the last table before the output, or add one there with Materialize or ToTable")
	case len(w.Outputs) == 0:
		return w, fmt.Errorf("it has no way of its own to output %q: leave the output out to fill all of %q", w.Output, reached)
	case !w.Correct:
		return w, nil
	}
	w.OldChangelog = topology.StoreTopic(old.Application, table)
	w.SamePlacement, err = planCorrection(layout, table, old)
	return w, err
}

// planCorrection decides how a task tells which old keys are its own. A task that took
// another's key for its own would find no row for it, and delete a row that is there.
func planCorrection(layout *topology.Layout, table *topology.Store, old *meta.Meta) (samePlacement bool, err error) {
	const otherwise = "write it out with no correction, to a new output"
	switch was := provision.CompareTable(layout, table.Name, old); {
	case !was.Found:
		return false, fmt.Errorf("application %q has no store of that name, whose keys a correction needs: keep the name, or %s",
			old.Application, otherwise)
	case !was.Logged:
		return false, fmt.Errorf("its store in application %q has no changelog, so its keys are unknown: %s", old.Application, otherwise)
	case !was.SameKeys:
		return false, fmt.Errorf("its store in application %q is of another kind, or has other keys: %s", old.Application, otherwise)
	case storequery.Of(table).PlacesOwnKeys(layout):
		return false, nil
	case was.SamePlacement:
		return true, nil
	default:
		return false, fmt.Errorf("its inputs or its partitions differ from those in application %q, and a producer places its keys, "+
			"so no task knows which old keys are its own: put a Repartition before it, or %s", old.Application, otherwise)
	}
}

func findStore(plan *topology.Plan, name string) *topology.Store {
	for _, g := range plan.Subtopologies {
		for _, store := range g.Stores {
			if store.Name == name {
				return store
			}
		}
	}
	return nil
}

// candidates lists the tables that reach an output.
func candidates(plan *topology.Plan) (names []string) {
	for _, g := range plan.Subtopologies {
		for _, store := range g.Stores {
			if store.WritesOut && !store.Unlogged && !g.Global && len(plan.WriteOutRoute(store, "").Outputs) > 0 {
				names = append(names, store.Name)
			}
		}
	}
	slices.Sort(names)
	return names
}
