// Package reset empties an application's state, and moves it in its input. A restore is a
// reset that fills the new topics, so package transfer calls it, as does streams/admin.
package reset

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Target is where a reset puts the input.
type Target struct {
	// At is a time for [cluster.Cluster.Offsets]. If it is nil, Offsets must be complete.
	At *int64
	// Offsets override At.
	Offsets map[record.TopicPartition]int64
}

// Move is what a reset does to one input partition.
type Move struct {
	Topic     string
	Partition int32
	// From is -1 if the group has no offset.
	From, To   int64
	Start, End int64
}

// Plan is what a reset will do.
type Plan struct {
	// Unfinished names an operation that was interrupted, if there is one.
	Unfinished string
	Delete     []cluster.Topic
	Create     []cluster.TopicSpec
	Moves      []Move

	catalog *provision.Catalog
	epoch   string
}

// NewPlan works out a reset, and changes nothing.
func NewPlan(ctx context.Context, c *cluster.Cluster, app provision.Application, target Target) (*Plan, error) {
	described, err := operation.DescribeStopped(ctx, c, app.ID)
	if err != nil {
		return nil, err
	}
	catalog, err := provision.Survey(ctx, c, app)
	if err != nil {
		return nil, err
	}
	record, err := catalog.Record(ctx, c)
	if err != nil {
		return nil, err
	}
	control, err := catalog.ReadControl(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := control.CheckNotFenced(); err != nil {
		return nil, err
	}
	if err := provision.CheckShadow(ctx, c, app, control); err != nil {
		return nil, err
	}
	catalog.Control = control
	p := &Plan{Unfinished: record.Operation, Create: app.DataSpecs(catalog.Layout), catalog: catalog, epoch: record.Epoch}
	p.Delete, err = ownTopics(ctx, c, catalog.Layout, record)
	if err != nil {
		return nil, err
	}
	p.Moves, err = moves(ctx, c, app.ID, Inputs(catalog), target)
	if err != nil {
		return nil, err
	}
	if err := checkRights(ctx, c, app.ID, described, p.Delete); err != nil {
		return nil, err
	}
	return p, app.ProveCreation(ctx, c, catalog.Layout, p.Create)
}

// Inputs lists the partitions of users' topics in which the group has a position.
func Inputs(catalog *provision.Catalog) []record.TopicPartition {
	return slices.DeleteFunc(catalog.AllInputs(), func(tp record.TopicPartition) bool { return catalog.Layout.IsInternal(tp.Topic) })
}

func moves(ctx context.Context, c *cluster.Cluster, app string, partitions []record.TopicPartition, target Target) ([]Move, error) {
	for tp := range target.Offsets {
		if !slices.Contains(partitions, tp) {
			return nil, fmt.Errorf("an offset was given for %s, which is not an input of application %q: correct it, or leave it out",
				tp, app)
		}
	}
	committed, err := c.Committed(ctx, app, partitions, false)
	if err != nil {
		return nil, err
	}
	times := []int64{cluster.Start, cluster.StableEnd}
	if target.At != nil {
		times = append(times, *target.At)
	}
	// The end is listed last, so that it is never behind another answer.
	listed := map[int64]map[record.TopicPartition]int64{}
	for _, at := range append(times, cluster.End) {
		listed[at], err = c.Offsets(ctx, at, partitions)
		if err != nil {
			return nil, err
		}
	}
	var all []Move
	for _, tp := range partitions {
		move := Move{
			Topic:     tp.Topic,
			Partition: tp.Partition,
			From:      committed[tp].At,
			Start:     listed[cluster.Start][tp],
			End:       listed[cluster.End][tp],
		}
		given, isGiven := target.Offsets[tp]
		switch {
		case isGiven && (given < move.Start || given > move.End):
			return nil, fmt.Errorf("%s has no offset %d: use %d to %d", tp, given, move.Start, move.End)
		case isGiven:
			move.To = given
		case target.At == nil:
			return nil, fmt.Errorf("the reset does not say where %s goes: "+
				"give the start, the end or a time, or an offset for every input partition", tp)
		case listed[*target.At][tp] < 0:
			move.To = listed[cluster.StableEnd][tp] // Nothing is that recent.
		default:
			move.To = listed[*target.At][tp]
		}
		all = append(all, move)
	}
	return all, nil
}

// ownTopics finds the existing topics that this topology needs, or that an earlier
// one has recorded. A name's prefix alone proves nothing.
func ownTopics(ctx context.Context, c *cluster.Cluster, layout *topology.Layout, record *meta.Meta) (own []cluster.Topic, err error) {
	all, err := c.Topics(ctx, nil)
	if err != nil {
		return nil, err
	}
	_, outputs := layout.UserTopics()
	neighbours := neighbours{cluster: c, app: layout.App, topics: all, records: map[string]*meta.Meta{}}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		recorded := claims(c, record, all[name]) && strings.HasPrefix(name, layout.App+"-")
		users := layout.Partitions(name) > 0 || slices.Contains(outputs, name)
		if !layout.IsInternal(name) && (!recorded || users) {
			continue
		}
		if err := neighbours.checkUnclaimed(ctx, all[name], recorded); err != nil {
			return nil, err
		}
		own = append(own, all[name])
	}
	return own, nil
}

// claims reports whether a record names this very topic, or the original of which
// it is a mirror.
func claims(c *cluster.Cluster, record *meta.Meta, topic cluster.Topic) bool {
	last, known := record.Topics[topic.Name]
	return known && (last.ID == topic.ID.String() || last.Cluster != c.ID)
}
