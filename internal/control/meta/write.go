package meta

import (
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Write sets keys. A nil value deletes its key.
func Write(ctx context.Context, c *cluster.Cluster, topic string, values map[string]any) error {
	return write(ctx, c, topic, values, func() string { return "" })
}

// Append writes a value whose place in the topic matters. Each try has a key of its
// own, name/<random>, so that compaction cannot keep a later copy in place of the first.
func Append(ctx context.Context, c *cluster.Cluster, topic, name string, value any) error {
	return write(ctx, c, topic, map[string]any{name + "/": value}, rand.Text)
}

func write(ctx context.Context, c *cluster.Cluster, topic string, values map[string]any, keySuffix func() string) error {
	encoded := map[string][]byte{}
	for key, value := range values {
		var err error
		encoded[key] = nil
		if value != nil {
			encoded[key], err = json.Marshal(envelope[any]{Version: Version, Value: value}, json.Deterministic(true))
		}
		if err != nil {
			return err
		}
	}
	return produce(ctx, c, topic, encoded, keySuffix)
}

func produce(ctx context.Context, c *cluster.Cluster, topic string, encoded map[string][]byte, keySuffix func() string) error {
	return c.Retry(ctx, fmt.Sprintf("write to topic %q", topic), func() error {
		// A client of its own, because only closing one abandons a write for certain.
		client, err := c.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
		if err != nil {
			return err
		}
		defer client.Close()
		defer context.AfterFunc(ctx, client.Close)()
		var records []*kgo.Record
		for key, value := range encoded {
			records = append(records, &kgo.Record{Topic: topic, Key: []byte(key + keySuffix()), Value: value})
		}
		return client.ProduceSync(ctx, records...).FirstErr()
	})
}
