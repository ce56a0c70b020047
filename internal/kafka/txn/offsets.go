package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

// Offset is a position to commit.
type Offset struct {
	Topic     cluster.Topic
	Partition int32
	cluster.Committed
}

// Offsets commits positions with a member's group metadata. It is safe for concurrent use.
type Offsets struct {
	cluster *cluster.Cluster
	member  *group.Member
	// once never resends a request, so that an unknown outcome is seen as one.
	once atomic.Pointer[kgo.Client]
}

// NewOffsets returns a committer for a member.
func NewOffsets(c *cluster.Cluster, member *group.Member) (*Offsets, error) {
	o := &Offsets{cluster: c, member: member}
	return o, o.connect()
}

// connect takes a new client, which looks the coordinator up afresh.
func (o *Offsets) connect() error {
	client, err := o.cluster.NewClient(kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	if old := o.once.Swap(client); old != nil {
		old.Close()
	}
	return nil
}

// Close releases the committer's connections.
func (o *Offsets) Close() { o.once.Load().Close() }

// suspectAfter is how many generations in a row are refused before the broker is suspected
// of having been deposed as coordinator.
const suspectAfter = 3

// Commit commits offsets outside any transaction. It returns only when that has
// passed, the epoch or ctx has ended, or it never can pass.
func (o *Offsets) Commit(ctx context.Context, epoch group.MembershipEpoch, offsets []Offset) error {
	refusals := 0
	return o.asMember(ctx, epoch, func(metadata group.Metadata) error {
		if refusals == suspectAfter {
			if err := o.connect(); err != nil {
				return err
			}
			refusals = 0
		}
		request := kmsg.NewPtrOffsetCommitRequest()
		request.Group = metadata.Group
		request.MemberID = metadata.Member
		request.InstanceID = &metadata.Instance
		request.Generation = metadata.Generation
		for topic, some := range byTopic(offsets) {
			t := kmsg.OffsetCommitRequestTopic{Topic: topic.Name, TopicID: topic.ID}
			for _, offset := range some {
				p := kmsg.NewOffsetCommitRequestTopicPartition()
				p.Partition = offset.Partition
				p.Offset = offset.At
				p.LeaderEpoch = offset.LeaderEpoch.Wire()
				p.Metadata = &offset.Metadata
				t.Partitions = append(t.Partitions, p)
			}
			request.Topics = append(request.Topics, t)
		}
		response, err := request.RequestWith(ctx, o.once.Load())
		if _, answered := errors.AsType[*kerr.Error](err); err != nil && !answered && cluster.PermanentErrorHint(err) == "" {
			// The request may yet arrive, and undo a later commit. A new generation voids it.
			o.member.Rejoin()
			return fmt.Errorf("%w: %w", kerr.RebalanceInProgress, err)
		} else if err != nil {
			return err
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		if outdated(err) {
			refusals++
		}
		return err
	})
}

// inTransaction adds offsets to the client's open transaction.
func (o *Offsets) inTransaction(
	ctx context.Context, epoch group.MembershipEpoch, offsets []Offset, client *kgo.Client, id string, implicit bool,
) error {
	producer, producerEpoch, err := client.ProducerID(ctx)
	if err != nil {
		return err
	}
	return o.asMember(ctx, epoch, func(metadata group.Metadata) error {
		if !implicit {
			add := kmsg.NewPtrAddOffsetsToTxnRequest()
			add.TransactionalID = id
			add.ProducerID = producer
			add.ProducerEpoch = producerEpoch
			add.Group = metadata.Group
			response, err := add.RequestWith(ctx, client)
			if err == nil {
				err = kerr.ErrorForCode(response.ErrorCode)
			}
			if err != nil {
				return err
			}
		}
		request := kmsg.NewPtrTxnOffsetCommitRequest()
		request.TransactionalID = id
		request.ProducerID = producer
		request.ProducerEpoch = producerEpoch
		request.Group = metadata.Group
		request.MemberID = metadata.Member
		request.InstanceID = &metadata.Instance
		request.Generation = metadata.Generation
		for topic, some := range byTopic(offsets) {
			t := kmsg.TxnOffsetCommitRequestTopic{Topic: topic.Name, TopicID: topic.ID}
			for _, offset := range some {
				p := kmsg.NewTxnOffsetCommitRequestTopicPartition()
				p.Partition = offset.Partition
				p.Offset = offset.At
				p.LeaderEpoch = offset.LeaderEpoch.Wire()
				p.Metadata = &offset.Metadata
				t.Partitions = append(t.Partitions, p)
			}
			request.Topics = append(request.Topics, t)
		}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if response.Version < 3 {
			return fmt.Errorf("brokers before Kafka 2.5 cannot fence a task's earlier owner: %w", kerr.UnsupportedVersion)
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return err
	})
}

// asMember repeats send while a rebalance or a passing fault is in its way.
func (o *Offsets) asMember(ctx context.Context, epoch group.MembershipEpoch, send func(group.Metadata) error) error {
	var backoff cluster.Backoff
	for after := int32(-1); ; {
		metadata, err := o.member.Metadata(ctx, epoch, after)
		if err != nil {
			return err
		}
		err = send(metadata)
		switch {
		case outdated(err):
			if after >= 0 { // Each refusal costs the group a rebalance.
				if err := backoff.Wait(ctx, o.cluster.Logger, "commit offsets", err); err != nil {
					return err
				}
			}
			after = metadata.Generation
			o.member.RejoinIfCurrent(metadata)
		case kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions):
			if err := backoff.Wait(ctx, o.cluster.Logger, "commit offsets", err); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

// outdated reports whether the broker has refused group metadata. It calls that fenced if
// this very instance has since rejoined; the next rebalance is what finds a real twin.
func outdated(err error) bool {
	refusals := []error{kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.UnknownMemberID, kerr.GroupIDNotFound, kerr.FencedInstanceID}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

func byTopic(offsets []Offset) map[cluster.Topic][]Offset {
	topics := map[cluster.Topic][]Offset{}
	for _, offset := range offsets {
		topics[offset.Topic] = append(topics[offset.Topic], offset)
	}
	return topics
}
