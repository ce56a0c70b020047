package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// CreateTopic creates a topic with the cluster's default replication, and
// waits until each partition's leader serves. Configs are written name=value.
func CreateTopic(t testing.TB, brokers []string, topic string, partitions int32, configs ...string) {
	t.Helper()
	values := make(map[string]*string)
	for _, config := range configs {
		name, value, found := strings.Cut(config, "=")
		if !found {
			t.Fatalf("create topic %s: config %q is not name=value", topic, config)
		}
		values[name] = &value
	}
	client := dial(t, brokers)
	defer client.Close()
	ctx, cancel := deadline()
	defer cancel()
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(ctx, partitions, -1, values, topic); err != nil {
		t.Fatalf("create topic %s: %v", topic, err)
	}
	if _, err := listOffsets(ctx, admin.ListEndOffsets, topic); err != nil {
		t.Fatalf("waiting for the leaders of %s: %v", topic, err)
	}
}

// listOffsets retries list until every partition of topic has answered.
func listOffsets(
	ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string,
) (map[int32]kadm.ListedOffset, error) {
	var listed kadm.ListedOffsets
	err := poll(ctx, func() (bool, error) {
		var err error
		listed, err = list(ctx, topic)
		err = errors.Join(err, listed.Error())
		return err == nil && len(listed[topic]) > 0, err
	})
	return listed[topic], err
}

// Produce writes records, partitioned by key as Java does, and waits until all are acknowledged.
func Produce(t testing.TB, brokers []string, records ...*kgo.Record) {
	t.Helper()
	produce(t, brokers, kgo.StickyKeyPartitioner(nil), records)
}

// ProduceToPartitions is [Produce] with each record going to its Partition.
func ProduceToPartitions(t testing.TB, brokers []string, records ...*kgo.Record) {
	t.Helper()
	produce(t, brokers, kgo.ManualPartitioner(), records)
}

func produce(t testing.TB, brokers []string, partitioner kgo.Partitioner, records []*kgo.Record) {
	t.Helper()
	client := dial(t, brokers, kgo.RecordPartitioner(partitioner))
	defer client.Close()
	ctx, cancel := deadline()
	defer cancel()
	// An idempotent producer does not give up on a batch in flight until it is closed.
	defer context.AfterFunc(ctx, client.Close)()
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		t.Fatalf("produce %d records: %v", len(records), err)
	}
}

// Record returns a record with a text key and value.
func Record(topic, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
}

// ReadUntil reads the committed records of topic from its start until enough,
// which is given all that were read so far, returns true. It returns them,
// in order within each partition. The topic need not exist yet.
func ReadUntil(t testing.TB, brokers []string, topic string, enough func([]*kgo.Record) bool) []*kgo.Record {
	t.Helper()
	return read(t, brokers, topic, func(records []*kgo.Record, _ map[int32]int64) bool { return enough(records) })
}

// ReadCount reads until it has at least count committed records of topic.
func ReadCount(t testing.TB, brokers []string, topic string, count int) []*kgo.Record {
	t.Helper()
	return ReadUntil(t, brokers, topic, func(records []*kgo.Record) bool { return len(records) >= count })
}

// ReadAll returns the committed records of topic, at least up to its present
// end. It waits for open transactions to finish, since they can hide records
// that are already committed.
func ReadAll(t testing.TB, brokers []string, topic string) []*kgo.Record {
	t.Helper()
	client := dial(t, brokers)
	defer client.Close()
	ctx, cancel := deadline()
	defer cancel()
	admin := kadm.NewClient(client)
	ends, err := listOffsets(ctx, admin.ListEndOffsets, topic)
	if err != nil {
		t.Fatalf("list the end offsets of %s: %v", topic, err)
	}
	starts, err := listOffsets(ctx, admin.ListStartOffsets, topic)
	if err != nil {
		t.Fatalf("list the start offsets of %s: %v", topic, err)
	}
	return read(t, brokers, topic, func(_ []*kgo.Record, positions map[int32]int64) bool {
		for partition, end := range ends {
			if max(positions[partition], starts[partition].Offset) < end.Offset {
				return false
			}
		}
		return true
	})
}

func read(t testing.TB, brokers []string, topic string, done func(records []*kgo.Record, positions map[int32]int64) bool) []*kgo.Record {
	t.Helper()
	// Without the transaction markers, a position would never reach the end of a transactional log.
	client := dial(t, brokers, kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer client.Close()
	ctx, cancel := deadline()
	defer cancel()
	var records []*kgo.Record
	var lastErr error
	positions := make(map[int32]int64)
	for !done(records, positions) {
		if ctx.Err() != nil {
			t.Fatalf("reading %s, with %d records and positions %v: %v", topic, len(records),
				positions, errors.Join(context.Cause(ctx), lastErr))
		}
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			lastErr = fmt.Errorf("last fetch error: %w", err)
		}
		for record := range fetches.RecordsAll() {
			positions[record.Partition] = record.Offset + 1
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
	}
	return records
}
