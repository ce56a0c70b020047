package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

const offsetsTopic = "__consumer_offsets"

// HangingError is a transaction that is open in a partition, although its coordinator has finished with it.
// No timeout ends it, and no reader of committed records gets past it.
type HangingError struct {
	record.TopicPartition
	StartOffset     int64
	ProducerID      int64
	ProducerEpoch   int32
	TransactionalID string
}

// Error does not simply advise an abort: the marker that is missing may be a commit's.
func (e HangingError) Error() string {
	return fmt.Sprintf("%s has a hanging transaction at offset %d, of producer %d at epoch %d (transactional id %q), "+
		"which no timeout will end: look up its outcome in __transaction_state, and write that marker to the partition; "+
		"kafka-transactions.sh abort is right only if it was aborted (see \"Hanging transactions\" in docs/operations/brokers.md)",
		e.TopicPartition, e.StartOffset, e.ProducerID, e.ProducerEpoch, e.TransactionalID)
}

// FindHanging returns the hanging transactions of some partitions. It sees only topics on which it has Read, and
// transactional ids on which it has Describe: a producer that no coordinator lists may be in a sound transaction.
func FindHanging(ctx context.Context, c *cluster.Cluster, partitions []record.TopicPartition) ([]HangingError, error) {
	open := openTransactions(ctx, c, partitions)
	if len(open) == 0 {
		return nil, nil
	}
	coordinated, err := describeTransactionsOf(ctx, c, open)
	if err != nil {
		return nil, err
	}
	// A transaction that has ended since the first answer is unknown to its coordinator too.
	stillOpen := openTransactions(ctx, c, partitions)
	var hanging []HangingError
	for _, candidate := range open {
		known, listed := coordinated[candidate.ProducerID]
		if listed && !known.Topics.Lookup(candidate.Topic, candidate.Partition) && slices.Contains(stillOpen, candidate) {
			candidate.TransactionalID = known.TxnID
			hanging = append(hanging, candidate)
		}
	}
	return hanging, nil
}

// openTransactions returns what the partitions' leaders hold open, without the transactional ids, which they do not know.
// It skips a partition that gives no answer, since an application need not have Read on all that it writes.
func openTransactions(ctx context.Context, c *cluster.Cluster, partitions []record.TopicPartition) (open []HangingError) {
	for _, shard := range c.Client.RequestSharded(ctx, describeProducers(partitions)) {
		response, answered := shard.Resp.(*kmsg.DescribeProducersResponse)
		if shard.Err != nil || !answered {
			continue
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				open = append(open, openIn(topic.Topic, partition)...)
			}
		}
	}
	return open
}

func describeProducers(partitions []record.TopicPartition) *kmsg.DescribeProducersRequest {
	var asked kadm.TopicsSet
	for _, tp := range partitions {
		asked.Add(tp.Topic, tp.Partition)
	}
	request := kmsg.NewPtrDescribeProducersRequest()
	for _, topic := range asked.Sorted() {
		request.Topics = append(request.Topics, kmsg.DescribeProducersRequestTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	return request
}

func openIn(topic string, partition kmsg.DescribeProducersResponseTopicPartition) (open []HangingError) {
	for _, producer := range partition.ActiveProducers {
		if producer.CurrentTxnStartOffset >= 0 {
			open = append(open, HangingError{
				TopicPartition: record.TopicPartition{Topic: topic, Partition: partition.Partition},
				StartOffset:    producer.CurrentTxnStartOffset, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch,
			})
		}
	}
	return open
}

// describeTransactionsOf returns what the coordinators know, by producer id.
func describeTransactionsOf(ctx context.Context, c *cluster.Cluster, open []HangingError) (map[int64]kadm.DescribedTransaction, error) {
	var producers []int64
	for _, transaction := range open {
		producers = append(producers, transaction.ProducerID)
	}
	listed, err := c.Admin.ListTransactions(ctx, producers, nil)
	if err != nil {
		return nil, fmt.Errorf("list the transactions of producers %v: %w", producers, err)
	} else if len(listed) == 0 {
		return nil, nil
	}
	described, err := c.Admin.DescribeTransactions(ctx, listed.TransactionalIDs()...)
	if err != nil {
		return nil, fmt.Errorf("describe the transactions of producers %v: %w", producers, err)
	}
	byProducer := map[int64]kadm.DescribedTransaction{}
	for _, transaction := range described {
		if transaction.Err == nil {
			byProducer[transaction.ProducerID] = transaction
		}
	}
	return byProducer, nil
}

// OffsetsPartition returns the partition in which Kafka keeps a group's offsets. It needs Describe on that topic.
func OffsetsPartition(ctx context.Context, c *cluster.Cluster, group string) (record.TopicPartition, error) {
	metadata, err := c.Admin.Metadata(ctx, offsetsTopic)
	count := len(metadata.Topics[offsetsTopic].Partitions)
	if err == nil && count == 0 {
		err = errors.New("it has no partitions")
	}
	if err != nil {
		return record.TopicPartition{}, fmt.Errorf("describe topic %q: %w", offsetsTopic, err)
	}
	return record.TopicPartition{Topic: offsetsTopic, Partition: groupHash(group) % int32(count)}, nil
}

func groupHash(group string) int32 {
	// This is Java's String.hashCode, and Kafka's abs, which takes the lowest number to zero.
	var hash int32
	for _, unit := range utf16.Encode([]rune(group)) {
		hash = 31*hash + int32(unit)
	}
	return max(hash, -hash, 0)
}
