package postgres_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

// These tests are of what a database's owner may have set up around a sink's table.

func TestAChangedSearchPathDoesNotStartASinkAgain(t *testing.T) {
	db := sinkDatabase(t, "create table log (n int); create schema app")
	logIn := func(db *pgtest.DB) streams.Sink[string, int] {
		return postgres.Append[string, int](db.Pool, "public.log", postgres.ValueColumn("n"))
	}
	feed(t, logIn(db)).write(put("a", 1))
	moved := logIn(pgtest.Open(t, db.URL+"&search_path=app"))
	wantOutcome(t, openError(t, moved), stops, "public.millrace_sink_positions", "search_path")

	db.Exec("alter table millrace_sink_positions set schema app")
	feed(t, moved).write(put("a", 2))
	db.Exec("create table public.millrace_sink_positions as table app.millrace_sink_positions")
	apptest.Equal(t, feed(t, moved).offset, 2) // A copy in another schema is no obstacle.
}

func TestRowSecurityCannotDropATombstone(t *testing.T) {
	role := strings.ReplaceAll(kafkatest.Name("role"), "-", "_")
	db := sinkDatabase(t, countsTable+"; create role "+role+"; grant all on counts to "+role+"; grant all on schema public to "+role+`;
		alter table counts enable row level security;
		create policy reads on counts for select using (true);
		create policy inserts on counts for insert with check (true);
		create policy updates on counts for update using (true)`)
	t.Cleanup(func() { db.Exec("drop owned by " + role + "; drop role " + role) })
	f := feed(t, countsIn(pgtest.Open(t, db.URL+"&role="+role)))
	f.write(put("a", 1), tombstone[int]("never"))
	wantOutcome(t, f.try(tombstone[int]("a")), stops, "policy for DELETE")
	db.Exec("create policy deletes on counts for delete using (true)")
	f.write(tombstone[int]("a"), tombstone[int]("never"))
	wantTable(t, db, "counts")
}

func TestASequenceThatHasRunOutIsNoRowsFault(t *testing.T) {
	db := sinkDatabase(t, countsTable+"; alter table counts add id smallserial; alter sequence counts_id_seq restart 32767")
	f := feed(t, countsIn(db))
	f.write(put("a", 1))
	wantOutcome(t, f.try(put("a", 2)), stops, "counts_id_seq")
}

func TestAFunctionMayUseSavepoints(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	f := feed(t, postgres.Func(db.Pool, func(ctx context.Context, tx pgx.Tx, records []streams.Record[string, int]) error {
		for _, r := range records {
			_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { // A key that is there already is passed over.
				_, err := tx.Exec(ctx, "insert into counts values ($1, $2)", r.Key, r.Value)
				return err
			})
		}
		return nil
	}))
	f.write(put("a", 1), put("a", 2))
	f.write(put("a", 3), put("b", 4))
	wantTable(t, db, "counts", "a|1", "b|4")
}
