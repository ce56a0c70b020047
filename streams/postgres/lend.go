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

// lend runs the user's function, and makes sure that an error is blamed on a record only if it can be a record's.
func lend(ctx context.Context, tx pgx.Tx, call func(pgx.Tx) error) error {
	lent := &lentTx{Tx: tx}
	err := call(lent)
	conn := tx.Conn().PgConn()
	switch {
	case lent.triedToEnd:
		return setupError{errEndedByFunc}
	case conn.IsClosed() || ctx.Err() != nil:
		return serde.Retryable(fmt.Errorf("the transaction was cut short: %v", errors.Join(err, ctx.Err())))
	case conn.IsBusy():
		return setupError{errors.New("the function of postgres.Func left the connection busy: close its rows and batch results")}
	case conn.TxStatus() == statusIdle:
		return setupError{fmt.Errorf("%w. It did so in SQL, so check that the last batch's rows are all there", errEndedByFunc)}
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
