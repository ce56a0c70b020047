package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/reset"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// userSources returns the steps that read each of the users' topics, but for global tables.
func (p *Plan) userSources() map[string][]*topology.Node {
	sources := map[string][]*topology.Node{}
	for _, g := range p.catalog.Layout.Subtopologies {
		for _, input := range p.catalog.Layout.Task(g, 0).Inputs {
			if !g.Global && input.Repartition() == nil {
				sources[input.Topic] = input.Sources
			}
		}
	}
	return sources
}

func (p *Plan) savedInput(topic string) (savepoint.Input, bool) {
	if i := slices.IndexFunc(p.Saved.Inputs, func(in savepoint.Input) bool { return in.Topic == topic }); i >= 0 {
		return p.Saved.Inputs[i], true
	}
	return savepoint.Input{}, false
}

func positionIn(positions []savepoint.Position, partition int32) (savepoint.Position, bool) {
	if i := slices.IndexFunc(positions, func(at savepoint.Position) bool { return at.Partition == partition }); i >= 0 {
		return positions[i], true
	}
	return savepoint.Position{Time: record.NoTime}, false
}

// inputOffsets gives every input partition an offset, since a task with state and none does not start.
func (p *Plan) inputOffsets(ctx context.Context, c *cluster.Cluster) (map[record.TopicPartition]int64, error) {
	sources, offsets := p.userSources(), map[record.TopicPartition]int64{}
	starts, err := c.Offsets(ctx, cluster.Start, reset.Inputs(p.catalog))
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		source := sources[name][0].Source
		start := source.Start
		if source.Pattern != nil && slices.ContainsFunc(p.Saved.Inputs, func(in savepoint.Input) bool {
			return source.Pattern.MatchString(in.Topic)
		}) {
			start.Latest = false // The source had started, so all of a later topic is new.
		}
		errs = append(errs, p.topicOffsets(ctx, c, p.catalog.Topics[name], start, starts, offsets))
	}
	for _, saved := range p.Saved.Inputs {
		if sources[saved.Topic] == nil {
			p.note("The topology does not read topic %q, so the savepoint's offsets in it are left out.", saved.Topic)
		}
	}
	maps.Copy(offsets, p.chosen)
	maps.Copy(offsets, p.request.Offsets)
	return offsets, errors.Join(errs...)
}

