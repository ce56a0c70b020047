package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// Send writes a record in the background, placed by its key. One with no time is
// dated now. Its error may be that of an earlier record.
func (d *Demo) Send[K, V any](ctx context.Context, topic streams.Topic[K, V], r streams.Record[K, V]) error {
	codec := operator.CodecOf(operator.Topic[K, V](topic), serde.Context{Topic: topic.Name()}.WithContext(ctx))
	typed := record.Record[K, V]{Key: r.Key, Value: r.Value, Headers: r.Headers, NullKey: r.NullKey, NullValue: r.NullValue}
	key, value, err := codec.Encode(record.RefTo(&typed))
	if err != nil {
		return err
	}
	record := &kgo.Record{Topic: topic.Name(), Key: key, Value: value, Timestamp: r.Time}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(h))
	}
	d.cluster.Client.Produce(ctx, record, func(r *kgo.Record, err error) {
		if err != nil {
			select {
			case d.sendErr <- fmt.Errorf("write to topic %q: %w", r.Topic, err):
			default:
			}
		}
	})
	return d.firstSendError()
}

func (d *Demo) firstSendError() error {
	select {
	case err := <-d.sendErr:
		return err
	default:
		return nil
	}
}

// Flush waits until Kafka has all that was sent.
func (d *Demo) Flush(ctx context.Context) error {
	if err := d.cluster.Client.Flush(ctx); err != nil {
		return err
	}
	return d.firstSendError()
}

const readBudget = 16 << 20

// Read visits a topic's committed records, one partition after another.
func (d *Demo) Read[K, V any](ctx context.Context, topic streams.Topic[K, V], visit func(streams.Record[K, V])) error {
	codec := operator.CodecOf(operator.Topic[K, V](topic), serde.Context{Topic: topic.Name()}.WithContext(ctx))
	found, err := d.cluster.Topics(ctx, []string{topic.Name()})
	if err != nil {
		return err
	}
	partitions := cluster.Partitions(found[topic.Name()])
	ends, err := d.cluster.Offsets(ctx, cluster.End, partitions)
	fetcher := fetch.New(d.cluster, readBudget)
	defer fetcher.Close()
	for i := 0; i < len(partitions) && err == nil; i++ {
		err = fetcher.Read(ctx, found[topic.Name()], int32(i), 0, ends[partitions[i]], func(raw *record.Raw) error {
			ref := &record.Ref{Key: new(K), Value: new(V)}
			if err := codec.Decode(raw, ref); err != nil {
				return fmt.Errorf("%s offset %d: %w", partitions[i], raw.Offset, err)
			}
			r := record.Deref[K, V](ref)
			visit(streams.Record[K, V]{Key: r.Key, Value: r.Value, Time: time.UnixMilli(r.Time).
				UTC(), Headers: r.Headers, NullKey: r.NullKey, NullValue: r.NullValue})
			return nil
		})
	}
	return err
}
