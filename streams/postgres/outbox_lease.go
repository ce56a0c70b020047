package postgres

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/outbox"
)

// outboxLease implements [outbox.Lease], on the outbox's row of Millrace's own table.
type outboxLease struct {
	table *outboxTable
	// fence is in the row for as long as nobody else acquires the lease.
	fence    string
	length   time.Duration
	progress outbox.Progress
	// writing keeps a renewal and a batch apart. Above read committed, one of them would fail.
	writing sync.Mutex
}

// stillHeld selects the lease's row by the first two parameters.
const stillHeld = ` where topic = $1::text and fence = $2::text`

// update adds a statement that must change the lease's row.
func (l *outboxLease) update(batch *pgx.Batch, changes, condition string, args ...any) {
	statement := `update ` + l.table.leases + ` set ` + changes + stillHeld + condition
	batch.Queue(statement, append([]any{l.table.topic, l.fence}, args...)...).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() == 0 {
			return outbox.ErrLeaseLost
		}
		return nil
	})
}

// send runs the statements as one transaction.
func (l *outboxLease) send(ctx context.Context, what string, batch *pgx.Batch) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.table.afterCheck(what, l.table.pool.SendBatch(ctx, batch).Close())
}

// Progress implements [outbox.Lease].
func (l *outboxLease) Progress() outbox.Progress { return l.progress }

// Renew implements [outbox.Lease].
func (l *outboxLease) Renew(ctx context.Context) error {
	batch := &pgx.Batch{}
	l.update(batch, `lease_until = clock_timestamp() + $3::bigint * interval '1 millisecond'`, ``, l.length.Milliseconds())
	return l.send(ctx, "renew the lease", batch)
}

// Release implements [outbox.Lease].
func (l *outboxLease) Release(ctx context.Context) error {
	batch := &pgx.Batch{}
	l.update(batch, `lease_until = '-infinity', fence = ''`, ``)
	return l.send(ctx, "release the lease", batch)
}

// Claim implements [outbox.Lease].
func (l *outboxLease) Claim(ctx context.Context, cleared, next outbox.Position, ids []int64) error {
	batch := &pgx.Batch{}
	// Waiting for the log also makes the rows durable, however their own transactions committed.
	batch.Queue(`select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'`)
	l.update(batch, `claimed_token = $3::text, claimed_ids = $4::bigint[]`, ` and batch = $5::bigint and token = $6::text`,
		next.Token, ids, cleared.Batch, cleared.Token)
	return l.send(ctx, "claim rows", batch)
}

// Clear implements [outbox.Lease].
func (l *outboxLease) Clear(ctx context.Context, claimed outbox.Position) error {
	t := l.table
	const sameClaim = ` and claimed_token = $3::text`
	isClaimed := `id = any(array(select unnest(claimed_ids) from ` + t.leases + stillHeld + sameClaim + `))`
	remain := `exists (select from ` + t.name + ` where ` + isClaimed + `)`
	batch := indexedBatch()
	batch.Queue(`delete from `+t.name+` where `+isClaimed, t.topic, l.fence, claimed.Token)
	var kept bool
	batch.Queue(`select `+remain, t.topic, l.fence, claimed.Token).QueryRow(func(row pgx.Row) error { return row.Scan(&kept) })
	// A row that outlived its claim would be sent again.
	l.update(batch, `batch = batch + 1, token = claimed_token, claimed_token = null, claimed_ids = null`, sameClaim+` and not `+remain,
		claimed.Token)
	err := l.send(ctx, "delete the rows that have been sent", batch)
	if kept {
		return fatal.Mark(fmt.Errorf("sent rows outlast their DELETE: drop the trigger or the rule that keeps them in %s", t.name))
	}
	return err
}

// Realign implements [outbox.Lease]. Neither a topic's name nor a token can hold a quote.
func (l *outboxLease) Realign(to outbox.Position) string {
	return fmt.Sprintf("UPDATE %s SET batch = %d, token = '%s', claimed_token = NULL, claimed_ids = NULL WHERE topic = '%s'",
		l.table.leases, to.Batch, to.Token, l.table.topic)
}
