package audit

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// reader holds all that it has read of some topics, from their start.
type reader struct {
	client    *kgo.Client
	topics    []string
	positions map[topicPartition]int64
	records   []*kgo.Record
	// markers counts the ends of transactions.
	markers int64
}

type topicPartition struct {
	topic     string
	partition int32
}

func (a *Auditor) newReader(level kgo.IsolationLevel, topics ...string) (*reader, error) {
	client, err := a.connect(kgo.ConsumeTopics(topics...), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	return &reader{client: client, topics: topics, positions: map[topicPartition]int64{}}, err
}

// readOn reads up to the present high watermarks, and so waits for open transactions.
func (a *Auditor) readOn(ctx context.Context, r *reader) error {
	ends, err := a.ends(ctx, r.topics...)
	if err != nil {
		return err
	}
	for topic, partitions := range ends {
		for partition, end := range partitions {
			for tp := (topicPartition{topic, partition}); r.positions[tp] < end.Offset; {
				fetches := r.client.PollFetches(ctx)
				if ctx.Err() != nil {
					return fmt.Errorf("read %s partition %d, at %d of %d: %w",
						topic, partition, r.positions[tp], end.Offset, context.Cause(ctx))
				}
				fetches.EachRecord(r.add)
			}
		}
	}
	return nil
}

func (r *reader) add(record *kgo.Record) {
	r.positions[topicPartition{record.Topic, record.Partition}] = record.Offset + 1
	if record.Attrs.IsControl() {
		r.markers++
	} else {
		r.records = append(r.records, record)
	}
}

// readAll returns a closed reader that has read a topic to its end.
func (a *Auditor) readAll(ctx context.Context, topic string, level kgo.IsolationLevel) (*reader, error) {
	r, err := a.newReader(level, topic)
	if err != nil {
		return nil, err
	}
	defer r.client.Close()
	return r, a.readOn(ctx, r)
}
