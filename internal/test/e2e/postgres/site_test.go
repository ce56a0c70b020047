package postgres

import (
	"context"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

// site is an application that counts its keys in the database three times: by
// appended rows, in a mirrored table, and by increments.
type site struct {
	*apptest.Site
	db *pgtest.DB
	// pool is the application's.
	pool   *pgxpool.Pool
	policy []streams.BuilderOption
}

const tables = `
	create table log (name text, word text);
	create table counts (name text primary key, n bigint);
	create table tallies (name text primary key, n bigint)`

func newSite(t *testing.T) *site {
	pgtest.Need(t)
	return siteWith(apptest.NewSite(t, 2), pgtest.Database(t))
}

func siteWith(s *apptest.Site, db *pgtest.DB) *site {
	db.Exec(tables)
	return &site{Site: s, db: db, pool: db.Pool}
}

// as returns another application on the same input and database.
func (s *site) as(suffix string) *site {
	other, inner := *s, *s.Site
	inner.ID += "-" + suffix
	other.Site = &inner
	return &other
}

func tally(ctx context.Context, tx pgx.Tx, records []streams.Record[string, string]) error {
	var batch pgx.Batch
	for _, r := range records {
		batch.Queue("insert into tallies values ($1, 1) on conflict (name) do update set n = tallies.n + 1", r.Key)
	}
	return tx.SendBatch(ctx, &batch).Close()
}

func (s *site) topology() *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder(s.policy...)
	in := b.Stream(streams.NewTopic(s.In, serde.String(), serde.String()))
	name := postgres.KeyColumns("name")
	in.ToSink("log", postgres.Append[string, string](s.pool, "log", name, postgres.ValueColumn("word")))
	in.ToSink("tallies", postgres.Func(s.pool, tally))
	in.GroupByKey().Count("counter").ToSink("counts", postgres.Mirror[string, int64](s.pool, "counts", name, postgres.ValueColumn("n")))
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func (s *site) runToEnd() error { return s.Start(s.topology(), streams.StopAtEnd()).Failure() }

// process sends keys, and runs the application until the database has them.
func (s *site) process(keys ...string) {
	s.T.Helper()
	s.Send(keys...)
	apptest.Must(s.T, s.runToEnd())
}

var countQueries = []string{
	"select name, count(*) from log group by 1 order by 1", "select * from counts order by 1", "select * from tallies order by 1",
}

func (s *site) want(rows ...string) {
	s.T.Helper()
	for _, query := range countQueries {
		if got := s.db.Rows(query); !slices.Equal(got, rows) {
			s.T.Fatalf("%s gave %q, want %q", query, got, rows)
		}
	}
}

func (s *site) await(in *apptest.Instance, rows ...string) {
	s.T.Helper()
	for _, query := range countQueries {
		in.Until(query, func() bool { return slices.Equal(s.db.Rows(query), rows) })
	}
}

// settle makes sure that no repeat is still on its way.
func (s *site) settle(in *apptest.Instance, rows ...string) {
	s.T.Helper()
	s.await(in, rows...)
	in.Stop()
	apptest.Must(s.T, s.runToEnd())
	s.want(rows...)
}
