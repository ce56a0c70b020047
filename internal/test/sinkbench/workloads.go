package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

const freshTable = `
	drop table if exists payments;
	create table payments (id bigint primary key, account text, amount bigint, at timestamptz, note text)`

type payment struct {
	Account string
	Amount  int64
	At      time.Time
	Note    string
}

type record = streams.Record[int64, payment]

// workload is the same rows, written in two ways.
type workload struct {
	name    string
	records []record
	// keys is the number of different ones. The last so many records are what the table must hold.
	keys int
	sink func(*pgxpool.Pool, string, ...postgres.SinkOption) streams.Sink[int64, payment]
	bare func(context.Context, *pgxpool.Pool, []record) error
}

func newRecords(count, keys int) []record {
	start := time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
	records := make([]record, count)
	for i := range records {
		records[i] = record{Key: int64(i % keys), Value: payment{
			Account: fmt.Sprintf("account-%05d", i*7919%50_000), Amount: int64(i),
			At: start.Add(time.Duration(i) * time.Millisecond), Note: "a payment by card, in person",
		}}
	}
	return records
}

func appends(count int) workload {
	return workload{name: "appends", records: newRecords(count, count), keys: count, sink: postgres.Append[int64, payment], bare: bareCopy}
}

// upserts writes each key five times. At full size no batch has a key twice, so the sink saves no write.
func upserts(count int) workload {
	keys := count / 5
	return workload{name: "upserts", records: newRecords(count, keys), keys: keys, sink: postgres.Mirror[int64, payment], bare: bareUpsert}
}

func bareCopy(ctx context.Context, pool *pgxpool.Pool, batch []record) error {
	row := make([]any, 5)
	_, err := pool.CopyFrom(ctx, pgx.Identifier{"payments"}, []string{"id", "account", "amount", "at", "note"},
		pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) {
			r := &batch[i]
			return append(row[:0], r.Key, r.Value.Account, r.Value.Amount, r.Value.At, r.Value.Note), nil
		}))
	return err
}

func bareUpsert(ctx context.Context, pool *pgxpool.Pool, batch []record) error {
	const upsert = `
		insert into payments select * from unnest($1::bigint[], $2::text[], $3::bigint[], $4::timestamptz[], $5::text[])
		on conflict (id) do update set account = excluded.account, amount = excluded.amount, at = excluded.at, note = excluded.note`
	n := len(batch)
	ids, accounts, amounts, times, notes := make([]int64, n), make([]string, n), make([]int64, n), make([]time.Time, n), make([]string, n)
	for i, r := range batch {
		ids[i] = r.Key
		accounts[i] = r.Value.Account
		amounts[i] = r.Value.Amount
		times[i] = r.Value.At
		notes[i] = r.Value.Note
	}
	_, err := pool.Exec(ctx, upsert, ids, accounts, amounts, times, notes)
	return err
}

// verify makes sure that a rate is of the right rows.
func (w workload) verify(ctx context.Context, pool *pgxpool.Pool) error {
	var rows int
	var sum, wantSum int64
	for _, r := range w.records[len(w.records)-w.keys:] {
		wantSum += r.Value.Amount
	}
	if err := pool.QueryRow(ctx, "select count(*), coalesce(sum(amount), 0) from payments").Scan(&rows, &sum); err != nil {
		return err
	}
	if rows != w.keys || sum != wantSum {
		return fmt.Errorf("the table has %d rows that sum to %d, and not %d that sum to %d", rows, sum, w.keys, wantSum)
	}
	return nil
}
