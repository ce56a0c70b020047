package fetch

import (
	"context"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Read visits a partition's committed records from one offset up to another,
// waiting for open transactions on the way. A record is valid only in its visit.
func (f *Fetcher) Read(ctx context.Context, topic cluster.Topic, partition int32, from, to int64, visit func(*record.Raw) error) error {
	news := wake.New()
	cursor := f.Open(topic, partition, from, news.Raise)
	defer cursor.Close()
	for cursor.Position() < to {
		records, ok, err := cursor.Next()
		if err != nil {
			return err
		}
		for i := 0; i < len(records) && records[i].Offset < to; i++ {
			if err := visit(&records[i]); err != nil {
				return err
			}
		}
		if ctx.Err() != nil || !ok && !news.Wait(ctx) {
			return context.Cause(ctx)
		}
	}
	return nil
}
