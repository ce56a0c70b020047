package outbox

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/pgschema"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

func TestRowsReachTheTopologyOnceAndInOrder(t *testing.T) {
	s := newSite(t, 3, plainTable)
	const rows = 3000
	s.db.Exec(`insert into outbox (key, value) select 'k' || n % 7, n::text from generate_series(0, $1::int - 1) n`, rows)
	in := s.Start(s.topology())
	s.emptied(in)
	got, want := map[string][]string{}, map[string][]string{}
	for _, r := range kafkatest.ReadCount(t, s.Brokers, s.Out, rows) {
		got[string(r.Key)] = append(got[string(r.Key)], string(r.Value))
	}
	for n, value := range numbers(0, rows) {
		key := fmt.Sprint("k", n%7)
		want[key] = append(want[key], value)
	}
	apptest.Equal(t, got, want)
	relayed := kafkatest.ReadAll(t, s.Brokers, s.In)
	apptest.Equal(t, len(relayed), rows)
	for _, r := range relayed {
		apptest.Equal(t, int(r.Partition), kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(r, 3))
	}
	apptest.Equal(t, relayOf(in).Relayed, rows)
}

func TestAnOpenTransactionNeitherStallsTheRelayNorIsMissed(t *testing.T) {
	s := newSite(t, 1, plainTable)
	in := s.Start(s.topology())
	late, abandoned := s.insertUncommitted("late 1", "late 2"), s.insertUncommitted("never")
	s.insert("early")
	s.emptied(in)
	apptest.Must(t, late.Commit(t.Context()), abandoned.Rollback(t.Context()))
	s.insert("last")
	s.emptied(in)
	s.wantRelayed("early", "late 1", "late 2", "last")
}

func TestColumnsBecomeTheRecord(t *testing.T) {
	s := newSite(t, 1, `create schema "Odd"; create table "Odd"."Out; box" (
		id serial primary key, "The ""Key""" bytea, payload jsonb, headers jsonb, created_at timestamptz, other int);
		insert into "Odd"."Out; box" ("The ""Key""", payload, headers, created_at) values
			('\x00ff', '{"a":"é"}', '{"b":"1","a":null}', date_trunc('day', now())), (null, '""', null, null), ('', null, '{}', now())`)
	today := s.db.Rows(`select extract(epoch from date_trunc('day', now()))::bigint * 1000`)
	s.Start(s.topologyOf(s.db.Pool, `"Odd"."Out; box"`, postgres.OutboxColumns(`The "Key"`, "payload")))
	records := kafkatest.ReadCount(t, s.Brokers, s.In, 3)
	var got []string
	for _, r := range records {
		got = append(got, fmt.Sprintf("%q %t %s %t %q", r.Key, r.Key == nil, r.Value, r.Value == nil, r.Headers))
	}
	apptest.Equal(t, got, []string{
		`"\x00\xff" false {"a": "é"} false [{"a" ""} {"b" "1"} {"__millrace.outbox.id" "1"}]`,
		`"" true "" false [{"__millrace.outbox.id" "2"}]`,
		`"" false  true [{"__millrace.outbox.id" "3"}]`,
	})
	apptest.Equal(t, fmt.Sprint(records[0].Timestamp.UnixMilli()), today[0])
}

func TestABatchIsBoundedInBytes(t *testing.T) {
	s := newSite(t, 1, plainTable)
	s.db.Exec(`insert into outbox (key, value) select 'k', repeat('x', 300000) from generate_series(1, 12)`)
	s.emptied(s.Start(s.topology()))
	apptest.Equal(t, s.db.Rows(`select batch from millrace_outboxes`), []string{"3"})
	apptest.Equal(t, len(kafkatest.ReadAll(t, s.Brokers, s.In)), 12)
}

func TestABadRowStopsTheApplicationAfterThoseBeforeIt(t *testing.T) {
	for name, c := range map[string]struct{ change, cause string }{
		"too large":                  {`value = repeat('x', 2000000)`, "max.message.bytes"},
		"too large with its framing": {`value = repeat('x', 1048580)`, "MESSAGE_TOO_LARGE"},
		"headers":                    {`headers = '{"a":1}'`, "object of strings"},
		"time":                       {`created_at = 'infinity'`, "created_at"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1, plainTable+`; alter table outbox add headers jsonb, add created_at timestamptz`)
			s.insert(numbers(1, 8)...)
			s.db.Exec(`update outbox set ` + c.change + ` where id = 4`)
			apptest.WantError(t, s.Start(s.topology()).Failure(), "row with id 4", c.cause, s.In)
			apptest.Equal(t, s.db.Rows(`select min(id) from outbox`), []string{"4"})

			s.db.Exec(`update outbox set value = '4', headers = null, created_at = null where id = 4`)
			s.emptied(s.Start(s.topology()))
			s.wantRelayed(numbers(1, 8)...)
		})
	}
}

