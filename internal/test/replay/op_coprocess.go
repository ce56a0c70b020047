package replay

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

func init() {
	define(batch.CoProcess, definition{weight: 2, draw: func(g *generator, s *batch.Step) { s.Grace = g.grace() }, build: buildCoProcess})
}

func buildCoProcess(_ *application, name string, s batch.Step, in []built) built {
	type processor = streams.Processor[string, int64]
	start := func(p *streams.ProcessorContext[string, int64]) (processor, processor, error) {
		left := func(_ context.Context, r record) error {
			if behind := p.Watermark().Sub(r.Time); behind > millis(s.Grace) {
				return fmt.Errorf("a record of key %s is %v behind the watermark", r.Key, behind)
			}
			return p.Forward(r)
		}
		right := func(ctx context.Context, r record) error {
			r.Value = batch.Mapped(r.Value)
			return left(ctx, r)
		}
		return left, right, nil
	}
	return aStream(in[0].stream.CoProcessValues(name, in[1].stream, start, streams.TrackWatermark()))
}
