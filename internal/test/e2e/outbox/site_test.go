package outbox

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

const plainTable = `create table outbox (id bigint generated always as identity primary key, key text, value text)`

// site is an application that copies its outbox's topic to its output.
type site struct {
	*apptest.Site
	db *pgtest.DB
}

func newSite(t *testing.T, partitions int32, ddl string) *site {
	t.Helper()
	pgtest.Need(t)
	s := &site{Site: apptest.NewSite(t, partitions), db: pgtest.Database(t)}
	s.db.Exec(ddl)
	return s
}

func (s *site) positionTopic() string { return s.In + "-outbox-position" }

func (s *site) topologyOf(pool *pgxpool.Pool, table string, options ...postgres.OutboxOption) *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder()
	in := streams.NewTopic(s.In, serde.String(), serde.String())
	b.Stream(postgres.Outbox(pool, table, in, options...)).To(streams.NewTopic(s.Out, serde.String(), serde.String()))
	built, err := b.Build()
	apptest.Must(s.T, err)
	return built
}

func (s *site) topology() *streams.Topology { return s.topologyOf(s.db.Pool, "outbox") }

// throughProxy returns the topology on a pool of its own.
func (s *site) throughProxy() (*streams.Topology, *pgtest.Proxy) {
	s.T.Helper()
	proxy, err := pgtest.NewProxy(s.db.URL)
	apptest.Must(s.T, err)
	pool, err := pgxpool.New(context.Background(), proxy.URL())
	apptest.Must(s.T, err)
	s.T.Cleanup(pool.Close)
	s.T.Cleanup(proxy.Close)
	return s.topologyOf(pool, "outbox"), proxy
}

const insertValues = `insert into outbox (key, value) select 'k', unnest($1::text[])`

func (s *site) insert(values ...string) {
	s.T.Helper()
	s.db.Exec(insertValues, values)
}

// insertUncommitted leaves the transaction open.
func (s *site) insertUncommitted(values ...string) pgx.Tx {
	s.T.Helper()
	conn, err := pgx.Connect(s.T.Context(), s.db.URL)
	apptest.Must(s.T, err)
	s.T.Cleanup(func() { _ = conn.Close(context.Background()) })
	tx, err := conn.Begin(s.T.Context())
	apptest.Must(s.T, err)
	_, err = tx.Exec(s.T.Context(), insertValues, values)
	apptest.Must(s.T, err)
	return tx
}

func (s *site) emptied(in *apptest.Instance) {
	s.T.Helper()
	in.Until("the outbox to be empty", func() bool { return len(s.db.Rows(`select id from outbox limit 1`)) == 0 })
}

// wantRelayed demands exactly these values in the outbox's topic, in this order.
func (s *site) wantRelayed(want ...string) {
	s.T.Helper()
	apptest.Equal(s.T, values(kafkatest.ReadAll(s.T, s.Brokers, s.In)), want)
}

// obey runs the statement that an error names as its remedy.
func (s *site) obey(err error) {
	s.T.Helper()
	match := regexp.MustCompile("`(UPDATE [^`]*)`").FindStringSubmatch(err.Error())
	if match == nil {
		s.T.Fatalf("no statement is named in: %v", err)
	}
	s.db.Exec(match[1])
}

func values(records []*kgo.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

func numbers(from, to int) (all []string) {
	for n := from; n < to; n++ {
		all = append(all, strconv.Itoa(n))
	}
	return all
}

func relayOf(in *apptest.Instance) streams.OutboxStatus { return in.Status().Outboxes[0] }

func awaitRelaying(in *apptest.Instance) {
	in.Until("the instance to relay", func() bool { return relayOf(in).Relaying && !relayOf(in).CaughtUp.IsZero() })
}

func sorted(all []string) []string { return slices.Sorted(slices.Values(all)) }
