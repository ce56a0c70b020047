package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

const (
	// surveyTimeout bounds how long a commit waits to hear of partitions that it may not even write.
	surveyTimeout = time.Second
	// surveyInterval is how often those that are not cleared are asked again, so that commits can stop looking for them.
	surveyInterval = 30 * time.Second
)

var (
	errNotCleared = errors.New("TransactionTimeout has passed")
	errLeftOut    = errors.New("the broker's answer leaves the partition out")
)

// guard keeps a client from writing to a partition in which an earlier epoch of its producer id has a transaction open.
//
// A marker ends whatever its producer id has open in a partition. If Kafka has dropped the marker of an earlier transaction
// (KAFKA-20734), the next would give that one its own outcome, and so commit aborted records. Each client has its own guard,
// which asks about a topic when the client first writes it. Once all partitions are cleared, it looks at no record.
type guard struct {
	cluster         *cluster.Cluster
	transactionalID string
	// group is the one whose offsets the transactions commit, if any.
	group   string
	timeout time.Duration

	producerID int64
	epoch      int32
	// listed has the topics whose partitions have been put in uncleared. A partition that is added later has no past.
	listed map[string]bool
	// uncleared says why each of its partitions may not be written yet.
	uncleared map[record.TopicPartition]error
	// seenOpen has the partitions in which an answer has shown an earlier transaction. No error can clear those.
	seenOpen map[record.TopicPartition]bool
	surveyAt time.Time
}

// newGuard is for a client that has just taken its transactional id over.
func newGuard(ctx context.Context, c *cluster.Cluster, client *kgo.Client, id, group string, timeout time.Duration) (*guard, error) {
	producerID, epoch, err := client.ProducerID(ctx)
	if err != nil {
		return nil, fmt.Errorf("start transactions as %q: %w", id, err)
	}
	return &guard{
		cluster: c, transactionalID: id, group: group, timeout: timeout, producerID: producerID, epoch: int32(epoch),
		listed: map[string]bool{}, uncleared: map[record.TopicPartition]error{}, seenOpen: map[record.TopicPartition]bool{},
	}, nil
}

// admit waits until a transaction may write some partitions of some topics. It returns a [HangingError] if a marker is
// still missing after the timeout. The client stays usable after an error, and a later call may pass.
func (g *guard) admit(ctx context.Context, topics []string, written iter.Seq[record.TopicPartition]) error {
	if g.group != "" {
		topics = append(slices.Clip(topics), offsetsTopic)
	}
	unlisted := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return g.listed[topic] })
	if len(unlisted) == 0 && len(g.uncleared) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, g.timeout, errNotCleared)
	defer cancel()
	const what = "make sure that the producer's earlier transactions have ended"
	if len(unlisted) > 0 {
		if err := g.cluster.Retry(ctx, what, func() error { return g.list(ctx, unlisted) }); err != nil {
			return err
		}
	}
	if len(unlisted) > 0 || time.Now().After(g.surveyAt) {
		g.survey(ctx)
	}
	needed := g.unclearedAmong(written)
	err := g.cluster.Retry(ctx, what, func() error {
		g.ask(ctx, needed)
		needed = slices.DeleteFunc(needed, func(tp record.TopicPartition) bool { return g.uncleared[tp] == nil })
		if len(needed) == 0 {
			return nil
		}
		if _, open := errors.AsType[HangingError](g.uncleared[needed[0]]); open {
			return fmt.Errorf("%s has yet to get a marker", needed[0]) // It may only be late.
		}
		return fmt.Errorf("describe the producers of %s: %w", needed[0], g.uncleared[needed[0]])
	})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		for _, tp := range needed {
			if hanging, ok := errors.AsType[HangingError](g.uncleared[tp]); ok {
				return fmt.Errorf("nothing is written, as this commit would also end an earlier transaction: %w", hanging)
			}
		}
	}
	return err
}

// list adds the partitions of topics to those that are not cleared.
func (g *guard) list(ctx context.Context, topics []string) error {
	described, err := g.cluster.Metadata(ctx, topics)
	if err != nil {
		return err
	}
	for _, topic := range described {
		if topic.Topic == nil {
			continue
		}
		name, count := *topic.Topic, int32(len(topic.Partitions))
		err := kerr.ErrorForCode(topic.ErrorCode)
		if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			if !uncheckable(name, err) {
				return fmt.Errorf("topic %q: %w", name, err)
			}
			g.logUnchecked(name, err)
		}
		for partition := range count {
			if name != offsetsTopic || partition == groupHash(g.group)%count {
				g.uncleared[record.TopicPartition{Topic: name, Partition: partition}] = errors.New("its leader has not answered")
			}
		}
	}
	for _, name := range topics {
		g.listed[name] = true
	}
	return nil
}

