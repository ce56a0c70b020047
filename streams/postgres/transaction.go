package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// The ways to begin a transaction.
const (
	beginReadCommitted = "begin isolation level read committed"
	beginAsConfigured  = "begin"
)

// errDiscard ends a transaction with a rollback and no error.
var errDiscard = errors.New("discard the transaction")

// transact runs work in a transaction, and commits it if work returns nil.
func transact(ctx context.Context, pool *pgxpool.Pool, begin string, work func(pgx.Tx) error) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return withoutConfig(err)
	}
	defer conn.Release()
	// Go's text is UTF-8, whatever the database's is. And the server frees the locks
	// of a frozen process when the process itself would have given up.
	begin += fmt.Sprintf("; set local client_encoding = 'UTF8'; set local idle_in_transaction_session_timeout = %d", millisLeft(ctx))
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }() // A failure closes the connection, which rolls back too.
	err = work(tx)
	if err == nil {
		err = tx.Commit(ctx)
	}
	closeIfStandby(ctx, conn, err)
	if errors.Is(err, errDiscard) {
		return nil
	}
	return err
}

// closeIfStandby drops a connection whose server has refused to write. A new one may reach the primary.
func closeIfStandby(ctx context.Context, conn *pgxpool.Conn, err error) {
	if sqlState(err) == readOnlyTransaction {
		_ = conn.Conn().Close(ctx)
	}
}

func millisLeft(ctx context.Context) int64 {
	left := time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		left = max(time.Until(deadline), time.Second)
	}
	return min(left.Milliseconds(), math.MaxInt32)
}

// markOutage marks an error that is worth another try. Any other stops the application.
func markOutage(err error) error {
	if err != nil && transient(err) {
		return serde.Retryable(err)
	}
	return err
}

// markWriteError marks an error of writing or committing rows as an outage, as a row's fault, or as neither.
func markWriteError(err error) error {
	switch {
	case serde.IsRetryable(err) || streams.IsRefused(err):
		return err
	case blamesRow(err):
		return streams.Refused(err)
	default:
		return markOutage(err)
	}
}
