package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Each run is a new application on new topics, so this file makes the table forget the last one.
// A service that keeps its id and its topics needs only pgxpool.New.

const connectTimeout = 10 * time.Second

type database struct {
	pool *pgxpool.Pool
	// turn is the session whose lock keeps other runs waiting.
	turn *pgx.Conn
}

// plainURL has an @ only before the host. With any other, part of a password could be taken for a name, and printed.
var plainURL = regexp.MustCompile(`^postgres(ql)?://([^@/?#]*@)?[^@]*$`)

func openDatabase(ctx context.Context, address string) (*database, error) {
	config, err := pgxpool.ParseConfig(address)
	if err != nil || !plainURL.MatchString(address) { // The parser's error may quote the password.
		return nil, errors.New("-database needs a URL such as postgres://USER:PASSWORD@HOST:5432/NAME?sslmode=require, " +
			"with any signs in the password percent-encoded; `make postgres` starts a throwaway server")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	turn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, errors.Join(err, turn.Close(ctx))
	}
	return &database{pool: pool, turn: turn}, nil
}

func (db *database) close() {
	db.pool.Close()
	_ = db.turn.Close(context.Background())
}

// begin waits for any other run to end, and creates the table.
func (db *database) begin(ctx context.Context) error {
	var exists bool
	_, err := db.turn.Exec(ctx, "select pg_advisory_lock(hashtext('origin_totals'))")
	if err == nil {
		err = db.turn.QueryRow(ctx, "select to_regclass('origin_totals') is not null").Scan(&exists)
	}
	if err == nil && !exists { // Even "if not exists" needs the privilege to create.
		_, err = db.turn.Exec(ctx, createTable)
	}
	if err != nil {
		return fmt.Errorf("create origin_totals: %w", err)
	}
	return nil
}

// finish deletes the origins that only earlier runs had, and the positions of this run, whose topics are about to go.
func (db *database) finish(ctx context.Context, application string, origins []string) error {
	var batch pgx.Batch
	batch.Queue("delete from origin_totals where origin <> all ($1)", origins)
	batch.Queue("delete from millrace_sink_positions where application = $1", application)
	if err := db.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("delete what earlier runs left: %w", err)
	}
	return nil
}

func (db *database) print(ctx context.Context, out io.Writer) error {
	buffered := bufio.NewWriter(out)
	var origin string
	var sum totals
	rows, _ := db.pool.Query(ctx, `select origin, flights, delay from origin_totals order by origin collate "C"`)
	_, err := pgx.ForEachRow(rows, []any{&origin, &sum.Flights, &sum.Delay}, func() error {
		_, err := fmt.Fprintf(buffered, "%s\t%d\t%d\n", origin, sum.Flights, sum.Delay)
		return err
	})
	return errors.Join(err, buffered.Flush())
}
