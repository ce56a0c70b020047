package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/base/pgschema"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

// These tests call the sinks as the library does, with no Kafka.

var firstPartition = streams.SinkPartition{Application: "app", Name: "sink", TopicID: "id"}

// feeder is an open writer with the offset that it should be at.
type feeder[K, V any] struct {
	t      *testing.T
	writer streams.SinkWriter[K, V]
	offset int64
}

func feed[K, V any](t *testing.T, sink streams.Sink[K, V]) *feeder[K, V] {
	t.Helper()
	writer, position, err := sink.Open(t.Context(), firstPartition)
	apptest.Must(t, err)
	t.Cleanup(writer.Close)
	return &feeder[K, V]{t: t, writer: writer, offset: position.Offset}
}

func (f *feeder[K, V]) try(records ...streams.Record[K, V]) error {
	next := streams.SinkPosition{Offset: f.offset + int64(len(records))}
	err := f.writer.Write(f.t.Context(), streams.SinkBatch[K, V]{Records: records, From: f.offset, Next: next})
	if err == nil {
		f.offset = next.Offset
	}
	return err
}

func (f *feeder[K, V]) write(records ...streams.Record[K, V]) {
	f.t.Helper()
	apptest.Must(f.t, f.try(records...))
}

func put[K, V any](key K, value V) streams.Record[K, V] {
	return streams.Record[K, V]{Key: key, Value: value}
}

func tombstone[V, K any](key K) streams.Record[K, V] {
	return streams.Record[K, V]{Key: key, NullValue: true}
}

// The three things that the library may do about an error.
const (
	retried = "retried"
	refused = "refused"
	stops   = "stops"
)

func wantOutcome(t *testing.T, err error, want string, parts ...string) {
	t.Helper()
	apptest.WantError(t, err, parts...)
	got := stops
	if serde.IsRetryable(err) {
		got = retried
	} else if streams.IsRefused(err) {
		got = refused
	}
	if got != want {
		t.Errorf("the outcome is %q, want %q: %v", got, want, err)
	}
}

func sinkDatabase(t *testing.T, sql string) *pgtest.DB {
	t.Helper()
	t.Parallel()
	db := pgtest.Database(t)
	db.Exec(sql)
	return db
}

func wantTable(t *testing.T, db *pgtest.DB, table string, want ...string) {
	t.Helper()
	apptest.Equal(t, db.Rows("select * from "+table+" order by 1"), want)
}

const countsTable = "create table counts (name text primary key, n integer)"

func countsIn(db *pgtest.DB) streams.Sink[string, int] {
	return postgres.Mirror[string, int](db.Pool, "counts", postgres.KeyColumns("name"), postgres.ValueColumn("n"))
}

func TestAMirrorKeepsEachKeysLastChange(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	f := feed(t, countsIn(db))
	f.write(put("a", 1), put("b", 1), put("a", 2), put("c", 1), tombstone[int]("c"), tombstone[int]("d"), put("d", 4), put("", 0))
	wantTable(t, db, "counts", "|0", "a|2", "b|1", "d|4")
	f.write(tombstone[int]("a"), put("b", 7), tombstone[int]("never"))
	wantTable(t, db, "counts", "|0", "b|7", "d|4")
	wantOutcome(t, f.try(streams.Record[string, int]{NullKey: true}), refused, "Key is null")
}

