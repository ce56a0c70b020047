package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

// compare returns the sink's share of the bare loop's rate, in each round. It also prints the rate of the
// whole application, which writes the sink's topic too, on the processors that Kafka and PostgreSQL need.
func (b *bench) compare(ctx context.Context, w workload, rounds int) (shares []float64, err error) {
	in, err := b.newInput(ctx, w.name)
	for i := 0; i < len(w.records) && err == nil; i++ {
		err = b.box.Send(ctx, in, w.records[i])
	}
	if err == nil {
		err = b.box.Flush(ctx)
	}
	if err != nil {
		return nil, err
	}
	for range rounds {
		sinkRate, batches, err := b.sinkRate(ctx, w, in, true)
		if err != nil {
			return nil, err
		}
		bareRate, err := b.bareRate(ctx, w, batches)
		if err != nil {
			return nil, err
		}
		fmt.Printf("%s: %d rows in %d batches: sink %.0f rows/s, bare loop %.0f rows/s\n",
			w.name, len(w.records), len(batches), sinkRate, bareRate)
		shares = append(shares, sinkRate/bareRate)
	}
	wholeRate, batches, err := b.sinkRate(ctx, w, in, false)
	if err != nil {
		return nil, err
	}
	bareRate, err := b.bareRate(ctx, w, batches)
	if err != nil {
		return nil, err
	}
	fmt.Printf("%s: the whole application, from the input topic: %.0f rows/s, %.0f%% of the bare loop\n",
		w.name, wholeRate, 100*wholeRate/bareRate)
	return shares, nil
}

func (b *bench) clear(ctx context.Context) error {
	if _, err := b.pool.Exec(ctx, freshTable); err != nil {
		return err
	}
	_, err := b.pool.Exec(ctx, "checkpoint") // so that no run pays for the one before
	return err
}

// sinkRate times the sink from its opening to its last commit, and returns the sizes of its
// batches. With backlog set, the sink opens only once its topic has all the records.
func (b *bench) sinkRate(ctx context.Context, w workload, in streams.Topic[int64, payment], backlog bool) (float64, []int, error) {
	if err := b.clear(ctx); err != nil {
		return 0, nil, err
	}
	var batches []int
	var finished time.Time
	var written atomic.Int64
	sink := watched{Sink: w.sink(b.pool, "payments", postgres.KeyColumns("id")), gate: make(chan struct{}), stored: func(batch []record) {
		batches = append(batches, len(batch))
		finished = time.Now()
		written.Add(int64(len(batch)))
	}}
	app, err := b.start(ctx, in, sink)
	if err != nil {
		return 0, nil, err
	}
	defer app.stop()
	total := int64(len(w.records))
	err = app.await(func() bool {
		processed := app.Status().Counts.Processed
		return processed >= total || !backlog && processed > 0
	})
	if err != nil {
		return 0, nil, err
	}
	started := time.Now()
	close(sink.gate)
	if err := app.await(func() bool { return written.Load() >= total }); err != nil {
		return 0, nil, err
	}
	return float64(total) / finished.Sub(started).Seconds(), batches, w.verify(ctx, b.pool)
}

// bareRate writes records that are already in memory, a transaction for each batch, with no position and no Kafka.
func (b *bench) bareRate(ctx context.Context, w workload, batches []int) (float64, error) {
	if err := b.clear(ctx); err != nil {
		return 0, err
	}
	rest := w.records
	started := time.Now()
	for _, size := range batches {
		// Only a run with few rows has a key twice in a batch. The sink writes the last, and so must the loop.
		if err := w.bare(ctx, b.pool, rest[max(0, size-w.keys):size]); err != nil {
			return 0, err
		}
		rest = rest[size:]
	}
	return float64(len(w.records)) / time.Since(started).Seconds(), w.verify(ctx, b.pool)
}
