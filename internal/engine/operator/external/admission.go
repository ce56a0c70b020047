package external

import (
	"context"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// admission lets a topic begin to feed a sink that earlier topics may have fed. It belongs to one session.
type admission struct {
	spec   *spec
	topics task.SinkTopics
	topic  *topology.Repartition

	// pending is what the last check found, if the topic has yet to take the sink over from another.
	pending *succession
	// fenced has the earlier partitions that are done, so that a call which times out does not start again.
	fenced map[Partition]bool
}

// check returns the generation of the partition's topic, if that may feed the sink. It changes nothing in the sink.
func (a *admission) check(ctx context.Context, partition Partition) (generation int64, err error) {
	next := &succession{partition: partition}
	next.own, err = a.history(ctx, partition.Application, partition.Name)
	if err != nil {
		return 0, err
	}
	if topic := next.own.topics[partition.TopicID]; topic != nil {
		a.pending = nil
		return topic.generation, nil
	}
	next.origin, err = a.topics.Origin(ctx, a.topic)
	if err != nil {
		return 0, err
	}
	next.earlier = next.own
	if next.changesApplication() {
		next.earlier, err = a.history(ctx, next.origin.Application, partition.Name)
		if err != nil {
			return 0, err
		}
	}
	next.rival, err = a.findRival(ctx, next)
	if err != nil {
		return 0, err
	}
	a.pending = nil
	if next.origin != nil || len(next.own.lastWriters(partition.TopicID)) > 0 {
		a.pending = next
	}
	return next.own.lastGeneration() + 1, next.check(a.spec.settings)
}

func (a *admission) history(ctx context.Context, application, name string) (history, error) {
	positions, err := a.spec.sink.Positions(ctx, application, name)
	if err != nil {
		return history{}, err
	}
	return newHistory(positions)
}

// findRival returns another application that has carried on from a savepoint's, and whose records the sink still has.
func (a *admission) findRival(ctx context.Context, next *succession) (string, error) {
	if next.origin == nil || next.origin.Shadowed {
		return "", nil
	}
	for _, successor := range next.earlier.successors {
		if successor == next.partition.Application {
			continue
		}
		fed, err := a.history(ctx, successor, next.partition.Name)
		if err != nil || len(fed.topics) > 0 {
			return successor, err
		}
	}
	return "", nil
}

// takeOver comes before each write that moves the position, and acts only before a topic's first. It checks again, since
// the sink may have been written since it was opened: by the application that this one shadows, or by a zombie of its own.
func (a *admission) takeOver(ctx context.Context, partition Partition) error {
	if a.pending == nil {
		return nil
	}
	// Another partition may have done all this by now.
	if _, err := a.check(ctx, partition); err != nil || a.pending == nil {
		return err
	}
	if err := a.fenceEarlierTopics(ctx, partition); err != nil {
		return err
	}
	if _, err := a.check(ctx, partition); err != nil || a.pending == nil {
		return err
	}
	if a.pending.changesApplication() {
		if err := a.noteSuccessor(ctx, partition, a.pending.origin.Application); err != nil {
			return err
		}
	}
	a.pending = nil
	return nil
}

// fenceEarlierTopics stops any writer that has outlived a reset or a restore, whose batch the new topic would
// repeat or be overwritten by. A key may have moved to any partition, so each fences them all.
func (a *admission) fenceEarlierTopics(ctx context.Context, partition Partition) error {
	for _, earlier := range a.pending.own.lastWriters(partition.TopicID) {
		if a.fenced[earlier] {
			continue
		}
		writer, _, err := a.spec.sink.Open(ctx, earlier)
		if err != nil {
			return err
		}
		writer.Close()
		a.fenced[earlier] = true
	}
	return nil
}

// noteSuccessor adds a position to those of the earlier application. Its others stay as they
// are from now on, and would let one of its savepoints repeat all that this application writes.
func (a *admission) noteSuccessor(ctx context.Context, partition Partition, earlier string) error {
	note, err := checkpoint{Successor: partition.Application}.encode()
	if err != nil {
		return err
	}
	partition.Application = earlier
	writer, _, err := a.spec.sink.Open(ctx, partition)
	if err != nil {
		return err
	}
	defer writer.Close()
	return writer.Write(ctx, Batch{Records: a.spec.sink.NewRecords().Slice(0, 0), Next: Position{Checkpoint: note}})
}
