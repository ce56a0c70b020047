package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

const sendEvery = time.Millisecond

// measureLatency times records from when they are due to be produced until the database has confirmed their commit.
func (b *bench) measureLatency(ctx context.Context, commitInterval, span time.Duration) error {
	if err := b.clear(ctx); err != nil {
		return err
	}
	in, err := b.newInput(ctx, "latency-"+commitInterval.String())
	if err != nil {
		return err
	}
	var latencies []time.Duration
	var written atomic.Int64
	sink := watched{Sink: postgres.Append[int64, payment](b.pool, "payments", postgres.KeyColumns("id")), gate: make(chan struct{})}
	sink.stored = func(batch []record) {
		for _, r := range batch {
			latencies = append(latencies, time.Since(r.Value.At))
		}
		written.Add(int64(len(batch)))
	}
	close(sink.gate)
	app, err := b.start(ctx, in, sink, streams.CommitInterval(commitInterval))
	if err != nil {
		return err
	}
	defer app.stop()

	var sent int64
	send := func(count int) error {
		first := time.Now()
		for i := range count {
			due := first.Add(time.Duration(i) * sendEvery)
			time.Sleep(time.Until(due))
			if err := b.box.Send(ctx, in, record{Key: sent, Value: payment{At: due}}); err != nil {
				return err
			}
			sent++
		}
		return app.await(func() bool { return written.Load() >= sent })
	}
	if err := send(1); err != nil { // This one waits for the application to start, and does not count.
		return err
	}
	if err := send(max(1, int(span/sendEvery))); err != nil {
		return err
	}
	sorted := slices.Sorted(slices.Values(latencies[1:]))
	percentile := func(p int) time.Duration { return sorted[(len(sorted)-1)*p/100].Round(time.Millisecond) }
	fmt.Printf("input to row, at %d records/s and a commit interval of %v: median %v, 99th percentile %v\n",
		time.Second/sendEvery, commitInterval, percentile(50), percentile(99))
	return nil
}
