package eventtime_test

import (
	"context"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// A punctuation sends to each of two partitions in turn, so that each sees a pause longer than the timeout.
func TestAnIdleTimeoutWaitsWhileAPunctuationUpstreamSends(t *testing.T) {
	const rounds = 8
	keys := []string{keyIn(0, 2), keyIn(1, 2)}
	beat := func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		sent := 0
		p.Punctuate(time.Second, streams.WallClock, func(context.Context, time.Time) error {
			if p.Partition() != 0 || sent == rounds {
				return nil
			}
			sent++
			return p.Forward(record{Key: keys[sent%2], Value: "beat"})
		})
		return func(context.Context, record) error { return nil }, nil
	}
	s := scenario{partitions: 2}
	s.steps = func(b *streams.Builder, in, _ streams.Topic[string, string]) streams.Stream[string, int64] {
		return hourly(b.Stream(in).Process("beat", beat), streams.FinalResults(), streams.IdleTimeout(1500*time.Millisecond))
	}
	d := testutil.NewDriver(t, s.topology(t, "left", "right", "out"), testutil.Partitions(2), testutil.ClockAt(midnight))
	for range 2*rounds + 4 {
		d.Advance(500 * time.Millisecond)
	}
	apptest.Equal(t, results(t, d), map[string]int64{keys[0] + " 0s": rounds / 2, keys[1] + " 0s": rounds / 2})
}
