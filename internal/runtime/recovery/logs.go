package recovery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Range is what a partition holds.
type Range struct {
	Topic cluster.Topic
	// End is the high watermark.
	Start, End int64
	// TombstoneMillis is how long compaction keeps a tombstone.
	TombstoneMillis int64
	// Truncated says that the partition has lost records which a store reflects, from TruncatedAt on. [FindTruncations] sets them.
	Truncated   bool
	TruncatedAt int64
}

// StaleReason says why rows that reflect the partition up to a position cannot be
// brought up to date by reading on. It is empty if they can.
func (r Range) StaleReason(p bytestore.Position, now int64) string {
	switch {
	case p.Offset == 0:
		return ""
	case p.TopicID != r.Topic.ID.String():
		return "the topic has been deleted and made again"
	case r.Truncated:
		return fmt.Sprintf("the topic was truncated to offset %d after it had been read up to %d", r.TruncatedAt, p.Offset)
	case p.Offset > r.End:
		return "the state is ahead of the topic"
	case p.Offset < r.Start:
		return "the topic no longer has the records that come next"
	case p.Offset < r.End && now-p.CaughtUp > r.TombstoneMillis:
		return "the state is older than the topic keeps tombstones, so it may hold deleted keys"
	}
	return ""
}

// endsAt reports whether at most a commit marker follows a position, so that rows which reflect it have missed no tombstone.
func (r Range) endsAt(p bytestore.Position, atLeastOnce bool) bool {
	return p.Offset == r.End || p.Offset > 0 && p.Offset+1 == r.End && !atLeastOnce
}

// FirstPosition is where an empty store begins to read the partition.
func (r Range) FirstPosition(now int64) bytestore.Position {
	return bytestore.Position{TopicID: r.Topic.ID.String(), Offset: r.Start, CaughtUp: now}
}

// KafkaLogs reads the topics of a catalog. It is safe for concurrent use.
type KafkaLogs struct {
	Cluster *cluster.Cluster
	Catalog *provision.Catalog
	Fetcher *fetch.Fetcher
}

// Open implements [Logs].
func (k *KafkaLogs) Open(tp record.TopicPartition, from cluster.Position, notify func()) fetch.Source {
	return k.Fetcher.Resume(k.Catalog.Topics[tp.Topic], tp.Partition, from, notify)
}

// Truncations implements [Logs].
func (k *KafkaLogs) Truncations(
	ctx context.Context, read map[record.TopicPartition]cluster.Position,
) (map[record.TopicPartition]int64, error) {
	return k.Cluster.Truncations(ctx, read)
}

// Ranges implements [Logs].
func (k *KafkaLogs) Ranges(ctx context.Context, partitions []record.TopicPartition) (map[record.TopicPartition]Range, error) {
	starts, err := k.Cluster.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := k.Cluster.Offsets(ctx, cluster.End, partitions)
	if err != nil {
		return nil, err
	}
	if err := k.checkSameTopics(ctx, partitions); err != nil {
		return nil, err
	}
	ranges := map[record.TopicPartition]Range{}
	for _, tp := range partitions {
		ranges[tp] = Range{
			Topic: k.Catalog.Topics[tp.Topic], Start: starts[tp], End: ends[tp], TombstoneMillis: k.Catalog.TombstoneMillis(tp.Topic),
		}
	}
	return ranges, nil
}

// checkSameTopics makes sure that offsets which were listed by name are of the
// topics in the catalog.
func (k *KafkaLogs) checkSameTopics(ctx context.Context, partitions []record.TopicPartition) error {
	var names []string
	for _, tp := range partitions {
		names = append(names, tp.Topic)
	}
	names = slices.Compact(names)
	if len(names) == 0 {
		return nil
	}
	return k.Cluster.Retry(ctx, "check the topics' ids", func() error {
		found, err := k.Cluster.Topics(ctx, names)
		if err != nil {
			return err
		}
		for _, name := range names {
			if found[name].ID != k.Catalog.Topics[name].ID {
				// The runtime's check of the topics ends the instance, if this lasts.
				return fmt.Errorf("topic %q has been deleted", name)
			}
		}
		return nil
	})
}

// OffsetAt implements [Logs].
func (k *KafkaLogs) OffsetAt(ctx context.Context, tp record.TopicPartition, at time.Time) (int64, error) {
	partitions := []record.TopicPartition{tp}
	offsets, err := k.Cluster.Offsets(ctx, cluster.StableEnd, partitions)
	if err != nil || at.IsZero() {
		return offsets[tp], err
	}
	dated, err := k.Cluster.Offsets(ctx, at.UnixMilli(), partitions)
	if dated[tp] >= 0 {
		offsets = dated
	}
	return offsets[tp], err
}
