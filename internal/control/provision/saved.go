package provision

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// StoreParts describes a plan's stores as the meta topic does, but for their sizes.
func StoreParts(app string, plan *topology.Plan) map[string]meta.Part {
	return storeParts(&topology.Layout{Plan: plan, App: app})
}

// CompareSaved compares the catalog's topology with a savepoint's stores, and with
// its repartition topics and the records waiting in each.
func (c *Catalog) CompareSaved(stores map[string]meta.Part, waiting map[string]int64, accepted []string) []Change {
	r := &review{catalog: c, record: &meta.Meta{Stores: stores}, accepted: accepted, stores: storeParts(c.Layout)}
	for _, name := range names(r.stores, stores) {
		old, saved := stores[name]
		now, wanted := r.stores[name]
		switch {
		case !saved:
			r.safe(added, name, "store %q is not in the savepoint, and starts empty", name)
		case !old.Logged:
			r.safe(changelogChanged, name, "store %q had no changelog, so the savepoint has none of its rows", name)
		case !wanted:
			r.unsafe(removed, name, "store %q is gone%s, so its saved rows would be left out", name, r.renameHint(old))
		case !now.Logged:
			r.unsafe(changelogChanged, name, "store %q no longer has a changelog, so its saved rows would be left out", name)
		default:
			r.compareStore(name, old, now)
		}
	}
	for name, count := range waiting {
		if count > 0 && !slices.ContainsFunc(c.Layout.Repartitions, func(topic *topology.Repartition) bool { return topic.Name == name }) {
			r.unsafe(dropped, name, "repartition topic %q is gone, so the %d records that wait in it would be lost", name, count)
		}
	}
	return r.changes
}

// FirstDeploy returns the writes that make the catalog's topology the only one on record.
func (c *Catalog) FirstDeploy(ctx context.Context, cl *cluster.Cluster) (map[string]any, error) {
	r, err := c.review(ctx, cl, meta.Empty(), nil)
	if err != nil {
		return nil, err
	}
	return r.news, nil
}
