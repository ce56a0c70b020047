package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/base/record"
)

// Position is how far a partition has been read.
type Position struct {
	// Offset is the first that has not been read.
	Offset int64
	// Epoch is that of the record before Offset.
	Epoch record.LeaderEpoch
}

// Truncations returns, for each partition whose log has lost records before the given
// position, the first offset that it lost. A position with no epoch cannot be checked.
func (c *Cluster) Truncations(ctx context.Context, read map[record.TopicPartition]Position) (map[record.TopicPartition]int64, error) {
	queries := map[record.TopicPartition]EpochQuery{}
	for tp, position := range read {
		if position.Epoch.Known {
			queries[tp] = EpochQuery{Position: position}
		}
	}
	truncations := map[record.TopicPartition]int64{}
	if len(queries) == 0 {
		return truncations, nil
	}
	err := c.Retry(ctx, "check for truncated logs", func() error {
		for tp, answer := range c.CheckEpochs(ctx, c.Client, queries) {
			if answer.Err != nil {
				return fmt.Errorf("%s: %w", tp, answer.Err)
			}
			if answer.Truncated {
				truncations[tp] = answer.At
			}
		}
		return c.keepEndedEpochs(ctx, truncations, read)
	})
	if err != nil {
		return nil, err
	}
	return truncations, nil
}

// keepEndedEpochs drops the truncations of epochs that are still current. The end of such an epoch is merely
// the log's. A position past it is of a replaced topic or was set by hand, and does not tell where a loss begins.
func (c *Cluster) keepEndedEpochs(
	ctx context.Context, truncations map[record.TopicPartition]int64, read map[record.TopicPartition]Position,
) error {
	if len(truncations) == 0 {
		return nil
	}
	topics, err := c.Metadata(ctx, slices.Collect(maps.Keys(byTopic(slices.Collect(maps.Keys(truncations))))))
	for _, t := range topics {
		for i := 0; t.Topic != nil && i < len(t.Partitions); i++ {
			tp := record.TopicPartition{Topic: *t.Topic, Partition: t.Partitions[i].Partition}
			if t.Partitions[i].LeaderEpoch <= read[tp].Epoch.Number {
				delete(truncations, tp)
			}
		}
	}
	return err
}

// EpochQuery asks a leader whether its log holds all that was read up to a position.
type EpochQuery struct {
	Position
	// Leader, if it is known, makes the leader of any other epoch refuse to answer.
	Leader record.LeaderEpoch
}

// EpochAnswer answers an [EpochQuery].
type EpochAnswer struct {
	Truncated bool
	// At is the first offset that was lost.
	At  int64
	Err error
}

// CheckEpochs answers every query, in one attempt. A broker that cannot tell has no truncation to report.
func (c *Cluster) CheckEpochs(
	ctx context.Context, leaders kmsg.Requestor, queries map[record.TopicPartition]EpochQuery,
) map[record.TopicPartition]EpochAnswer {
	response, err := epochRequest(queries).RequestWith(ctx, leaders)
	unanswered := EpochAnswer{Err: err}
	switch {
	case err == nil:
		unanswered.Err = errors.New("the broker's answer leaves the partition out")
	case c.lacksEpochRequest(ctx, leaders):
		unanswered.Err = nil
	}
	answers := map[record.TopicPartition]EpochAnswer{}
	for tp := range queries {
		answers[tp] = unanswered
	}
	if err != nil {
		return answers
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			tp := record.TopicPartition{Topic: t.Topic, Partition: p.Partition}
			answers[tp] = queries[tp].judge(p)
		}
	}
	return answers
}

func epochRequest(queries map[record.TopicPartition]EpochQuery) *kmsg.OffsetForLeaderEpochRequest {
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1
	for name, numbers := range byTopic(slices.Collect(maps.Keys(queries))) {
		topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: name}
		for _, number := range numbers {
			query := queries[record.TopicPartition{Topic: name, Partition: number}]
			topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: number, CurrentLeaderEpoch: query.Leader.Wire(), LeaderEpoch: query.Epoch.Wire(),
			})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// judge takes the end of the latest epoch that is not after the one asked for.
func (q EpochQuery) judge(p kmsg.OffsetForLeaderEpochResponseTopicPartition) EpochAnswer {
	err := kerr.ErrorForCode(p.ErrorCode)
	switch {
	case errors.Is(err, kerr.ClusterAuthorizationFailed), errors.Is(err, kerr.UnsupportedVersion):
		return EpochAnswer{} // Before Kafka 2.3 only other brokers may ask.
	case err != nil:
		return EpochAnswer{Err: err}
	case p.EndOffset < 0 || p.LeaderEpoch > q.Epoch.Number:
		return EpochAnswer{} // The broker knows nothing of that epoch.
	}
	return EpochAnswer{Truncated: p.EndOffset < q.Offset, At: p.EndOffset}
}

// lacksEpochRequest reports whether the client or the broker is known not to speak
// OffsetForLeaderEpoch. The client's own errors for that are not exported.
func (c *Cluster) lacksEpochRequest(ctx context.Context, broker kmsg.Requestor) bool {
	key := kmsg.OffsetForLeaderEpoch.Int16()
	if allowed, _ := c.Client.OptValue(kgo.MaxVersions).(*kversion.Versions); allowed != nil && !allowed.HasKey(key) {
		return true
	}
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName = "millrace"
	request.ClientSoftwareVersion = "1"
	response, err := request.RequestWith(ctx, broker)
	return err == nil && response.ErrorCode == 0 && !kversion.FromApiVersionsResponse(response).HasKey(key)
}
