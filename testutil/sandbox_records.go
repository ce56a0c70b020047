package testutil

import (
	"bytes"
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

// Send writes records in the background, placed by Java's hash of their keys. Those with no time
// are dated now. Its error may be that of an earlier record. Call [Sandbox.Flush] before you count on them.
func (s *Sandbox) Send[K, V any](ctx context.Context, topic streams.Topic[K, V], records ...streams.Record[K, V]) error {
	codec := operator.CodecOf(operator.Topic[K, V](topic), serde.Context{Topic: topic.Name()}.WithContext(ctx))
	for i := range records {
		r := &records[i]
		ref := record.Ref{Key: &r.Key, Value: &r.Value, Headers: r.Headers, NullKey: r.NullKey, NullValue: r.NullValue}
		if err := s.send(ctx, topic.Name(), codec, &ref, r.Time); err != nil {
			return err
		}
	}
	return s.takeSendError()
}

func (s *Sandbox) send(ctx context.Context, topic string, codec *operator.TopicCodec, r *record.Ref, at time.Time) error {
	key, value, err := codec.Encode(r)
	if err != nil {
		return fmt.Errorf("write to topic %q: %w", topic, err)
	}
	// The codec uses its buffers again.
	out := &kgo.Record{Topic: topic, Key: bytes.Clone(key), Value: bytes.Clone(value), Timestamp: at}
	for _, h := range record.CloneHeaders(r.Headers) {
		out.Headers = append(out.Headers, kgo.RecordHeader(h))
	}
	s.cluster.Client.Produce(ctx, out, func(_ *kgo.Record, err error) {
		if err == nil {
			return
		}
		select {
		case s.sendErr <- fmt.Errorf("write to topic %q: %w", topic, err):
		default:
		}
	})
	return nil
}

func (s *Sandbox) takeSendError() error {
	select {
	case err := <-s.sendErr:
		return err
	default:
		return nil
	}
}

// Flush waits until Kafka has all that was sent.
func (s *Sandbox) Flush(ctx context.Context) error {
	if err := s.cluster.Client.Flush(ctx); err != nil {
		return err
	}
	return s.takeSendError()
}

const sandboxReadBytes = 16 << 20

// Read visits the committed records that a topic has now, one partition after another.
func (s *Sandbox) Read[K, V any](ctx context.Context, topic streams.Topic[K, V], visit func(streams.Record[K, V])) error {
	codec := operator.CodecOf(operator.Topic[K, V](topic), serde.Context{Topic: topic.Name()}.WithContext(ctx))
	return s.read(ctx, topic.Name(), func(raw *record.Raw) error {
		ref := &record.Ref{Key: new(K), Value: new(V)}
		if err := codec.Decode(raw, ref); err != nil {
			return err
		}
		r := record.Deref[K, V](ref)
		visit(streams.Record[K, V]{
			Key: r.Key, Value: r.Value, Time: time.UnixMilli(r.Time).UTC(),
			Headers: record.CloneHeaders(r.Headers), NullKey: r.NullKey, NullValue: r.NullValue,
		})
		return nil
	})
}

func (s *Sandbox) read(ctx context.Context, name string, visit func(*record.Raw) error) error {
	found, err := s.cluster.Topics(ctx, []string{name})
	if err != nil {
		return err
	}
	partitions := cluster.Partitions(found[name])
	if len(partitions) == 0 {
		return fmt.Errorf("topic %q does not exist: create it, or correct the name", name)
	}
	starts, err := s.cluster.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return err
	}
	ends, err := s.cluster.Offsets(ctx, cluster.End, partitions)
	if err != nil {
		return err
	}
	fetcher := fetch.New(s.cluster, sandboxReadBytes)
	defer fetcher.Close()
	for _, tp := range partitions {
		err := fetcher.Read(ctx, found[name], tp.Partition, starts[tp], ends[tp], func(raw *record.Raw) error {
			if err := visit(raw); err != nil {
				return fmt.Errorf("%s offset %d: %w", tp, raw.Offset, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
