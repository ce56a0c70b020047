package txn

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestOnlyDistantBrokersOrManyPartitionsGetTheLargestChunks(t *testing.T) {
	const most = 4 << 20
	for name, c := range map[string]struct {
		w    *Writer
		want int
	}{
		"near":            {&Writer{roundTrip: time.Millisecond, widest: 3}, smallestUsefulChunk},
		"distant":         {&Writer{roundTrip: 10 * time.Millisecond, widest: 3}, most},
		"many partitions": {&Writer{roundTrip: time.Millisecond, widest: 199}, most},
	} {
		c.w.config.ChunkBytes = most
		if got := c.w.chunkBytes(); got != c.want {
			t.Errorf("%s: a chunk has %d bytes, want %d", name, got, c.want)
		}
	}
}

func TestASlowCommitDoesNotLengthenTheRoundTrip(t *testing.T) {
	var w Writer
	for _, took := range []time.Duration{3 * time.Hour, time.Hour, 5 * time.Hour} {
		w.noteRoundTrip(time.Now().Add(-took))
	}
	if got := w.RoundTrip().Truncate(time.Hour); got != time.Hour {
		t.Errorf("the round trip is %v", got)
	}
}

func TestAFailedRequestDoesNotShortenTheRoundTrip(t *testing.T) {
	w := &Writer{roundTrip: time.Hour}
	if err := w.timeRoundTrip(func() error { return context.Canceled }); !errors.Is(err, context.Canceled) || w.RoundTrip() != time.Hour {
		t.Errorf("the request gave %v, and the round trip is %v", err, w.RoundTrip())
	}
}
