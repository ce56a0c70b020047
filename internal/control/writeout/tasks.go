package writeout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// concerns reports whether a sub-topology has one of the tables.
func concerns(g *topology.Subtopology, planned []meta.WriteOut) bool {
	return slices.ContainsFunc(planned, func(w meta.WriteOut) bool { return storeIn(g, w.Table) != nil })
}

func storeIn(g *topology.Subtopology, name string) *topology.Store {
	if i := slices.IndexFunc(g.Stores, func(s *topology.Store) bool { return s.Name == name }); i >= 0 && !g.Global {
		return g.Stores[i]
	}
	return nil
}

// ForTask returns one task's part of the write-outs, or nil if it has none.
func ForTask(c *cluster.Cluster, layout *topology.Layout, spec topology.Task, planned []meta.WriteOut) *task.WriteOut {
	if !concerns(spec.Subtopology, planned) {
		return nil
	}
	// Other tasks' tables keep their places, so that a committed position means the same after a deploy.
	order := &task.WriteOut{Tables: make([]task.TableWriteOut, len(planned))}
	for i, w := range planned {
		store := storeIn(spec.Subtopology, w.Table)
		if store == nil {
			continue
		}
		order.Tables[i] = task.TableWriteOut{Store: store, Route: layout.WriteOutRoute(store, w.Output)}
		if w.Correct {
			old := oldChangelog{cluster: c, name: w.OldChangelog, all: !w.SamePlacement, partition: spec.ID.Partition}
			order.Tables[i].Old = &task.OldTable{Read: old.read, Mixed: old.all}
		}
	}
	return order
}

// Pending counts the tasks that have yet to commit the end of their write-outs.
func Pending(ctx context.Context, c *cluster.Cluster, catalog *provision.Catalog, planned []meta.WriteOut) (tasks int, err error) {
	layout := catalog.Layout
	// A task commits its numbers with each of its inputs, so one speaks for all.
	var firsts []record.TopicPartition
	for _, g := range layout.Subtopologies {
		for p := int32(0); concerns(g, planned) && p < layout.TaskCount(g); p++ {
			firsts = append(firsts, layout.Task(g, p).Inputs[0].TopicPartition)
		}
	}
	if len(firsts) == 0 {
		return 0, nil
	}
	committed, err := c.Committed(ctx, layout.App, firsts, false)
	if err != nil {
		return 0, err
	}
	for _, tp := range firsts {
		if !task.WrittenOut(committed[tp].Metadata) {
			tasks++
		}
	}
	return tasks, nil
}

// readBudget is the memory in which a task fetches the old changelog.
const readBudget = 2 << 20

// oldChangelog is the part of the fenced application's changelog in which a task looks for its keys.
type oldChangelog struct {
	cluster *cluster.Cluster
	name    string
	// all says that every partition may have some. Otherwise only partition does.
	all       bool
	partition int32
}

var errNoChangelog = errors.New("does not exist")

func findChangelog(ctx context.Context, c *cluster.Cluster, name string) (cluster.Topic, error) {
	found, err := c.Topics(ctx, []string{name})
	if err == nil && found[name].Partitions == 0 {
		err = fmt.Errorf("the old application's changelog %q %w", name, errNoChangelog)
	}
	return found[name], err
}

// read implements [task.OldTable.Read].
func (o oldChangelog) read(ctx context.Context, visit func(*record.Raw) error) error {
	topic, err := findChangelog(ctx, o.cluster, o.name)
	if errors.Is(err, errNoChangelog) {
		return fmt.Errorf("%w: to go on without the tombstones, create an empty topic of that name", err)
	}
	if err != nil {
		return err
	}
	partitions := slices.DeleteFunc(cluster.Partitions(topic), func(tp record.TopicPartition) bool {
		return !o.all && tp.Partition != o.partition
	})
	if len(partitions) == 0 {
		return nil
	}
	starts, err := o.cluster.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return err
	}
	ends, err := o.cluster.Offsets(ctx, cluster.End, partitions)
	if err != nil {
		return err
	}
	fetcher := fetch.New(o.cluster, readBudget)
	defer fetcher.Close()
	for _, tp := range partitions {
		err := fetcher.Read(ctx, topic, tp.Partition, starts[tp], ends[tp], visit)
		if _, moved := errors.AsType[*fetch.OutOfRangeError](err); moved { // Compaction can move the start.
			return serde.Retryable(err)
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", tp, err)
		}
	}
	return nil
}
