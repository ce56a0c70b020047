package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// The transaction statuses of the wire protocol.
const (
	statusIdle   = 'I'
	statusFailed = 'E'
)

var errEndedByFunc = errors.New("the function of postgres.Func may not commit or roll back the transaction: return nil or an error")

// lentTx is a transaction that its borrower cannot end.
type lentTx struct {
	pgx.Tx
	triedToEnd bool
}

func (tx *lentTx) Commit(ctx context.Context) error { return tx.Rollback(ctx) }

func (tx *lentTx) Rollback(context.Context) error {
	tx.triedToEnd = true
	return errEndedByFunc
}

// A COMMIT runs the query of each cursor that is declared WITH HOLD, and this one fails. So while it is open, a COMMIT
// in SQL rolls back, and cannot store the position with half of the batch. After a ROLLBACK there is no cursor to close.
const (
	forbidCommit = "declare millrace_batch cursor with hold for select current_setting('millrace.the_function_may_not_commit')"
	allowCommit  = "close millrace_batch"
)

// lend runs the user's function, and makes sure that an error is blamed on a record only if it can be a record's.
func lend(ctx context.Context, tx pgx.Tx, call func(pgx.Tx) error) error {
	if _, err := tx.Exec(ctx, forbidCommit); err != nil {
		return err
	}
	lent := &lentTx{Tx: tx}
	if err := judge(ctx, lent, call(lent)); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, allowCommit)
	if sqlState(err) == invalidCursorName {
		return errEndedInSQL
	}
	return err
}

var errEndedInSQL = setupError{fmt.Errorf("%w. It did so in SQL, and the batch will be written again, "+
	"so undo anything that it ran afterwards outside a transaction", errEndedByFunc)}

// judge marks what the function has returned, by the state in which it has left the transaction.
func judge(ctx context.Context, lent *lentTx, err error) error {
	conn := lent.Conn().PgConn()
	switch {
	case lent.triedToEnd:
		return setupError{errEndedByFunc}
	case conn.IsClosed() || ctx.Err() != nil:
		return serde.Retryable(fmt.Errorf("the transaction was cut short: %v", errors.Join(err, ctx.Err())))
	case conn.IsBusy():
		return setupError{errors.New("the function of postgres.Func left the connection busy: close its rows and batch results")}
	case conn.TxStatus() == statusIdle:
		return errEndedInSQL
	case serde.IsRetryable(err) || streams.IsRefused(err) || sqlState(err) != "":
		return err
	case conn.TxStatus() == statusFailed:
		// Without its code, a deadlock would pass for a bad record.
		return setupError{fmt.Errorf("a statement failed, but the function of postgres.Func returned %v: "+
			"return the statement's error, or wrap it with %%w", err)}
	default:
		return streams.Refused(err)
	}
}