func TestPositionsAreKeptApartAndComeBackUnchanged(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	sink := countsIn(db)
	found, err := sink.Positions(t.Context(), "app", "sink")
	apptest.Must(t, err)
	apptest.Equal(t, found, nil)
	apptest.Equal(t, db.Rows("select to_regclass($1)", pgschema.SinkPositionsName), []string{"NULL"})

	stored := map[streams.SinkPartition]streams.SinkPosition{}
	for i, p := range []streams.SinkPartition{
		firstPartition, {Application: "app", Name: "sink", TopicID: "id", Partition: 1}, {Application: "app", Name: "sink", TopicID: "new"},
		{Application: "app", Name: "other", TopicID: "id"}, {Application: "other", Name: "sink", TopicID: "id"},
	} {
		stored[p] = streams.SinkPosition{Offset: int64(i+1) << 40, Checkpoint: fmt.Sprint(`\x'é`, i)}
	}
	var opening sync.WaitGroup // They race to create the table.
	for p, next := range stored {
		opening.Go(func() {
			writer, position, err := sink.Open(t.Context(), p)
			if err == nil {
				err = writer.Write(t.Context(), streams.SinkBatch[string, int]{From: position.Offset, Next: next})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	opening.Wait()
	for p, want := range stored {
		_, position, err := sink.Open(t.Context(), p)
		apptest.Must(t, err)
		apptest.Equal(t, position, want)
		if p.Application != "app" || p.Name != "sink" {
			delete(stored, p)
		}
	}
	found, err = sink.Positions(t.Context(), "app", "sink")
	apptest.Must(t, err)
	apptest.Equal(t, found, stored)
}

// The table below is a stored format: never change it.
func TestTheFirstFormatOfPositionsIsRead(t *testing.T) {
	db := sinkDatabase(t, countsTable+`;
		create table millrace_sink_positions (
			application text not null, sink text not null, topic_id text not null, partition integer not null, fence bigint not null,
			next_offset bigint not null default 0, checkpoint bytea not null default '', updated_at timestamptz not null default now(),
			primary key (application, sink, topic_id, partition));
		insert into millrace_sink_positions values ('app', 'sink', 'id', 0, 7, 41, 'x')`)
	feed(t, countsIn(db)).write(put("a", 1))
	apptest.Equal(t, db.Rows("select next_offset from millrace_sink_positions"), []string{"42"})
}

func TestOnlyTheNewestWriterAtTheRightOffsetWrites(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	old := feed(t, countsIn(db))
	old.write(put("a", 1))
	current := feed(t, countsIn(db))
	wantOutcome(t, old.try(put("a", 2)), retried, "another instance")
	wantOutcome(t, old.try(), retried)
	current.offset++
	wantOutcome(t, current.try(put("a", 3)), retried, "offset 2")
	wantTable(t, db, "counts", "a|1")
}

func TestALostCommitReplyIsSettledByThePosition(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	proxy := pgtest.StartProxy(t, db.URL)
	sink := countsIn(pgtest.Open(t, proxy.URL()))
	f := feed(t, sink)
	proxy.Once("COMMIT", pgtest.Cut)
	wantOutcome(t, f.try(put("a", 1)), retried)
	wantOutcome(t, f.try(put("a", 2)), retried)
	apptest.Equal(t, feed(t, sink).offset, 1)
	wantTable(t, db, "counts", "a|1")
}

func TestAnOwnerFrozenInsideACopyLosesItsLocks(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	never, wake := io.Pipe()
	defer wake.Close()
	frozen := feed(t, postgres.Func(db.Pool, func(ctx context.Context, tx pgx.Tx, _ []streams.Record[string, int]) error {
		if _, err := tx.Exec(ctx, "insert into counts values ('a', 1)"); err != nil {
			return err
		}
		_, err := tx.Conn().PgConn().CopyFrom(ctx, never, "copy counts from stdin")
		return err
	}))
	result := make(chan error, 1)
	go func() { result <- frozen.try(put("a", 1)) }()
	kafkatest.Eventually(t, "the COPY to start", func() bool {
		return len(db.Rows("select from pg_stat_activity where datname = current_database() and query like 'copy%'")) == 1
	})

	successor := feed(t, countsIn(db))
	apptest.Equal(t, successor.offset, 0)
	successor.write(put("a", 2))
	apptest.Must(t, wake.Close())
	wantOutcome(t, <-result, retried)
	wantTable(t, db, "counts", "a|2")
}

func TestTheServerEndsAnIdleTransactionAtTheCallsDeadline(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	proxy := pgtest.StartProxy(t, db.URL)
	f := feed(t, countsIn(pgtest.Open(t, proxy.URL())))
	held := proxy.Once("INSERT", pgtest.Hold)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	batch := streams.SinkBatch[string, int]{Records: []streams.Record[string, int]{put("a", 1)}}
	wantOutcome(t, f.writer.Write(ctx, batch), retried)
	<-held
	db.Exec("insert into counts values ('a', 2)") // It waits for the row's lock.
	proxy.Release()
}

func TestABackupPutsThePositionBack(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	restoreEmpty := db.Backup()
	f := feed(t, countsIn(db))
	f.write(put("a", 1))
	restore := db.Backup()
	f.write(put("a", 2))
	restore()
	wantOutcome(t, f.try(), retried, "restored")
	f = feed(t, countsIn(db))
	apptest.Equal(t, f.offset, 1)
	restoreEmpty()
	wantOutcome(t, f.try(), retried)
	apptest.Equal(t, feed(t, countsIn(db)).offset, 0)
}

func TestAnAlteredTableIsCheckedAgain(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	f := feed(t, countsIn(db))
	wantOutcome(t, f.try(put("a", 1<<40)), refused, "out of range")
	altering, err := db.Pool.Begin(t.Context())
	apptest.Must(t, err)
	_, err = altering.Exec(t.Context(), "alter table counts alter n type bigint")
	apptest.Must(t, err)
	result := make(chan error, 1)
	go func() { result <- f.try(put("a", 1<<40)) }()
	kafkatest.Eventually(t, "the write to wait for the table", func() bool {
		return len(db.Rows("select from pg_stat_activity where datname = current_database() and wait_event = 'relation'")) == 1
	})
	apptest.Must(t, altering.Commit(t.Context()))
	wantOutcome(t, <-result, retried, "altered")
	f = feed(t, countsIn(db))
	f.write(put("a", 1<<40))

	// Were the rows blamed, a policy could skip them all.
	db.Exec("delete from counts; alter table counts add owner text not null")
	wantOutcome(t, f.try(put("a", 1)), retried, "altered")
	_, _, err = countsIn(db).Open(t.Context(), firstPartition)
	wantOutcome(t, err, stops, "column owner is NOT NULL")
}

func TestWhatBecomesOfAFunctionsErrors(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	type call = func(ctx context.Context, tx pgx.Tx) error
	run := func(sql string, args ...any) call {
		return func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, sql, args...)
			return err
		}
	}
	raise := func(code string) call { return run("do $$ begin raise sqlstate '" + code + "'; end $$") }
	commit := func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }
	fail := func(err error) call { return func(context.Context, pgx.Tx) error { return err } }
	for name, c := range map[string]struct {
		call          call
		outcome, text string
	}{
		"deadlock":         {raise("40P01"), retried, "40P01"},
		"serialization":    {raise("40001"), retried, "40001"},
		"standby":          {raise("25006"), retried, "25006"},
		"full disk":        {raise("53100"), retried, "53100"},
		"ended session":    {run("select pg_terminate_backend(pg_backend_pid())"), retried, "57P01"},
		"marked retryable": {fail(serde.Retryable(errors.New("later"))), retried, "later"},
		"constraint":       {run("insert into counts values (null, 1)"), refused, "23502"},
		"overflow in pgx":  {run("insert into counts values ('b', $1)", 1<<40), refused, "int4"},
		"the user's own":   {fail(errors.New("no such account")), refused, "no such account"},
		"mistake in SQL":   {run("insert into missing values (1)"), stops, "42P01"},
		"commit":           {commit, stops, "may not commit"},
		"rollback in SQL":  {run("rollback"), stops, "may not commit"},
		"commit in SQL":    {run("commit"), stops, "may not commit"},
		"chained commit":   {run("commit and chain"), stops, "may not commit"},
		"begun again":      {run("rollback; begin; insert into counts values ('b', 1)"), stops, "may not commit"},
		"swallowed failure": {func(ctx context.Context, tx pgx.Tx) error {
			_ = raise("40001")(ctx, tx)
			return nil
		}, stops, "%w"},
		"unclosed rows": {func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Query(ctx, "select 1")
			return err
		}, stops, "close its rows"},
	} {
		t.Run(name, func(t *testing.T) {
			f := feed(t, postgres.Func(db.Pool, func(ctx context.Context, tx pgx.Tx, _ []streams.Record[string, int]) error {
				apptest.Must(t, run("insert into counts values ('a', 1)")(ctx, tx))
				return c.call(ctx, tx)
			}))
			apptest.Equal(t, f.offset, 0)
			f.write() // An empty batch is not the function's.
			wantOutcome(t, f.try(put("a", 1)), c.outcome, c.text)
			wantTable(t, db, "counts")
		})
	}
}

