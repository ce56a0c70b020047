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
	_, err := f.ReadOn(ctx, topic, partition, cluster.Position{Offset: from}, to, visit)
	return err
}

// ReadOn is [Fetcher.Read] for a reader that comes back for more. It returns the position to go on from.
func (f *Fetcher) ReadOn(
	ctx context.Context, topic cluster.Topic, partition int32, from cluster.Position, to int64, visit func(*record.Raw) error,
) (cluster.Position, error) {
	news := wake.New()
	cursor := f.Resume(topic, partition, from, news.Raise)
	defer cursor.Close()
	if err := readTo(ctx, cursor, news, to, visit); err != nil {
		return from, err
	}
	return cluster.Position{Offset: to, Epoch: cursor.EpochAt(to)}, nil
}

func readTo(ctx context.Context, cursor *Cursor, news wake.Signal, to int64, visit func(*record.Raw) error) error {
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