func (p *Plan) topicOffsets(
	ctx context.Context, c *cluster.Cluster, topic cluster.Topic, start topology.Start, starts, into map[record.TopicPartition]int64,
) (err error) {
	saved, known := p.savedInput(topic.Name)
	if !known {
		p.note("Topic %q is not in the savepoint, and is read as on a first start.", topic.Name)
	}
	truncations, err := c.Truncations(ctx, readPositions(topic, saved))
	if err != nil {
		return err
	}
	for _, tp := range cluster.Partitions(topic) {
		position, started := positionIn(saved.Positions, tp.Partition)
		cut, truncated := truncations[tp]
		_, given := p.request.Offsets[tp]
		switch {
		case given:
		case known && (saved.ID != topic.ID.String() || p.Saved.Cluster != c.ID):
			return fmt.Errorf("topic %q has been made again, or is on another cluster, so the savepoint's offsets mean nothing in it: "+
				"give an offset for each of its partitions", topic.Name)
		case truncated && !start.SkipLost:
			return fmt.Errorf("offsets %d-%d of %s, which the savepoint counts, have been lost in a truncation: "+
				"use an earlier savepoint, or give the partition offset %[1]d to carry on from there", cut, position.Offset-1, tp)
		case truncated:
			into[tp] = max(cut, starts[tp])
			p.note("Offsets %d-%d of %s have been lost in a truncation, and what has taken their place is read.",
				cut, position.Offset-1, tp)
		case started && position.Offset >= starts[tp]:
			into[tp] = position.Offset
		case started && !start.SkipLost:
			return fmt.Errorf("offsets %d-%d of %s, which follow the savepoint, have been deleted: "+
				"use a later savepoint, or give the partition an offset to carry on without them", position.Offset, starts[tp]-1, tp)
		case started:
			into[tp] = starts[tp]
			p.note("Offsets %d-%d of %s have been deleted, and are skipped.", position.Offset, starts[tp]-1, tp)
		default:
			// All of a partition that was added to a topic is new.
			start.Latest = start.Latest && !known
			p.chosen[tp], err = firstOffset(ctx, c, tp, start, starts[tp])
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// readPositions returns how far a savepoint had read each partition that a topic still has.
func readPositions(topic cluster.Topic, saved savepoint.Input) map[record.TopicPartition]cluster.Position {
	read := map[record.TopicPartition]cluster.Position{}
	for _, tp := range cluster.Partitions(topic) {
		position, _ := positionIn(saved.Positions, tp.Partition)
		read[tp] = cluster.Position{Offset: position.Offset, Epoch: position.LeaderEpoch}
	}
	return read
}

// firstOffset returns where a source that has no offset begins.
func firstOffset(ctx context.Context, c *cluster.Cluster, tp record.TopicPartition, start topology.Start, oldest int64) (int64, error) {
	if !start.Latest && start.At.IsZero() {
		return oldest, nil
	}
	ends, err := c.Offsets(ctx, cluster.StableEnd, []record.TopicPartition{tp})
	if err != nil || start.Latest {
		return ends[tp], err
	}
	dated, err := c.Offsets(ctx, start.At.UnixMilli(), []record.TopicPartition{tp})
	if dated[tp] < 0 {
		return ends[tp], err
	}
	return dated[tp], err
}

// checkUnread reads the input that lies ahead of resized tasks. A record that was
// written for another number of partitions would meet a task that lacks its key.
func (p *Plan) checkUnread(c *cluster.Cluster, meter *operation.Meter) error {
	sources := p.userSources()
	keyed := map[string]*topology.Source{}
	for name, readers := range sources {
		saved, known := p.savedInput(name)
		grown := known && saved.Partitions != p.catalog.Topics[name].Partitions
		for _, reader := range readers {
			resized := slices.ContainsFunc(p.subtopologies, func(g *subtopologyPlan) bool {
				return g.Subtopology == reader.Subtopology && g.resized()
			})
			if (grown || resized) && len(p.catalog.Layout.Copartitioned(reader)) > 0 {
				keyed[name] = reader.Source
			}
		}
	}
	moves := slices.DeleteFunc(slices.Clone(p.Moves), func(move reset.Move) bool { return keyed[move.Topic] == nil || move.To == move.End })
	var total int64
	for _, move := range moves {
		total += move.End - move.To
	}
	meter.Begin("check input", total)
	s := newScanner(c, p.request.Limits, meter)
	for _, move := range moves {
		if err := s.checkPlaced(p.catalog.Topics[move.Topic], keyed[move.Topic], move); err != nil {
			return err
		}
	}
	for _, g := range p.subtopologies {
		for _, move := range p.Moves {
			if err := p.checkRerouted(s, g, move); err != nil {
				return fmt.Errorf("cannot rescale with unread input in topic %q: %w", move.Topic, err)
			}
		}
	}
	return meter.End()
}

// checkRerouted reads input that fed a resized sub-topology's stores directly, and now goes
// through a repartition topic. The merged clocks must not make it late.
func (p *Plan) checkRerouted(s scanner, g *subtopologyPlan, move reset.Move) error {
	if !g.resized() || move.To == move.End || move.Partition >= g.from ||
		slices.Contains(p.catalog.Layout.Topics(g.Subtopology), move.Topic) ||
		!slices.ContainsFunc(g.stores, func(store storePlan) bool { return store.saved.FedBy(move.Topic) }) {
		return nil
	}
	var heirs []int32
	for to := range int32(len(g.merged)) {
		if slices.Contains(g.donors(to), move.Partition) {
			heirs = append(heirs, to)
		}
	}
	return s.scan(p.catalog.Topics[move.Topic], move.Partition, span{move.To, move.End}, func(r *record.Raw) (err error) {
		for _, to := range heirs {
			err = cmp.Or(err, g.checkNotOvertaken(move.Partition, to, r.Time))
		}
		return err
	})
}

func (s scanner) checkPlaced(topic cluster.Topic, source *topology.Source, move reset.Move) error {
	const remedy = "process all input before partitions are added and the savepoint is made, " +
		"or put a Repartition before the first step that keeps state"
	placer, tp := savepoint.TopicPlacer(source), record.TopicPartition{Topic: move.Topic, Partition: move.Partition}
	return s.scan(topic, move.Partition, span{move.To, move.End}, func(r *record.Raw) error {
		if r.Key == nil {
			return nil
		}
		if source.CustomPartitioned {
			return fmt.Errorf("cannot rescale: %s has unread input from offset %d, and a custom partitioner, "+
				"so the task that holds its key is unknown: %s", tp, r.Offset, remedy)
		}
		home, err := placer.Place(r.Key, topic.Partitions)
		if err != nil || home == move.Partition {
			return err
		}
		return fmt.Errorf("cannot rescale: the unread record at offset %d of %s has a key whose state goes to partition %d of %d: %s",
			r.Offset, tp, home, topic.Partitions, remedy)
	})
}
