package replay

import (
	"context"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

func init() {
	define(batch.Batches, definition{
		weight: 1,
		draw:   func(g *generator, s *batch.Step) { s.N = pick[int64](g.rng, 2, 5, 100) },
		build: func(_ *application, name string, s batch.Step, in []built) built {
			// The driver's wall clock moves only in a pause, so a batch that lingered would stay.
			return aStream(in[0].stream.MapBatchesAsync(name, mapBatch, streams.BatchSize(int(s.N)), streams.BatchLinger(0)))
		},
	})
}

func mapBatch(_ context.Context, records []record) ([]streams.CallResult[int64], error) {
	results := make([]streams.CallResult[int64], len(records))
	for i, r := range records {
		results[i].Value = batch.Mapped(r.Value)
	}
	return results, nil
}
