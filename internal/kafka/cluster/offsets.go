package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
)

// Special times for [Cluster.Offsets].
const (
	Start int64 = -2
	// End is the high watermark, which lies past any open transaction.
	End int64 = -1
	// StableEnd is where a reader of committed records must stop for now.
	StableEnd int64 = -100
)

// Partitions lists all partitions of the topics.
func Partitions(topics ...Topic) (all []record.TopicPartition) {
	for _, t := range topics {
		for p := range t.Partitions {
			all = append(all, record.TopicPartition{Topic: t.Name, Partition: p})
		}
	}
	return all
}

func byTopic(partitions []record.TopicPartition) map[string][]int32 {
	topics := map[string][]int32{}
	for _, tp := range partitions {
		topics[tp.Topic] = append(topics[tp.Topic], tp.Partition)
	}
	return topics
}

// Offsets returns each partition's first offset at or after a time in
// milliseconds, or -1 if it has none.
func (c *Cluster) Offsets(ctx context.Context, at int64, partitions []record.TopicPartition) (map[record.TopicPartition]int64, error) {
	positions, err := c.Positions(ctx, at, partitions)
	offsets := make(map[record.TopicPartition]int64, len(positions))
	for tp, position := range positions {
		offsets[tp] = position.Offset
	}
	return offsets, err
}

// Positions is [Cluster.Offsets] with leader epochs. That of an end is the epoch of the leader that has answered.
func (c *Cluster) Positions(ctx context.Context, at int64, partitions []record.TopicPartition) (map[record.TopicPartition]Position, error) {
	offsets := map[record.TopicPartition]Position{}
	if len(partitions) == 0 {
		return offsets, nil
	}
	err := c.Retry(ctx, "list offsets", func() error {
		response, err := listRequest(at, partitions).RequestWith(ctx, c.Client)
		if err != nil {
			return err
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				tp := record.TopicPartition{Topic: t.Topic, Partition: p.Partition}
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return fmt.Errorf("%s: %w", tp, err)
				}
				offsets[tp] = Position{Offset: p.Offset, Epoch: record.LeaderEpochOf(p.LeaderEpoch)}
			}
		}
		return complete(offsets, partitions)
	})
	return offsets, err
}

func listRequest(at int64, partitions []record.TopicPartition) *kmsg.ListOffsetsRequest {
	request := kmsg.NewPtrListOffsetsRequest()
	if at == StableEnd {
		at = End
		request.IsolationLevel = 1
	}
	for name, numbers := range byTopic(partitions) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for _, number := range numbers {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition = number
			p.Timestamp = at
			topic.Partitions = append(topic.Partitions, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// complete guards against reading a missing answer as offset zero.
func complete[T any](answers map[record.TopicPartition]T, asked []record.TopicPartition) error {
	for _, tp := range asked {
		if _, ok := answers[tp]; !ok {
			return fmt.Errorf("the broker's answer leaves out %s", tp)
		}
	}
	return nil
}

// Committed is a group's position in a partition. At is -1 if it has none.
type Committed struct {
	At       int64
	Metadata string
	// LeaderEpoch is that of the record before At, if whoever committed had read it.
	LeaderEpoch record.LeaderEpoch
}

// Position returns how far the group has read.
func (c Committed) Position() Position { return Position{Offset: c.At, Epoch: c.LeaderEpoch} }

// Same compares two commits, but for their leader epochs, which not every broker keeps.
func (c Committed) Same(other Committed) bool {
	return c.At == other.At && c.Metadata == other.Metadata
}

// Committed returns a group's offsets. With stable, it first waits for the
// transactions that are committing them.
func (c *Cluster) Committed(
	ctx context.Context, group string, partitions []record.TopicPartition, stable bool,
) (map[record.TopicPartition]Committed, error) {
	return c.CommittedVia(ctx, c.Client, group, partitions, stable)
}

// CommittedVia is [Cluster.Committed] as told by the coordinator that another client knows.
func (c *Cluster) CommittedVia(
	ctx context.Context, client *kgo.Client, group string, partitions []record.TopicPartition, stable bool,
) (map[record.TopicPartition]Committed, error) {
	offsets := map[record.TopicPartition]Committed{}
	if len(partitions) == 0 {
		return offsets, nil
	}
	err := c.Retry(ctx, fmt.Sprintf("fetch the offsets of group %q", group), func() error {
		asked := kmsg.NewOffsetFetchRequestGroup()
		asked.Group = group
		for name, numbers := range byTopic(partitions) {
			asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: name, Partitions: numbers})
		}
		request := kmsg.NewPtrOffsetFetchRequest()
		request.RequireStable = stable
		request.Groups = append(request.Groups, asked)
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		clear(offsets)
		for _, g := range response.Groups {
			if err := readCommitted(g, partitions, offsets); err != nil {
				return err
			}
		}
		return complete(offsets, partitions)
	})
	return offsets, err
}

func readCommitted(g kmsg.OffsetFetchResponseGroup, asked []record.TopicPartition, into map[record.TopicPartition]Committed) error {
	if err := kerr.ErrorForCode(g.ErrorCode); errors.Is(err, kerr.GroupIDNotFound) {
		for _, tp := range asked {
			into[tp] = Committed{At: -1}
		}
	} else if err != nil {
		return err
	}
	for _, t := range g.Topics {
		for _, p := range t.Partitions {
			tp := record.TopicPartition{Topic: t.Topic, Partition: p.Partition}
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return fmt.Errorf("%s: %w", tp, err)
			}
			committed := Committed{At: p.Offset}
			// An offset with no metadata was set by a tool, and some tools send an epoch of zero for none.
			if p.Metadata != nil && *p.Metadata != "" {
				committed.Metadata = *p.Metadata
				committed.LeaderEpoch = record.LeaderEpochOf(p.LeaderEpoch)
			}
			into[tp] = committed
		}
	}
	return nil
}