func TestAFunctionThatPanicsHoldsNothing(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	f := feed(t, postgres.Func(db.Pool, func(context.Context, pgx.Tx, []streams.Record[string, int]) error { panic("no") }))
	defer func() {
		apptest.Equal(t, recover(), "no")
		apptest.Equal(t, db.Pool.Stat().AcquiredConns(), 0)
		apptest.Equal(t, db.Rows("select next_offset from millrace_sink_positions for update nowait"), []string{"0"})
	}()
	f.write(put("a", 1))
}

func TestARoleNeedsOnlyTheDocumentedPrivileges(t *testing.T) {
	role := strings.ReplaceAll(kafkatest.Name("role"), "-", "_")
	db := sinkDatabase(t, countsTable+"; revoke create on schema public from public; create role "+role+" login password 'x'")
	t.Cleanup(func() { db.Exec("drop owned by " + role + "; drop role " + role) })
	address, err := url.Parse(db.URL)
	apptest.Must(t, err)
	address.User = url.UserPassword(role, "x")
	sink := countsIn(pgtest.Open(t, address.String()))
	for _, step := range []struct{ complaint, remedy string }{
		{"grant SELECT, INSERT, UPDATE and DELETE", "grant select, insert, update, delete on counts to " + role},
		{"`postgres schema`", pgschema.SinkPositions},
		{"grant SELECT, INSERT and UPDATE on millrace_sink", "grant select, insert, update on millrace_sink_positions to " + role},
	} {
		_, _, err := sink.Open(t.Context(), firstPartition)
		wantOutcome(t, err, stops, step.complaint)
		db.Exec(step.remedy)
	}
	feed(t, sink).write(put("a", 1))

	db.Exec("revoke select, update, delete on counts from " + role)
	pool := pgtest.Open(t, address.String()).Pool
	feed(t, postgres.Append[string, int](pool, "counts", postgres.KeyColumns("name"), postgres.ValueColumn("n"))).write(put("b", 1))
}

