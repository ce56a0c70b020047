// Outbox turns a bank's transactions in PostgreSQL into a stream, exactly once.
//
//	outbox -database URL [-brokers HOST:PORT] [-transfers N]
//
// Tellers move money between accounts, and add each entry to an outbox table in the same
// transaction. Some transfers are rolled back. The topology adds the entries up, and its
// balances are printed beside the database's.
//
// It works in a schema of its own, which it drops. With no -brokers it starts an embedded
// broker. `make demo-outbox` runs it on a throwaway server.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "outbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	flags := flag.NewFlagSet("outbox", flag.ExitOnError)
	database := flags.String("database", "", "PostgreSQL's `URL`")
	brokers := flags.String("brokers", "", "Kafka's `HOST:PORT`; without it, an embedded broker")
	transfers := flags.Int64("transfers", 1000, "the number of transfers to try")
	if err := flags.Parse(args); err != nil {
		return err
	}
	pool, drop, err := connect(ctx, *database)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, drop()) }()
	if err := openBank(ctx, pool); err != nil {
		return err
	}
	refused, err := makeTransfers(ctx, pool, *transfers)
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "tried %d transfers, of which %d were rolled back\n", *transfers, refused)

	streamed, err := streamBalances(ctx, pool, *brokers)
	if err != nil {
		return err
	}
	stored, err := readBalances(ctx, pool)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%-8s %9s %9s\n", "account", "database", "stream")
	for _, name := range accountNames() {
		fmt.Fprintf(out, "%-8s %9d %9d\n", name, stored[name], streamed[name])
	}
	if !maps.Equal(stored, streamed) {
		return errors.New("the balances differ")
	}
	return nil
}

// connect returns a pool that works in a new schema, and the function that drops the schema and closes the pool.
func connect(ctx context.Context, url string) (pool *pgxpool.Pool, drop func() error, err error) {
	config, err := pgxpool.ParseConfig(url)
	if url == "" || err != nil { // The error could quote a password.
		return nil, nil, errors.New("-database needs a URL such as postgres://user:password@host/name: start a server with `make postgres`")
	}
	schema := "outbox_example_" + strings.ToLower(rand.Text()[:8])
	config.ConnConfig.RuntimeParams["search_path"] = schema
	pool, err = pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	if _, err := pool.Exec(ctx, "create schema "+schema); err != nil {
		pool.Close()
		return nil, nil, err
	}
	return pool, func() error {
		defer pool.Close()
		_, err := pool.Exec(context.WithoutCancel(ctx), "drop schema "+schema+" cascade")
		return err
	}, nil
}

// streamBalances runs the topology until it has processed the whole outbox. A service would leave StopAtEnd out.
func streamBalances(ctx context.Context, pool *pgxpool.Pool, brokers string) (balances map[string]int64, err error) {
	box, err := testutil.StartSandbox(ctx, "outbox", brokers)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, box.Close()) }()
	t := newTopics(box.ID())
	if err := box.CreateTopics(ctx, 3, t.entries.Name(), t.balances.Name()); err != nil {
		return nil, err
	}
	topology, err := newTopology(pool, t)
	if err != nil {
		return nil, err
	}
	app, err := streams.New(box.ID(), topology, streams.Brokers(box.Brokers()), streams.StateDir(box.StateDir()), streams.StopAtEnd())
	if err != nil {
		return nil, err
	}
	if err := app.Run(ctx); err != nil {
		return nil, err
	}
	balances = map[string]int64{}
	return balances, box.Read(ctx, t.balances, func(r streams.Record[string, int64]) { balances[r.Key] = r.Value })
}
