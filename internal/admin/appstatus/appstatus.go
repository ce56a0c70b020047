// Package appstatus describes a whole application from what Kafka knows of it.
// It changes nothing. Only streams/admin calls it.
package appstatus

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/topology"
)

// Overview is an application at about one moment.
type Overview struct {
	Group group.Description
	// Unfinished names an operation that has begun and not ended.
	Unfinished string
	// Tasks are sorted by id.
	Tasks []Task
	// Control has the rate limits, and the members' progress reports.
	Control *meta.Control
	// Redrive is nil if there has been none since the last reset.
	Redrive *redrive.Progress
	// Epoch is [meta.Meta.Epoch].
	Epoch string
	// Behind counts the input offsets that a muted shadow has yet to commit and the application which it shadows has.
	// It is -1 if that one's offsets cannot be read.
	Behind int64
}

// Task is a task of the caller's topology.
type Task struct {
	ID taskid.ID
	// Owner is a member's name, or empty.
	Owner  string
	Lag    int64
	Inputs []Input
}

// Input is the group's place in one partition.
type Input struct {
	Topic     string
	Partition int32
	// Committed is -1 if the group has no offset.
	Committed, End, Lag int64
}

// Read looks at the group, its offsets and the meta topic.
func Read(ctx context.Context, c *cluster.Cluster, app provision.Application) (o Overview, err error) {
	catalog, err := provision.Survey(ctx, c, app)
	if err != nil {
		return o, err
	}
	record, err := catalog.Record(ctx, c)
	if err != nil {
		return o, err
	}
	o.Unfinished = record.Operation
	o.Epoch = record.Epoch
	o.Control, err = catalog.ReadControl(ctx, c)
	if err != nil {
		return o, err
	}
	o.Redrive, err = redrive.NewService(c, catalog, record, o.Control).Progress(ctx)
	if err != nil {
		return o, err
	}
	o.Group, err = group.Describe(ctx, c, app.ID)
	if err != nil {
		return o, err
	}
	owners := map[taskid.ID]string{}
	for _, member := range o.Group.Members {
		for _, id := range member.Assignment.Active {
			owners[id] = member.Name
		}
	}
	for _, g := range catalog.Layout.Subtopologies {
		if g.Global {
			continue
		}
		tasks, err := readTasks(ctx, c, catalog, g, owners)
		if err != nil {
			return o, err
		}
		o.Tasks = append(o.Tasks, tasks...)
	}
	slices.SortFunc(o.Tasks, func(a, b Task) int { return a.ID.Compare(b.ID) })
	if o.Control.Muted() {
		o.Behind = behind(ctx, c, catalog.Layout, o.Control.Shadow.Of, o.Tasks)
	}
	return o, nil
}

func behind(ctx context.Context, c *cluster.Cluster, layout *topology.Layout, old string, tasks []Task) (offsets int64) {
	lags := map[record.TopicPartition]Input{}
	for _, task := range tasks {
		for _, input := range task.Inputs {
			if !layout.IsInternal(input.Topic) {
				lags[record.TopicPartition{Topic: input.Topic, Partition: input.Partition}] = input
			}
		}
	}
	committed, err := c.Committed(ctx, old, slices.Collect(maps.Keys(lags)), false)
	if err != nil {
		c.Logger.Warn("cannot compare the shadow with the application that it shadows", zap.Error(err))
		return -1
	}
	for tp, input := range lags {
		offsets += max(0, min(committed[tp].At, input.End)-(input.End-input.Lag))
	}
	return offsets
}

func readTasks(
	ctx context.Context, c *cluster.Cluster, catalog *provision.Catalog, g *topology.Subtopology, owners map[taskid.ID]string,
) (tasks []Task, err error) {
	partitions := catalog.InputPartitions(g)
	committed, err := c.Committed(ctx, catalog.Layout.App, partitions, false)
	if err != nil {
		return nil, err
	}
	var starts, ends map[record.TopicPartition]int64
	starts, err = c.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return nil, err
	}
	ends, err = c.Offsets(ctx, cluster.StableEnd, partitions)
	if err != nil {
		return nil, err
	}
	for partition := range catalog.Layout.TaskCount(g) {
		spec := catalog.Layout.Task(g, partition)
		task := Task{ID: spec.ID, Owner: owners[spec.ID]}
		for _, source := range spec.Inputs {
			tp := source.TopicPartition
			input := Input{Topic: tp.Topic, Partition: tp.Partition, Committed: -1, End: ends[tp]}
			if offset, exists := committed[tp]; exists { // A repartition topic may not, yet.
				input.Committed = offset.At
			}
			input.Lag = max(0, input.End-max(input.Committed, starts[tp]))
			task.Inputs = append(task.Inputs, input)
			task.Lag += input.Lag
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}