func TestTheTableIsChecked(t *testing.T) {
	for name, c := range map[string]struct{ ddl, remedy string }{
		"missing":   {`select`, "does not exist"},
		"no key":    {`create table outbox (id bigserial, key text, value text)`, "ADD PRIMARY KEY"},
		"no column": {`create table outbox (id bigserial primary key, key text)`, "OutboxColumns"},
		"a uuid":    {`create table outbox (id uuid primary key, key text, value text)`, "has type uuid"},
		"cached":    {plainTable + `; alter sequence outbox_id_seq cache 20`, "CACHE 1"},
		"cached, and not owned": {
			`create sequence ids cache 20; create table outbox (id bigint primary key default nextval('ids'), key text, value text)`,
			"SEQUENCE ids CACHE 1",
		},
		"unlogged": {strings.Replace(plainTable, "table", "unlogged table", 1), "SET LOGGED"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1, c.ddl)
			apptest.WantError(t, s.Start(s.topology()).Failure(), "outbox", c.remedy)
		})
	}
}

func TestRowsThatOutlastTheirDeleteAreNotSentAgain(t *testing.T) {
	s := newSite(t, 1, plainTable+`; create rule keep as on delete to outbox do instead nothing`)
	s.insert("a", "b")
	apptest.WantError(t, s.Start(s.topology()).Failure(), "outlast their DELETE")
	s.db.Exec(`drop rule keep on outbox`)
	s.emptied(s.Start(s.topology()))
	s.wantRelayed("a", "b")
}

func TestATableFeedsOneTopic(t *testing.T) {
	s := newSite(t, 1, plainTable)
	first := s.Start(s.topology())
	awaitRelaying(first)
	other := &site{Site: apptest.SiteOn(t, s.Brokers, 1), db: s.db}
	apptest.WantError(t, other.Start(other.topology()).Failure(), "feeds topic", s.In)
}

func TestTheRelayWorksUnderOtherDefaultsOfTheDatabase(t *testing.T) {
	s := newSite(t, 1, plainTable)
	db := pgtest.Open(t, s.db.URL+"&default_transaction_isolation=serializable&synchronous_commit=off")
	s.insert(numbers(0, 600)...)
	s.emptied(s.Start(s.topologyOf(db.Pool, "outbox")))
	s.wantRelayed(numbers(0, 600)...)
}

func TestRequirementsListTheRelays(t *testing.T) {
	s := newSite(t, 1, plainTable)
	r, err := s.App(s.topology()).Requirements(t.Context())
	apptest.Must(t, err)
	if !slices.ContainsFunc(r.Topics, func(topic streams.RequiredTopic) bool { return topic.Name == s.positionTopic() }) {
		t.Errorf("the position topic is not in %+v", r.Topics)
	}
	needed := map[string][]string{}
	for _, grant := range r.Grants {
		needed[grant.Resource+" "+grant.Name] = grant.Needed
	}
	apptest.Equal(t, sorted(needed["topic "+s.In]), []string{"Read", "Write"})
	apptest.Equal(t, needed["transactional-id "+s.positionTopic()], []string{"Write"})
}

func TestARowThatOnlyTheBrokerRefusesIsFound(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("needs a broker that checks records")
	}
	s := newSite(t, 1, plainTable)
	s.In = s.Topic("compacted", 1, "cleanup.policy=compact")
	s.insert(numbers(1, 8)...)
	s.db.Exec(`update outbox set key = null where id = 4`)
	apptest.WantError(t, s.Start(s.topology()).Failure(), "row with id 4", "INVALID_RECORD")
	s.db.Exec(`delete from outbox where id = 4`)
	s.emptied(s.Start(s.topology()))
	s.wantRelayed("1", "2", "3", "5", "6", "7")
}

func TestARoleNeedsOnlyWhatIsListed(t *testing.T) {
	s := newSite(t, 1, plainTable+";"+pgschema.Outboxes)
	role := "relay_" + strings.ToLower(rand.Text()[:8])
	s.db.Exec(`create role ` + role + `; grant select, insert, update on millrace_outboxes to ` + role)
	t.Cleanup(func() { s.db.Exec(`drop owned by ` + role + `; drop role ` + role) })
	topology := s.topologyOf(pgtest.Open(t, s.db.URL+"&role="+role).Pool, "outbox")
	s.insert("a")
	apptest.WantError(t, s.Start(topology).Failure(), "GRANT SELECT, DELETE")
	s.db.Exec(`grant select, delete on outbox to ` + role + `; alter table outbox enable row level security`)
	apptest.WantError(t, s.Start(topology).Failure(), "row-level security")
	s.db.Exec(`alter table outbox disable row level security`)
	s.emptied(s.Start(topology))
	s.wantRelayed("a")
}