func TestNoErrorHoldsThePassword(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	address, err := url.Parse(db.URL)
	apptest.Must(t, err)
	const password = "a-wrong-secret"
	address.User = url.UserPassword(address.User.Username(), password)
	absent, err := pgtest.NewProxy(address.String())
	apptest.Must(t, err)
	absent.Close()
	for address, outcome := range map[string]string{address.String(): stops, absent.URL(): retried} {
		sink := countsIn(pgtest.Open(t, address))
		_, readErr := sink.Positions(t.Context(), "app", "sink")
		_, _, openErr := sink.Open(t.Context(), firstPartition)
		for _, err := range []error{readErr, openErr} {
			wantOutcome(t, err, outcome, "failed to connect")
			if _, holdsConfig := errors.AsType[*pgconn.ConnectError](err); holdsConfig || strings.Contains(err.Error(), password) {
				t.Errorf("the password can be had from: %v", err)
			}
		}
	}
}

func TestTextSurvivesADatabaseThatIsNotUTF8(t *testing.T) {
	name := strings.ReplaceAll(kafkatest.Name("latin"), "-", "_")
	owner := sinkDatabase(t, "create database "+name+" template template0 encoding 'LATIN1'")
	t.Cleanup(func() { owner.Exec("drop database " + name + " with (force)") })
	address, err := url.Parse(owner.URL)
	apptest.Must(t, err)
	address.Path = "/" + name
	db := pgtest.Open(t, address.String())
	db.Exec(countsTable)
	f := feed(t, countsIn(db))
	f.write(put("é", 1))
	apptest.Equal(t, db.Rows("select ascii(name), length(name) from counts"), []string{"233|1"})
	wantOutcome(t, f.try(put("€", 1)), refused, "LATIN1")
}

func TestPoolsOfEveryModeWork(t *testing.T) {
	db := sinkDatabase(t, countsTable)
	modes := []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"}
	var want []string
	for i, mode := range modes {
		pool, err := pgxpool.New(t.Context(), db.URL+"&default_query_exec_mode="+mode)
		apptest.Must(t, err)
		defer pool.Close()
		sink := countsIn(&pgtest.DB{Pool: pool})
		feed(t, sink).write(put(mode, i))
		positions, err := sink.Positions(t.Context(), "app", "sink")
		apptest.Must(t, err)
		apptest.Equal(t, positions[firstPartition], streams.SinkPosition{Offset: int64(i + 1)})
		want = append(want, fmt.Sprint(mode, "|", i))
	}
	slices.Sort(want)
	wantTable(t, db, "counts", want...)
}