func (g *guard) survey(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	g.ask(ctx, slices.Collect(maps.Keys(g.uncleared)))
	g.surveyAt = time.Now().Add(surveyInterval)
}

// unclearedAmong returns what a transaction must wait for. Other partitions may stay without a leader.
func (g *guard) unclearedAmong(written iter.Seq[record.TopicPartition]) []record.TopicPartition {
	if len(g.uncleared) == 0 {
		return nil
	}
	needed := map[record.TopicPartition]bool{}
	for tp := range g.uncleared {
		if tp.Topic == offsetsTopic {
			needed[tp] = true
		}
	}
	for tp := range written {
		if g.uncleared[tp] != nil {
			needed[tp] = true
		}
	}
	return slices.Collect(maps.Keys(needed))
}

// ask clears those of the partitions whose leaders allow it, and notes the obstacle in each of the others.
func (g *guard) ask(ctx context.Context, partitions []record.TopicPartition) {
	if len(partitions) == 0 {
		return
	}
	for _, shard := range g.cluster.Client.RequestSharded(ctx, describeProducers(partitions)) {
		response, _ := shard.Resp.(*kmsg.DescribeProducersResponse)
		request, ok := shard.Req.(*kmsg.DescribeProducersRequest)
		if !ok || response == nil && ctx.Err() != nil {
			continue
		}
		obstacles := map[record.TopicPartition]error{}
		for _, topic := range request.Topics {
			for _, partition := range topic.Partitions {
				obstacles[record.TopicPartition{Topic: topic.Topic, Partition: partition}] = cmp.Or(shard.Err, errLeftOut)
			}
		}
		if response != nil {
			for _, topic := range response.Topics {
				for _, partition := range topic.Partitions {
					tp := record.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}
					obstacles[tp] = g.obstacleIn(topic.Topic, partition)
				}
			}
		}
		for tp, obstacle := range obstacles {
			g.note(tp, obstacle)
		}
	}
}

// obstacleIn ignores a later epoch: that is a successor's, and the broker will fence this client.
func (g *guard) obstacleIn(topic string, partition kmsg.DescribeProducersResponseTopicPartition) error {
	for _, open := range openIn(topic, partition) {
		if open.ProducerID == g.producerID && open.ProducerEpoch < g.epoch {
			open.TransactionalID = g.transactionalID
			return open
		}
	}
	return kerr.ErrorForCode(partition.ErrorCode)
}

// note lets a partition that cannot be checked be written, unless an earlier answer showed an open transaction in it.
func (g *guard) note(tp record.TopicPartition, obstacle error) {
	if _, open := errors.AsType[HangingError](obstacle); open {
		g.seenOpen[tp] = true
	}
	switch {
	case obstacle == nil:
		delete(g.uncleared, tp)
	case uncheckable(tp.Topic, obstacle) && !g.seenOpen[tp]:
		g.logUnchecked(tp.Topic, obstacle)
		delete(g.uncleared, tp)
	default:
		g.uncleared[tp] = obstacle
	}
}

// uncheckable reports whether an error says that the question is denied or unsupported.
func uncheckable(topic string, err error) bool {
	code, answered := errors.AsType[*kerr.Error](err)
	// The client exports neither of its errors for a request that the broker, or kgo.MaxVersions, does not have.
	unsupported := strings.HasPrefix(err.Error(), "broker is too old") || strings.HasPrefix(err.Error(), "request key is unknown")
	// A service that keeps offsets elsewhere may list their topic all the same.
	hidden := topic == offsetsTopic && errors.Is(err, kerr.UnknownTopicOrPartition)
	return unsupported || hidden || errors.Is(err, errLeftOut) || answered && !code.Retriable
}

func (g *guard) logUnchecked(topic string, cause error) {
	g.cluster.InfoOnce("some topics are written with no check for hanging transactions, which needs Read on them and DescribeProducers",
		zap.String("first_topic", topic), zap.Error(cause))
}
