package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
)

const (
	// The Kafka client allows no batch outside these sizes.
	smallestBatch = 512
	largestBatch  = 1 << 30
	// batchCeiling bounds a batch where the topic allows more, as each is held whole in memory.
	batchCeiling = 64 << 20
	// requestCeiling is the most that the client sends in one request, unless its options say otherwise.
	requestCeiling = 100 << 20
	// recordCost is about what the client needs for a record, beyond its bytes.
	recordCost = 256
)

// BulkOptions size a [BulkProducer].
type BulkOptions struct {
	// Configs are the topic's.
	Configs Configs
	// BufferBytes bounds the records that await the broker's answer. It grows to fit the largest.
	BufferBytes int
	// LargestRecord is the size of a batch that holds only the largest record. Zero
	// allows for any that the topic takes.
	LargestRecord int
	// Answered, if set, is called from another goroutine as each record is settled.
	Answered func()
}

// batchBytes leaves room in the buffer for several batches, unless one record needs more.
func (o BulkOptions) batchBytes() int {
	largest := cmp.Or(o.LargestRecord, min(o.Configs.MaxMessageBytes(), requestCeiling))
	usual := min(o.Configs.MaxBatchBytes(), o.BufferBytes/4)
	return min(max(usual, largest, smallestBatch), largestBatch)
}

// BulkProducer fills one topic for an admin tool, outside any transaction. It retries until
// its context ends, and the first record that is refused stops it for good.
// One goroutine owns it, and must close it.
type BulkProducer struct {
	client   *kgo.Client
	topic    string
	answered func()
	// ctx ends with the first failure as its cause.
	ctx  context.Context
	fail context.CancelCauseFunc
}

// NewBulkProducer returns a producer with a client of its own.
func (c *Cluster) NewBulkProducer(ctx context.Context, topic string, options BulkOptions) (*BulkProducer, error) {
	batch := options.batchBytes()
	client, err := c.NewClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RequiredAcks(kgo.AllISRAcks()), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchMaxBytes(int32(batch)), kgo.MaxBufferedBytes(max(options.BufferBytes, batch)),
		kgo.MaxBufferedRecords(max(options.BufferBytes/recordCost, 1)), kgo.RecordDeliveryTimeout(0), kgo.UnknownTopicRetries(-1))
	if err != nil {
		return nil, err
	}
	p := &BulkProducer{client: client, topic: topic, answered: options.Answered}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	// Only closing the client abandons a write for certain.
	context.AfterFunc(p.ctx, client.Close)
	return p, nil
}

// Produce queues a copy of a record, and waits while the buffer is full. Its error
// may be that of an earlier record.
func (p *BulkProducer) Produce(partition int32, r *record.Raw) error {
	out := &kgo.Record{
		Topic:     p.topic,
		Partition: partition,
		Key:       slices.Clone(r.Key),
		Value:     slices.Clone(r.Value),
		Timestamp: time.UnixMilli(r.Time),
	}
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, kgo.RecordHeader{Key: strings.Clone(h.Key), Value: slices.Clone(h.Value)})
	}
	p.client.Produce(context.Background(), out, p.settle)
	return p.Err()
}

func (p *BulkProducer) settle(r *kgo.Record, err error) {
	if p.answered != nil {
		p.answered()
	}
	if err != nil {
		place := fmt.Sprint("write to partition ", r.Partition)
		p.fail(cmp.Or(Permanent(place, err), fmt.Errorf("%s: %w", place, err)))
	}
}

// Flush waits until the brokers have every record.
func (p *BulkProducer) Flush() error {
	err := p.client.Flush(p.ctx)
	return cmp.Or(p.Err(), err)
}

// Err returns what has stopped the producer, or nil.
func (p *BulkProducer) Err() error { return context.Cause(p.ctx) }

// Close abandons the records that have not been flushed.
func (p *BulkProducer) Close() {
	p.fail(nil)
	p.client.Close()
}
