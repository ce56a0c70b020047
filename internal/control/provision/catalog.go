// Package provision fits a topology to a cluster. It finds the topics, creates the
// internal ones, and refuses to start on any that would give wrong results.
// The runtime calls it before it starts, and the admin tools to survey an application.
package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Application is a topology under an id.
type Application struct {
	ID   string
	Plan *topology.Plan
	// Defaults apply to each internal topic, beneath its step's own settings.
	Defaults topology.TopicSettings
	// Accepted names the unsafe changes that may be deployed.
	Accepted []string
	// ShadowOf, if set, is the application that this one is to run beside, muted. Once that is recorded, the record decides.
	ShadowOf string

	SessionTimeout, TransactionTimeout time.Duration
}

// Catalog is an application's topics at one moment. It never changes.
type Catalog struct {
	Layout *topology.Layout
	// Topics holds those that the application uses and that exist.
	Topics map[string]cluster.Topic

	// Prepare sets the rest.
	Configs map[string]cluster.Configs
	Epoch   string
	Control *meta.Control
	// Revision is higher for a layout that was first deployed later.
	Revision int64
	starts   map[string]map[string]int32
	// onRecord lists the partitions that the meta topic knew to have had offsets.
	onRecord []record.TopicPartition
	// awaited holds the patterns that matched no topic when the process first looked.
	awaited []string
}

// Layout sizes an application by its input topics. It also returns the topics
// that it saw: the inputs, and the outputs if asked.
func Layout(
	ctx context.Context, c *cluster.Cluster, app Application, withOutputs bool,
) (*topology.Layout, map[string]cluster.Topic, error) {
	names, outputs := app.Plan.UserTopics()
	if withOutputs {
		names = slices.Compact(slices.Sorted(slices.Values(append(names, outputs...))))
	}
	if slices.ContainsFunc(app.Plan.Nodes, func(n *topology.Node) bool { return n.Source != nil && n.Source.Pattern != nil }) {
		names = nil
	}
	found, err := c.Topics(ctx, names)
	if err != nil {
		return nil, nil, err
	}
	sizes := map[string]int32{}
	for name, topic := range found {
		sizes[name] = topic.Partitions
	}
	if err := leaveOutFormerTopics(ctx, c, app, found, sizes); err != nil {
		return nil, nil, err
	}
	layout, err := app.Plan.Layout(app.ID, sizes)
	return layout, found, err
}

// leaveOutFormerTopics keeps patterns from matching the internal topics of the application's
// other topologies: those that were left behind, and those of a newer one in a rolling deploy.
func leaveOutFormerTopics(
	ctx context.Context, c *cluster.Cluster, app Application, found map[string]cluster.Topic, sizes map[string]int32,
) error {
	var suspects []string
	for name := range found {
		if app.Plan.MayBeFormerTopic(app.ID, name) {
			suspects = append(suspects, name)
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	record, err := meta.Read(ctx, c, found[topology.MetaTopic(app.ID)])
	if err != nil {
		return err
	}
	for _, name := range suspects {
		if record.Topics[name].ID == found[name].ID.String() {
			delete(sizes, name)
		}
	}
	return nil
}

// Survey looks up an application's topics, and changes nothing.
func Survey(ctx context.Context, c *cluster.Cluster, app Application) (*Catalog, error) {
	layout, found, err := Layout(ctx, c, app, true)
	if err != nil && found != nil { // Whoever fixes the inputs may as well fix the outputs.
		err = errors.Join(err, checkOutputs(app.Plan, found))
	}
	if err != nil {
		return nil, err
	}
	_, outputs := app.Plan.UserTopics()
	internal := []string{topology.MetaTopic(app.ID)}
	for _, topic := range layout.Internal {
		internal = append(internal, topic.Name)
	}
	catalog := &Catalog{Layout: layout}
	catalog.Topics, err = c.Topics(ctx, internal)
	if err != nil {
		return nil, err
	}
	for name, topic := range found {
		if !slices.Contains(internal, name) && (layout.Partitions(name) > 0 || slices.Contains(outputs, name)) {
			catalog.Topics[name] = topic
		}
	}
	return catalog, nil
}

// Names returns the names of the catalog's topics, sorted.
func (c *Catalog) Names() []string { return slices.Sorted(maps.Keys(c.Topics)) }

func (c *Catalog) exists(topic string) bool { return c.Topics[topic].Partitions > 0 }

// InputPartitions lists the existing partitions that a sub-topology reads.
func (c *Catalog) InputPartitions(g *topology.Subtopology) (partitions []record.TopicPartition) {
	for _, name := range c.Layout.Topics(g) {
		partitions = append(partitions, cluster.Partitions(c.Topics[name])...)
	}
	return partitions
}

// AllInputs lists the existing partitions in which the group has a position: all that
// the tasks read, with those of repartition topics and without those of global tables.
func (c *Catalog) AllInputs() (partitions []record.TopicPartition) {
	for _, g := range c.Layout.Subtopologies {
		if !g.Global {
			partitions = append(partitions, c.InputPartitions(g)...)
		}
	}
	return partitions
}

const defaultTombstoneMillis = 24 * 60 * 60 * 1000

// TombstoneMillis returns how long a compacted topic keeps a tombstone, which may be [cluster.Unlimited].
func (c *Catalog) TombstoneMillis(topic string) int64 {
	return c.Configs[topic].Limit("delete.retention.ms", defaultTombstoneMillis)
}

// CheckOutputs refuses missing output and dead-letter topics.
func (c *Catalog) CheckOutputs() error { return checkOutputs(c.Layout.Plan, c.Topics) }

func checkOutputs(plan *topology.Plan, existing map[string]cluster.Topic) error {
	var errs []error
	_, outputs := plan.UserTopics()
	for _, name := range outputs {
		if existing[name].Partitions == 0 {
			errs = append(errs, fmt.Errorf("output topic %q does not exist: create it, or correct the name", name))
		}
	}
	return errors.Join(errs...)
}
