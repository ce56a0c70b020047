package postgres_test

import (
	"crypto/rand"
	"database/sql"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

type audit struct{ CreatedBy string }

// everything has a field of each kind that can be written.
type everything struct {
	*audit
	Flag     bool
	Small    int64
	Huge     uint64
	Real     float64
	Price    float64
	Exact    *big.Rat
	Decimal  pgtype.Numeric
	Text     string
	Short    string
	Mood     string
	Bytes    []byte
	UUID     uuid.UUID
	Address  *netip.Addr
	At       time.Time
	Plain    time.Time
	Day      time.Time
	DayText  *string
	Took     time.Duration
	Maybe    sql.NullInt64
	Tags     []*string
	Numbers  []int
	Document map[string]any
	Raw      jsontext.Value
	Renamed  int `db:"Other Name"`
	Ignored  int `db:"-"`
}

const everythingTable = `
	create type mood as enum ('', 'glad');
	create domain code as varchar(3) check (value <> 'bad');
	create table parents (id int primary key);
	insert into parents values (0), (9);
	create table everything (
		id int primary key, created_by text, flag boolean, small smallint, huge numeric, "real" real, price numeric(6, 2), exact numeric,
		"decimal" numeric, "text" text, short code, mood mood, bytes bytea, uuid uuid, address inet, at timestamptz, plain timestamp,
		day date, day_text date, took interval, maybe bigint, tags code[], numbers int[], document jsonb, raw json,
		"Other Name" int references parents deferrable initially deferred, unmapped serial);
	create index on everything ("text");
	create function veto() returns trigger language plpgsql as $$ begin raise 'vetoed'; end $$;
	create trigger veto after insert on everything for each row when (new.small = 13) execute function veto()`

func eachTableSink(t *testing.T, test func(*testing.T, *pgtest.DB, *feeder[int, everything])) {
	t.Parallel()
	t.Run("mirror", func(t *testing.T) {
		db := sinkDatabase(t, everythingTable)
		test(t, db, feed(t, postgres.Mirror[int, everything](db.Pool, "everything", postgres.KeyColumns("id"))))
	})
	t.Run("append", func(t *testing.T) {
		db := sinkDatabase(t, everythingTable)
		test(t, db, feed(t, postgres.Append[int, everything](db.Pool, "everything", postgres.KeyColumns("id"))))
	})
}

func TestEveryKindOfValueArrivesWhole(t *testing.T) {
	const awkward = "a\tb\nc\r\\.\n\\N '; drop table everything; -- \"é😀"
	east := time.Date(2024, 3, 1, 1, 2, 3, 456789999, time.FixedZone("", 2*3600))
	eachTableSink(t, func(t *testing.T, db *pgtest.DB, f *feeder[int, everything]) {
		f.write(put(1, everything{
			audit: &audit{"me"}, Flag: true, Small: -5, Huge: math.MaxUint64, Real: math.Inf(1), Price: 19.99, Exact: big.NewRat(1, 8),
			Decimal: pgtype.Numeric{Int: big.NewInt(150), Exp: -2, Valid: true}, Text: awkward, Short: `\N`, Mood: "glad",
			Bytes: []byte{0, '\\', 255}, UUID: uuid.UUID{15: 1}, Address: new(netip.MustParseAddr("::1")), At: east, Plain: east, Day: east,
			DayText: new("2024-02-29"), Took: -(2562047*time.Hour + 1500*time.Millisecond), Maybe: sql.NullInt64{Int64: 3, Valid: true},
			Tags: []*string{new(`",\`), nil, new("")}, Numbers: []int{}, Document: map[string]any{"a": "\n"}, Raw: jsontext.Value(`[1, 2]`),
			Renamed: 9, Ignored: 1,
		}), put(2, everything{}), put(3, everything{
			Real: math.NaN(), At: time.Date(-43, 3, 15, 0, 0, 0, 0, time.UTC), Plain: time.Date(12345, 1, 1, 0, 0, 0, 0, time.UTC),
			Day: time.Date(0, 2, 29, 0, 0, 0, 0, time.UTC), Bytes: []byte{},
		}))
		db.Exec("alter table everything alter at type timestamp using at at time zone 'UTC', drop unmapped")
		wantTable(t, db, "everything",
			"1|me|t|-5|18446744073709551615|Infinity|19.99|0.125|1.50|"+awkward+`|\N|glad|\x005cff|`+
				`00000000-0000-0000-0000-000000000001|::1|`+
				`2024-02-29 23:02:03.456789|2024-02-29 23:02:03.456789|2024-03-01|2024-02-29|-2562047:00:01.5|3|`+
				`{"\",\\",NULL,""}|{}|{"a": "\n"}|[1, 2]|9`,
			"2|NULL|f|0|0|0|0.00|NULL|NULL||||NULL|00000000-0000-0000-0000-000000000000|NULL|"+
				"0001-01-01 00:00:00|0001-01-01 00:00:00|0001-01-01|NULL|00:00:00|NULL|NULL|NULL|NULL|NULL|0",
			`3|NULL|f|0|0|NaN|0.00|NULL|NULL||||\x|00000000-0000-0000-0000-000000000000|NULL|`+
				"0044-03-15 00:00:00 BC|12345-01-01 00:00:00|0001-02-29 BC|NULL|00:00:00|NULL|NULL|NULL|NULL|NULL|0")
	})
}

func TestABadRowIsRefusedAndNothingOfItsBatchStays(t *testing.T) {
	var incompressible strings.Builder
	for range 600 {
		incompressible.WriteString(rand.Text())
	}
	eachTableSink(t, func(t *testing.T, db *pgtest.DB, f *feeder[int, everything]) {
		for _, c := range []struct {
			bad  everything
			want string
		}{
			{everything{Text: "a\x00b"}, `Value.Text cannot go to column text: the text has a NUL`},
			{everything{Text: "a\xffb"}, "not valid UTF-8"},
			{everything{Text: incompressible.String()}, "index row"},
			{everything{Tags: []*string{nil, new("\x00")}}, "element 1"},
			{everything{Tags: []*string{new("long")}}, "too long"},
			{everything{Short: "long"}, "too long"},
			{everything{Short: "bad"}, "check constraint"},
			{everything{Mood: "sad"}, "enum"},
			{everything{Small: 1 << 15}, "out of range"},
			{everything{Numbers: []int{1 << 31}}, "out of range"},
			{everything{Real: 1e300}, "out of range"},
			{everything{Price: 10000}, "overflow"},
			{everything{Price: math.NaN()}, "finite"},
			{everything{Price: math.Inf(-1)}, "finite"},
			{everything{Decimal: pgtype.Numeric{NaN: true, Valid: true}}, "finite"},
			{everything{Exact: big.NewRat(1, 3)}, "round it"},
			{everything{At: time.UnixMilli(math.MaxInt64)}, "out of PostgreSQL's range"},
			{everything{Day: time.Date(-5000, 1, 1, 0, 0, 0, 0, time.UTC)}, "out of PostgreSQL's range"},
			{everything{DayText: new("01/02/2024")}, "2024-12-31"},
			{everything{Document: map[string]any{"a": "\x00"}}, "22P05"},
			{everything{Document: map[string]any{"a": "\xff"}}, "UTF-8"},
			{everything{Document: map[string]any{"a": math.NaN()}}, "NaN"},
			{everything{Raw: jsontext.Value("{")}, "json"},
			{everything{Small: 13}, "vetoed"},
			{everything{Renamed: 1}, "foreign key"}, // only at the commit
		} {
			wantOutcome(t, f.try(put(1, everything{}), put(2, c.bad)), refused, c.want)
		}
		wantTable(t, db, "everything")
		f.write(put(1, everything{}))
	})
}

// common has only the types that COPY takes in binary.
type common struct {
	Flag               bool
	Small, Medium, Big int64
	Maybe              sql.NullInt64
	Ratio              *float64
	Text, Short, Mood  string
	Bytes              []byte
	UUID               uuid.UUID
	At, Plain, Rounded time.Time
	Document, Raw      any
}

func TestTheBinaryAndTextFormatsStoreAndRefuseTheSame(t *testing.T) {
	db := sinkDatabase(t, everythingTable+`;
		create table in_binary (
			id bigint, flag boolean, small smallint, medium int, big bigint, maybe int, ratio float8, "text" text, short code, mood mood,
			bytes bytea, uuid uuid, at timestamptz, plain timestamp, rounded timestamp(0), document jsonb, raw json,
			statement text default current_query());
		create table in_text (like in_binary including defaults);
		create table mirrored (like in_binary, primary key (id));
		alter table in_text alter id type numeric`)
	year := func(year int) time.Time { return time.Date(year, 12, 31, 23, 59, 58, 999_999_999, time.UTC) }
	for _, sink := range []streams.Sink[int, common]{
		postgres.Append[int, common](db.Pool, "in_binary", postgres.KeyColumns("id")),
		postgres.Append[int, common](db.Pool, "in_text", postgres.KeyColumns("id")),
		postgres.Mirror[int, common](db.Pool, "mirrored", postgres.KeyColumns("id")),
	} {
		f := feed(t, sink)
		f.write(put(0, common{}), put(1, common{
			Flag: true, Small: math.MinInt16, Medium: math.MaxInt32, Big: math.MinInt64, Maybe: sql.NullInt64{Int64: -1, Valid: true},
			Ratio: new(0.1), Text: "\t\\é", Short: "abc", Mood: "glad", Bytes: []byte{0, 255}, UUID: uuid.UUID{1, 15: 2},
			At: year(1969), Plain: year(2024).In(time.FixedZone("", 3600)), Rounded: year(2024), Document: []int{1}, Raw: "a",
		}), put(2, common{Ratio: new(math.NaN()), Bytes: []byte{}, At: year(-4712), Plain: year(294276)}))
		for _, bad := range []common{
			{Small: math.MaxInt16 + 1}, {Medium: math.MinInt32 - 1}, {Text: "\x00"}, {Short: "long"}, {Short: "bad"}, {Mood: "sad"},
			{At: year(294277)}, {Plain: year(-4713)}, {Document: "\x00"},
		} {
			wantOutcome(t, f.try(put(3, bad)), refused)
		}
	}
	for _, table := range []string{"in_binary", "in_text", "mirrored"} {
		statement := db.Rows("select statement from " + table)[0]
		apptest.Equal(t, strings.HasSuffix(statement, "(format binary)"), table == "in_binary")
		db.Exec("alter table " + table + " drop statement")
	}
	for _, table := range []string{"in_binary", "mirrored"} {
		wantTable(t, db, table, db.Rows("select * from in_text order by 1")...)
	}
}

func TestAnAppendKeepsRepeatsNullKeysAndTimes(t *testing.T) {
	db := sinkDatabase(t, `
		create table log (n int, who text, at timestamp) partition by range (n);
		create table low partition of log for values from (0) to (10)`)
	options := []postgres.SinkOption{postgres.KeyColumns("who"), postgres.ValueColumn("n"), postgres.TimeColumn("at")}
	f := feed(t, postgres.Append[string, int](db.Pool, "log", options...))
	dated := streams.Record[string, int]{Key: "a", Value: 1, Time: time.UnixMilli(1500)}
	f.write(dated, dated, streams.Record[string, int]{NullKey: true, Value: 2, Time: time.UnixMilli(0)})
	wantTable(t, db, "log", "1|a|1970-01-01 00:00:01.5", "1|a|1970-01-01 00:00:01.5", "2|NULL|1970-01-01 00:00:00")
	wantOutcome(t, f.try(tombstone[int]("a")), refused, "tombstone")
	wantOutcome(t, f.try(put("a", 10)), refused, "no partition")
}

func TestNamesStayNames(t *testing.T) {
	const table = `"My.Schema"."t""; drop table x; -- $1 %s"`
	db := sinkDatabase(t, `create schema "My.Schema"; create table `+table+` ("select" text primary key, "a""b; $2 é" int)`)
	options := []postgres.SinkOption{postgres.KeyColumns("select"), postgres.ValueColumn(`a"b; $2 é`)}
	feed(t, postgres.Append[string, int](db.Pool, table, options...)).write(put("a", 1), put("b", 2))
	feed(t, postgres.Mirror[string, int](db.Pool, table, options...)).write(tombstone[int]("a"), put("b", 3))
	wantTable(t, db, table, "b|3")
}

type route struct{ Origin, Destination string }

type routeTotal struct {
	Origin string
	N      int
}

func TestWindowedAndStructKeys(t *testing.T) {
	db := sinkDatabase(t, `
		create table whole (origin text, destination text, start timestamptz, "end" timestamptz, n int,
			unique (start, "end", destination, origin) include (n));
		create table daily (origin text, goal text, day date, n int, primary key (origin, goal, day))`)
	type key = streams.Windowed[route]
	day := time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)
	first := key{Key: route{"A", "B"}, Start: day, End: day.AddDate(0, 0, 1)}
	second := key{Key: route{"AB", ""}, Start: first.Start, End: first.End}
	whole := feed(t, postgres.Mirror[key, *routeTotal](db.Pool, "whole"))
	whole.write(put(first, &routeTotal{"A", 1}), put(second, &routeTotal{"AB", 2}))
	whole.write(tombstone[*routeTotal](first))
	apptest.Equal(t, db.Rows("select origin, n from whole"), []string{"AB|2"})
	wantOutcome(t, whole.try(put(first, &routeTotal{"Z", 1})), refused, "Key.Key.Origin and Value.Origin", "differ")

	daily := feed(t, postgres.Mirror[key, *routeTotal](db.Pool, "daily", postgres.KeyColumns("origin", "goal", "day")))
	daily.write(put(first, &routeTotal{"A", 1}))
	wantOutcome(t, daily.try(tombstone[*routeTotal](first), put(first, &routeTotal{"A", 3})), stops, "add a column for the end")
	first.Start = day.Add(time.Hour)
	wantOutcome(t, daily.try(put(first, &routeTotal{"A", 2})), refused, "finer than the column")
	wantTable(t, db, "daily", "A|B|2024-01-02|1")
}

// wantKeysApart checks that the second key can neither change nor delete the row of the first.
func wantKeysApart[K any](t *testing.T, db *pgtest.DB, columnType string, first, second K) {
	t.Run(columnType, func(t *testing.T) {
		db.Exec("drop table if exists t; create table t (k " + columnType + " primary key, n int)")
		f := feed(t, postgres.Mirror[K, int](db.Pool, "t", postgres.KeyColumns("k"), postgres.ValueColumn("n")))
		wantOutcome(t, f.try(put(first, 1), put(second, 2)), refused)
		f.write(put(first, 0))
		f.write(put(first, 1))
		wantOutcome(t, f.try(put(second, 2)), refused, "key")
		if err := f.try(tombstone[int](second)); err != nil {
			wantOutcome(t, err, refused)
		}
		apptest.Equal(t, db.Rows("select n from t"), []string{"1"})
		f.write(tombstone[int](first))
		wantTable(t, db, "t")
	})
}

func TestKeysThatAreEqualOnlyInTheDatabaseDoNotShareARow(t *testing.T) {
	db := sinkDatabase(t, `
		create extension citext;
		create collation folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false)`)
	const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	wantKeysApart(t, db, "citext", "Ann", "ANN")
	wantKeysApart(t, db, "text collate folded", "Ann", "ANN")
	wantKeysApart(t, db, "char(3)", "AB", "AB ")
	wantKeysApart(t, db, "varchar(2)", "AB", "AB ")
	wantKeysApart(t, db, "uuid", id, strings.ToUpper(id))
	wantKeysApart(t, db, "numeric", "1.0", "1.00")
	wantKeysApart(t, db, "numeric(4, 1)", "1.0", "1.04")
	wantKeysApart(t, db, "timestamptz", time.Unix(1, 0), time.Unix(1, 1))
	wantKeysApart(t, db, "timestamptz(0)", time.Unix(1, 0), time.Unix(1, 1e6))
}

func openError[K, V any](t *testing.T, sink streams.Sink[K, V]) error {
	_, _, err := sink.Open(t.Context(), firstPartition)
	return err
}

func TestMistakesAreFoundAtTheStartWithTheirRemedies(t *testing.T) {
	db := sinkDatabase(t, "")
	for _, c := range []struct{ sql, want string }{
		{"", "does not exist: create it"},
		{`create table "T" (origin text primary key, n int)`, "with double quotes"},
		{"create view t as select * from other", "name an ordinary or partitioned table"},
		{"create unlogged table t (origin text primary key, n int)", "ALTER TABLE public.t SET LOGGED"},
		{"create table t (origin text, n int)", "CREATE UNIQUE INDEX ON public.t (origin)"},
		{"create table t (origin text, n int primary key)", "group the stream by the table's own key (n)"},
		{"create table t (origin text, n int, primary key (origin, n))", "exactly the key's columns"},
		{"create table t (origin text, n int); create unique index on t (origin) where n > 0", "exactly the key's columns"},
		{"create table t (origin text, n int); create unique index on t (lower(origin))", "exactly the key's columns"},
		{"create table t (origin text primary key deferrable, n int)", "NOT DEFERRABLE"},
		{"create table t (origin text primary key, m int)", `Value.N: there is no column "N" among (origin, m)`},
		{"create table t (origin text primary key, n int, n_ int)", "could be any of the columns (n, n_)"},
		{"create table t (origin text primary key, n text)", "Value.N is of type int, but column n is text: change the field's type, or"},
		{"create table t (origin text primary key, n real)", "make the column bigint"},
		{"create table t (origin int primary key, n int)", "make the column text"},
		{"create table t (origin text primary key, n int, owner text not null)", "column owner is NOT NULL"},
		{"create table t (origin text primary key, n int generated always as (1) stored)", "GENERATED ALWAYS"},
		{"create table t (origin text primary key, n int); create rule r as on update to t do instead nothing", "postgres.Func"},
	} {
		db.Exec("drop schema public cascade; create schema public; create table other (origin text, n int);" + c.sql)
		err := openError(t, postgres.Mirror[string, routeTotal](db.Pool, "T", postgres.KeyColumns("origin")))
		wantOutcome(t, err, stops, c.want)
		apptest.Equal(t, db.Rows("select to_regclass('millrace_sink_positions')"), []string{"NULL"})
	}
	for _, name := range []string{"", "a b", `"a`, "a.b.c", "a.b.c.d", "a\x00", "\xff", "other; drop table other"} {
		err := openError(t, postgres.Append[string, routeTotal](db.Pool, name))
		wantOutcome(t, err, stops, fmt.Sprintf("%q", name), "as in SQL")
	}
	key, value := postgres.KeyColumns("origin"), postgres.ValueColumn("n")
	wantOutcome(t, openError(t, postgres.Append[string, float64](db.Pool, "other", value)), stops, "double precision")
	wantOutcome(t, openError(t, postgres.Mirror[float64, int](db.Pool, "other", key, value)), stops, "round to another key")
	wantOutcome(t, openError(t, postgres.Append[string, int](db.Pool, "other", postgres.KeyColumns("n"), postgres.TimeColumn("n"), value)),
		stops, "Key is of type string", "Time is of type time.Time")
}

// These need no server, since the pool is never used.
func TestTypesThatCannotBecomeRowsAreRefused(t *testing.T) {
	pool := new(pgxpool.Pool)
	type partial struct {
		A string
		B string `db:"-"`
	}
	type endless struct{ Next *endless }
	key, value := postgres.KeyColumns("k"), postgres.ValueColumn("n")
	for want, err := range map[string]error{
		"name one with postgres.KeyColumns":    openError(t, postgres.Mirror[string, int](pool, "t", value)),
		"name one with postgres.ValueColumn":   openError(t, postgres.Mirror[string, int](pool, "t", key)),
		"or group the stream by the table's k": openError(t, postgres.Mirror[route, int](pool, "t", key, value)),
		"Key.B would go to no column":          openError(t, postgres.Mirror[partial, int](pool, "t", value)),
		"holds itself":                         openError(t, postgres.Mirror[endless, int](pool, "t", value)),
		"nil pool":                             openError(t, postgres.Append[string, int](nil, "t", value)),
		"nil function":                         openError(t, postgres.Func[string, int](pool, nil)),
	} {
		wantOutcome(t, err, stops, want)
	}
}
