package takeover

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

func (s *session) groups(ctx context.Context) (groups kadm.ListedGroups, err error) {
	err = s.cluster.Retry(ctx, "list groups", func() (err error) {
		groups, err = s.cluster.Admin.ListGroups(ctx)
		return err
	})
	return groups, err
}

// groupOffsets returns all that the group has committed in the given topics, once its
// open transactions have ended.
func (s *session) groupOffsets(ctx context.Context, topics map[string]cluster.Topic) (provision.Offsets, error) {
	var partitions []record.TopicPartition
	err := s.cluster.Retry(ctx, fmt.Sprintf("fetch the offsets of group %q", s.app.ID), func() error {
		fetched, err := s.cluster.Admin.FetchOffsets(ctx, s.app.ID)
		partitions = nil
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		for name := range fetched {
			partitions = append(partitions, cluster.Partitions(topics[name])...)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	offsets, err := s.cluster.Committed(ctx, s.app.ID, partitions, true)
	maps.DeleteFunc(offsets, func(_ record.TopicPartition, offset cluster.Committed) bool { return offset.At < 0 })
	return offsets, err
}

// closeTimes returns, by partition, the time up to which Java has emitted a store's
// final results. It keeps that in the metadata of whichever topics its task read.
func (p *planner) closeTimes(javaName string) map[int32]int64 {
	times := map[int32]int64{}
	for tp, offset := range p.found {
		_, numbers := offsetmeta.Decode(offset.Metadata)
		if time, ok := numbers.Get(javaName); ok {
			times[tp.Partition] = max(times[tp.Partition], time)
		}
	}
	return times
}

// planOffsets keeps Java's offsets, and gives each task's its clocks.
func (p *planner) planOffsets(ctx context.Context) error {
	layout := p.catalog.Layout
	p.offsets = provision.Offsets{}
	for _, g := range layout.Subtopologies {
		if g.Global {
			continue
		}
		partitions := p.catalog.InputPartitions(g)
		starts, err := p.cluster.Offsets(ctx, cluster.Start, partitions)
		if err != nil {
			return err
		}
		ends, err := p.cluster.Offsets(ctx, cluster.End, partitions)
		if err != nil {
			return err
		}
		for _, name := range layout.Topics(g) {
			p.checkInput(name, starts, ends)
		}
		for partition := range layout.TaskCount(g) {
			for _, input := range layout.Task(g, partition).Inputs {
				offset, known := p.found[input.TopicPartition]
				// Its records have all been read, or are waived. A new one ends at zero.
				if input.Repartition() != nil {
					offset.At = ends[input.TopicPartition]
					offset.LeaderEpoch = record.LeaderEpoch{}
					known = true
				}
				if !known {
					continue
				}
				offset = p.withClocks(offset, g, partition)
				if size := len(offset.Metadata); size > offsetmeta.MaxBytes {
					return fmt.Errorf("the clocks of %s need %d bytes of offset metadata, and brokers allow %d: "+
						"split the sub-topology with Repartition, and %s", input.TopicPartition, size, offsetmeta.MaxBytes, rebuild)
				}
				p.offsets[input.TopicPartition] = offset
			}
		}
	}
	return nil
}

func (p *planner) checkInput(name string, starts, ends map[record.TopicPartition]int64) {
	layout, topic := p.catalog.Layout, p.catalog.Topics[name]
	if layout.IsInternal(name) {
		if topic.Partitions > 0 && topic.Partitions != layout.Partitions(name) {
			p.obstruct("partitions", name, "", "Java's topic has %d partitions and the topology needs %d: "+
				"give the step Partitions(%[1]d), or another name", topic.Partitions, layout.Partitions(name))
		}
		return
	}
	var read, filled bool
	for _, tp := range cluster.Partitions(topic) {
		_, known := p.found[tp]
		read = read || known
		filled = filled || ends[tp] > starts[tp]
	}
	if filled && !read {
		p.obstruct("unread", name, "the topic is read as a new input is",
			"Java has no offset in this input: correct its name, or reset the application if the offsets have expired")
	}
}

// withClocks keeps Java's own entries, so that a second attempt finds what the first did.
func (p *planner) withClocks(offset cluster.Committed, g *topology.Subtopology, partition int32) cluster.Committed {
	time, numbers := offsetmeta.Decode(offset.Metadata)
	entries := numbers.Entries()
	maps.DeleteFunc(entries, func(name string, _ int64) bool { return !provision.IsJavaEntry(name) })
	for _, store := range g.Stores {
		if clocks := p.clocks[store.Name]; clocks != nil {
			addNumbers(entries, store.Owner, clocks[partition])
		}
	}
	// No changelog's end is added before the task's first commit, which drops Java's entries.
	offset.Metadata = offsetmeta.Encode(time, offsetmeta.Pack(entries, 0))
	return provision.Stamp(offset)
}

// addNumbers adds a step's numbers. A clock with the same name, such as a join's, starts with no time.
func addNumbers(entries map[string]int64, step *topology.Node, values map[string]int64) {
	for name, value := range values {
		entries[name] = value
		if number, declared := step.Number(name); declared {
			for _, namesake := range step.Subtopology.Namesakes(number) {
				entries[namesake.OwnName()] = record.NoTime
			}
		}
	}
}
