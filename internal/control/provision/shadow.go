package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// MutedUnder reports whether the application is muted once it has been started, reset or restored with these settings.
func (a Application) MutedUnder(control *meta.Control) bool {
	return control.Muted() || a.ShadowOf != "" && control.Shadow == nil
}

// checkShadow refuses a start that would mute an application whose readers already rely on it.
func (in *inspection) checkShadow(ctx context.Context) error {
	app, control := in.app, in.catalog.Control
	if app.ShadowOf != "" && control.Shadow == nil && in.record.Application != "" {
		return fmt.Errorf("application %q has been deployed with its outputs on, so a start cannot make it a shadow of %q: "+
			"give the shadow an id of its own, or reset or restore this one with the same option", app.ID, app.ShadowOf)
	}
	return CheckShadow(ctx, in.cluster, app, control)
}

// CheckShadow refuses settings that contradict the record of a shadow, and a shadow that could not follow the old application.
func CheckShadow(ctx context.Context, c *cluster.Cluster, app Application, control *meta.Control) error {
	recorded := control.Shadow
	switch {
	case app.ShadowOf == app.ID:
		return fmt.Errorf("application %q cannot be a shadow of itself: give the new release another id", app.ID)
	case recorded != nil && app.ShadowOf != "" && app.ShadowOf != recorded.Of:
		return fmt.Errorf("application %q began as a shadow of %q, and cannot become one of %q: give the new shadow an id of its own",
			app.ID, recorded.Of, app.ShadowOf)
	case control.Muted():
		return checkFeedback(ctx, c, app.Plan, recorded.Of)
	case recorded != nil || app.ShadowOf == "":
		return nil
	}
	if err := checkOld(ctx, c, app.ShadowOf); err != nil {
		return err
	}
	return checkFeedback(ctx, c, app.Plan, app.ShadowOf)
}

// MetaOf returns the meta topic of any application. It is the zero topic if there is none.
func MetaOf(ctx context.Context, c *cluster.Cluster, id string) (cluster.Topic, error) {
	name := topology.MetaTopic(id)
	found, err := c.Topics(ctx, []string{name})
	return found[name], err
}

// checkOld catches a misspelt id at the first start, since the record cannot be changed afterwards.
func checkOld(ctx context.Context, c *cluster.Cluster, id string) error {
	topic, err := MetaOf(ctx, c, id)
	if err != nil {
		return err
	}
	if topic.Partitions == 0 {
		return fmt.Errorf("there is no application %q to shadow, as topic %q does not exist: correct the id", id, topology.MetaTopic(id))
	}
	control, err := meta.ReadControl(ctx, c, topic)
	if err == nil && control.Fence != nil {
		err = fmt.Errorf("application %q has already been cut over to %q: shadow that one", id, control.Fence.To)
	}
	return err
}

// checkFeedback looks at the topics that the topology writes and also reads. A shadow reads there what the
// old application writes, and never its own results. That is right for a topic that the old one reads too:
// each record is processed once, on one side of the cut. Any other would starve the steps behind it.
func checkFeedback(ctx context.Context, c *cluster.Cluster, plan *topology.Plan, old string) error {
	inputs, outputs := plan.UserTopics()
	for _, topic := range inputs {
		if !slices.Contains(outputs, topic) {
			continue
		}
		read, err := reads(ctx, c, old, topic)
		if err != nil {
			return err
		}
		if !read {
			return fmt.Errorf("the topology writes topic %q and reads it back, and application %q does not read it. "+
				"A shadow writes nothing there, so the steps behind it would miss all results from before the cut: "+
				"use Repartition in its place", topic, old)
		}
	}
	return nil
}

// reads reports whether an application has a position in a topic, or a store that it fills, as a global table is.
func reads(ctx context.Context, c *cluster.Cluster, app, topic string) (bool, error) {
	found, err := c.Topics(ctx, []string{topic, topology.MetaTopic(app)})
	if err != nil {
		return false, err
	}
	record, err := meta.Read(ctx, c, found[topology.MetaTopic(app)])
	if err != nil {
		return false, err
	}
	for store := range maps.Values(record.Stores) {
		if !store.Retired && slices.Contains(store.Inputs, topic) {
			return true, nil
		}
	}
	committed, err := c.Committed(ctx, app, cluster.Partitions(found[topic]), false)
	for _, offset := range committed {
		if offset.At >= 0 {
			return true, nil
		}
	}
	return false, err
}

// RecordShadow records that the application is a shadow, if its settings say so and that is new, and returns the
// control keys as they then are. It must come before the application's id is recorded: see [inspection.checkShadow].
func (c *Catalog) RecordShadow(ctx context.Context, cl *cluster.Cluster, app Application, control *meta.Control) (*meta.Control, error) {
	if app.ShadowOf == "" || control.Shadow != nil {
		return control, nil
	}
	if err := meta.WriteShadow(ctx, cl, topology.MetaTopic(app.ID), app.ShadowOf); err != nil {
		return nil, err
	}
	// A start must not go on from a reading that lacks the record, as that of a new leader may for a moment.
	var backoff cluster.Backoff
	for {
		fresh, err := c.ReadControl(ctx, cl)
		if err != nil || fresh.Shadow != nil {
			return fresh, err
		}
		if err := backoff.Wait(ctx, cl.Logger, "read the record of the shadow back", errNotYetReadable); err != nil {
			return nil, err
		}
	}
}

var errNotYetReadable = errors.New("the meta topic does not show it yet")

// OldTable says how a table of a shadow stands to the old application's of the same name.
type OldTable struct {
	// Found says that the old application has such a store, and Logged that it has a changelog.
	Found, Logged bool
	// SameKeys says that the stores are of one kind, and encode their keys alike.
	SameKeys bool
	// SamePlacement says that the same topics fill both, in as many tasks.
	SamePlacement bool
}

// CompareTable compares one of the layout's stores with the record of another application.
func CompareTable(layout *topology.Layout, store string, old *meta.Meta) OldTable {
	was, found := old.Stores[store]
	now := storeParts(layout)[store]
	inputs := func(part meta.Part, app string) (names []string) {
		for _, name := range part.Inputs {
			if _, internal := old.Topics[name]; internal || layout.IsInternal(name) {
				name = "/" + strings.TrimPrefix(name, app)
			}
			names = append(names, name)
		}
		slices.Sort(names)
		return names
	}
	return OldTable{
		Found: found && !was.Retired, Logged: was.Logged, SameKeys: was.Kind == now.Kind && was.Keys == now.Keys,
		SamePlacement: was.Tasks == now.Tasks && slices.Equal(inputs(was, old.Application), inputs(now, layout.App)),
	}
}
