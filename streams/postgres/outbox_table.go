package postgres

import (
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/serde"
)

// outboxTable implements [outbox.Table]. Each of its transactions, and of its leases', is sent whole, and
// has a short reply if it locks a row. So a client that freezes keeps no lock from its successor.
type outboxTable struct {
	pool  *pgxpool.Pool
	topic string
	// name and leases are those of the outbox and of Millrace's own table, quoted.
	name, leases string
	read         string
}

// bind makes sure that the table feeds this topic and no other, since each row is deleted once it has been sent.
func (t *outboxTable) bind(ctx context.Context) error {
	err := t.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, `insert into `+t.leases+` (topic, outbox) values ($1::text, $2::text) on conflict do nothing`,
			t.topic, t.name)
		closeIfStandby(ctx, conn, err) // This is the first write after every failure.
		return err
	})
	if err != nil {
		return err
	}
	var topic, name string
	err = t.pool.QueryRow(ctx, `select topic, outbox from `+t.leases+` where (topic = $1::text) <> (outbox = $2::text) limit 1`,
		t.topic, t.name).Scan(&topic, &name)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case err != nil:
		return err
	}
	return setupError{fmt.Errorf("%s says that table %s feeds topic %q, and a table and a topic have only each other: "+
		"if one of them has been renamed or replaced, stop its relay cleanly, and correct that row", t.leases, name, topic)}
}

// Acquire implements [outbox.Table].
func (t *outboxTable) Acquire(ctx context.Context, holder string, length time.Duration) (outbox.Lease, error) {
	l := &outboxLease{table: t, fence: rand.Text(), length: length}
	statement := `
		with taken as (
			update ` + t.leases + `
			set holder = $2::text, fence = $3::text, lease_until = clock_timestamp() + $4::bigint * interval '1 millisecond'
			where topic = $1::text and (lease_until <= clock_timestamp() or holder = $2::text)
			returning batch, token, claimed_token, claimed_ids[1] as first_claimed)
		select taken.batch is not null, coalesce(taken.batch, 0), coalesce(taken.token, ''), taken.claimed_token, coalesce(first_claimed, 0)
		from ` + t.leases + ` l left join taken on true where l.topic = $1::text`
	var taken bool
	var claimed *string
	p := &l.progress
	err := t.pool.QueryRow(ctx, statement, t.topic, holder, l.fence, length.Milliseconds()).
		Scan(&taken, &p.Cleared.Batch, &p.Cleared.Token, &claimed, &p.FirstClaimed)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, outbox.ErrLeaseLost // The row has been deleted, and the next check of the table puts it back.
	case err != nil || !taken:
		return nil, t.afterCheck("acquire the lease", err)
	}
	if claimed != nil {
		p.Claimed = &outbox.Position{Batch: p.Cleared.Batch + 1, Token: *claimed}
	}
	return l, nil
}

// afterCheck is [forRelay] for a table that has passed its checks. If it has been altered or replaced
// since, as by a restore, the next check either passes or names the remedy.
func (t *outboxTable) afterCheck(what string, err error) error {
	const undefinedTable, undefinedColumn, planChanged = "42P01", "42703", "0A000"
	if hasState(err, undefinedTable, undefinedColumn, planChanged) {
		return fmt.Errorf("%s: %w", what, err)
	}
	return forRelay(what, err)
}

// Read implements [outbox.Table].
func (t *outboxTable) Read(ctx context.Context, limits outbox.Limits) ([]outbox.Row, error) {
	var read []outbox.Row
	batch := indexedBatch()
	batch.Queue(t.read, limits.Rows, limits.Bytes, limits.RowBytes).Query(func(rows pgx.Rows) (err error) {
		read, err = pgx.CollectRows(rows, scanOutboxRow(limits))
		return err
	})
	err := t.pool.SendBatch(ctx, batch).Close()
	return read, t.afterCheck("read the rows", err)
}

// indexedBatch begins a transaction whose statements use the outbox's index. The table is mostly
// empty, and a scan that was planned and cached then would read all of a backlog for each batch.
func indexedBatch() *pgx.Batch {
	batch := &pgx.Batch{}
	batch.Queue(`select set_config('enable_seqscan', 'off', true)`)
	return batch
}

func scanOutboxRow(limits outbox.Limits) pgx.RowToFunc[outbox.Row] {
	return func(from pgx.CollectableRow) (row outbox.Row, err error) {
		var headers []byte
		var created pgtype.Timestamptz
		if err := from.Scan(&row.ID, &row.Bytes, &row.Key, &row.Value, &headers, &created); err != nil {
			return row, err
		}
		row.Time = created.Time.UnixMilli()
		switch {
		case row.Bytes > limits.RowBytes:
			row.Problem = fmt.Errorf("it has %d bytes, and the topic's max.message.bytes is %d", row.Bytes, limits.RowBytes)
		case created.InfinityModifier != pgtype.Finite || row.Time < 0 || row.Time > math.MaxInt64/int64(time.Millisecond):
			row.Problem = fmt.Errorf("its %s is not between the years 1970 and 2262", outboxTime)
		case headers != nil:
			row.Headers, row.Problem = decodeOutboxHeaders(headers)
		}
		return row, nil
	}
}

// decodeOutboxHeaders returns the members of a JSON object in the order of their names.
func decodeOutboxHeaders(text []byte) (headers []serde.Header, err error) {
	var members map[string]*string
	if json.Unmarshal(text, &members) != nil {
		return nil, fmt.Errorf("its %s are not a JSON object of strings and nulls", outboxHeaders)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		header := serde.Header{Key: name}
		if value := members[name]; value != nil {
			header.Value = []byte(*value)
		}
		headers = append(headers, header)
	}
	return headers, nil
}

// Span implements [outbox.Table].
func (t *outboxTable) Span(ctx context.Context) (lowest, highest int64, found bool, err error) {
	query := `select coalesce(min(id), 0)::bigint, coalesce(max(id), 0)::bigint, min(id) is not null from ` + t.name
	err = t.pool.QueryRow(ctx, query).Scan(&lowest, &highest, &found)
	return lowest, highest, found, forRelay("look for rows", err)
}
