// Command sinkbench compares the PostgreSQL sinks with bare pgx loops, and measures the
// latency from input to row. `make bench-postgres` runs it beside Apache Kafka. It starts
// its own PostgreSQL, which waits for the disk as a real one does.
//
// It fails unless each sink, reading its topic, reaches 70% of the loop's rows a second.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/testutil"
)

const leastShare = 0.7

type bench struct {
	pool *pgxpool.Pool
	box  *testutil.Sandbox
	// applications counts those started, to name the next.
	applications int
}

func main() {
	rows := flag.Int("rows", 1_000_000, "the rows appended in each round; half as many are upserted")
	rounds := flag.Int("rounds", 3, "the rounds, of which the median counts")
	span := flag.Duration("latency", 10*time.Second, "how long to measure each latency")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, max(*rows, 10), max(*rounds, 1), *span)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sinkbench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rows, rounds int, span time.Duration) (err error) {
	server, err := pgtest.Start(ctx, pgtest.Config{Settings: map[string]string{"fsync": "on", "shared_buffers": "256MB"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	b := &bench{}
	b.pool, err = pgxpool.New(ctx, server.URL())
	if err != nil {
		return err
	}
	defer b.pool.Close()
	b.box, err = testutil.StartSandbox(ctx, "sinkbench", os.Getenv(kafkatest.BrokersEnv))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.box.Close()) }()

	var tooSlow error
	for _, w := range []workload{appends(rows), upserts(rows / 2)} {
		shares, err := b.compare(ctx, w, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		slices.Sort(shares)
		share := shares[len(shares)/2]
		fmt.Printf("%s: the sink reaches %.0f%% of the bare loop\n", w.name, 100*share)
		if share < leastShare {
			tooSlow = errors.Join(tooSlow, fmt.Errorf("%s are under %.0f%% of the bare loop", w.name, 100*leastShare))
		}
	}
	for _, interval := range []time.Duration{100 * time.Millisecond, 10 * time.Millisecond} {
		if err := b.measureLatency(ctx, interval, span); err != nil {
			return fmt.Errorf("latency: %w", err)
		}
	}
	return tooSlow
}
