package query_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
	"github.com/millrace/millrace/testutil"
)

type (
	textContext   = streams.ProcessorContext[string, string]
	textProcessor = streams.Processor[string, string]
	textRecord    = streams.Record[string, string]
)

// findsEveryRow checks that a get reaches each row that a scan of all partitions shows.
func findsEveryRow[K, V any](t *testing.T, d *testutil.Driver, name string, rows int) {
	t.Helper()
	store := must(d.Stores().KeyValue[K, V](name))
	page := must(store.All(t.Context(), state.Ascending))
	apptest.Equal(t, len(page.Entries), rows)
	for _, e := range page.Entries {
		value, found, err := store.Get(t.Context(), e.Key)
		if !found {
			t.Fatalf("store %q: key %v is not found: %v", name, e.Key, err)
		}
		apptest.Equal(t, value, e.Value)
	}
}

// filling writes each record to a store, under a key of its own making.
func filling(in streams.Stream[string, string], name string, store streams.KeyValueStore[string, string], key func(string) string) {
	in.ProcessValues(name, func(p *textContext) (textProcessor, error) {
		return func(_ context.Context, r textRecord) error { return p.KeyValue(store).Put(key(r.Key), r.Value) }, nil
	}, streams.Stores(store))
}

func itself(key string) string { return key }

func TestAGetGoesWhereTheTopologyPutTheKey(t *testing.T) {
	byLastByte := func(key string, partitions int) int { return int(key[len(key)-1]) % partitions }
	plain, custom, wide := textTopic("plain"), textTopic("custom").WithPartitioner(byLastByte), textTopic("wide")
	b := streams.NewBuilder()
	plainRecords, customRecords := b.Stream(plain), b.Stream(custom)
	table := customRecords.ToTable("custom")
	moved := plainRecords.SelectKey(func(key, _ string) string { return key })
	moved.ToTable("moved")
	join := func(a, b string) string { return a + b }
	table.Join("joined", plainRecords.SelectKey(func(key, _ string) string { return key }).
		Repartition("alike", streams.PartitionBy(byLastByte)).ToTable("alike-table"), join)
	table.JoinForeign("foreign", b.Table("wide", wide), func(key, _ string) (string, bool) { return key, true }, join)
	table.GroupBy(func(key, value string) (string, string) { return "g" + key, value }).Count("regrouped")
	plainRecords.ToTable("recoded", streams.KeySerde(serde.JSON[string]()))
	plainRecords.Merge(b.Stream(wide)) // So the group has more tasks than its other topics have partitions.
	windows := customRecords.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("custom-windows")
	streams.AsTable(windows).Materialize("custom-copy")
	streams.AsTable(plainRecords.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("windows")).Materialize("copy")
	filling(plainRecords, "own-keys", b.KeyValueStore[string, string]("own-keys"), func(key string) string { return "own-" + key })
	filling(customRecords, "promised", b.KeyValueStore[string, string]("promised", streams.KeyedByRecord()), itself)
	filling(moved, "promised-recoded",
		b.KeyValueStore[string, string]("promised-recoded", streams.KeyedByRecord(), streams.KeySerde(serde.JSON[string]())), itself)
	b.GlobalTable("global", textTopic("wide"))
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(3), testutil.TopicPartitions("wide", 7))
	for _, key := range keyNames(20) {
		d.Pipe(plain, key, "p")
		d.Pipe(custom, key, "c")
		d.Pipe(wide, key, "w")
	}
	for _, name := range []string{
		"custom", "moved", "alike-table", "joined", "wide", "foreign", "recoded", "own-keys", "promised", "promised-recoded", "global",
	} {
		findsEveryRow[string, string](t, d, name, 20)
	}
	findsEveryRow[string, int64](t, d, "regrouped", 20)
	findsEveryRow[windowed, int64](t, d, "copy", 20)
	findsEveryRow[windowed, int64](t, d, "custom-copy", 20)
	for _, key := range keyNames(20) {
		count, _, err := must(d.Stores().Window[string, int64]("custom-windows")).Get(t.Context(), key, d.Now())
		apptest.Equal(t, must(count, err), 1)
	}
}

func TestEverywhereFindsKeysThatAProducerPlacedItsOwnWay(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("table", textTopic("in"))
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(2))
	key := keyIn(0, 2)
	d.Pipe(textTopic("in").WithPartitioner(func(string, int) int { return 1 }), key, "v")
	table := must(d.Stores().KeyValue[string, string]("table"))
	_, routed, _ := table.Get(t.Context(), key)
	value, _, _ := table.Get(t.Context(), key, query.Everywhere())
	apptest.Equal(t, []any{routed, value}, []any{false, "v"})
}

func TestKeysWithTheProducersSchemaIDAreFound(t *testing.T) {
	type account struct{ ID string }
	registry := testutil.NewRegistry(t)
	id := must(registry.RegisterAvro("in-key",
		`{"type":"record","name":"account","doc":"theirs","fields":[{"name":"ID","type":"string"},{"name":"old","type":"null"}]}`))
	b := streams.NewBuilder()
	in := b.Stream(streams.NewTopic("in", must(avro.New[account](registry.Client())), serde.String()))
	in.ToTable("direct")
	in.Repartition("again").ToTable("repartitioned")
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(5))
	for _, key := range keyNames(20) {
		d.Pipe(textTopic("in"), string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))+"\x06"+key, "v")
	}
	subjects := registry.Subjects()
	findsEveryRow[account, string](t, d, "direct", 20)
	findsEveryRow[account, string](t, d, "repartitioned", 20)
	apptest.Equal(t, registry.Subjects(), subjects)
}

func TestAKeyInSeveralPartitionsIsListedForEachAndNeverGuessed(t *testing.T) {
	b := streams.NewBuilder()
	filling(b.Stream(textTopic("in")), "fill", b.KeyValueStore[string, string]("last"), func(string) string { return "shared" })
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(3))
	for partition := range int32(3) {
		d.Pipe(textTopic("in"), keyIn(partition, 3), fmt.Sprint(partition))
	}
	last := must(d.Stores().KeyValue[string, string]("last"))
	_, _, err := last.Get(t.Context(), "shared")
	apptest.WantError(t, err, "partitions [0 1 2]", "range")
	for _, order := range []state.Order{state.Ascending, state.Descending} {
		var values string
		for _, e := range must(allPages(1, func(o ...query.Option) (query.Page[string, string], error) {
			return last.Range(t.Context(), "shared", "shared", order, o...)
		})) {
			values += e.Value
		}
		apptest.Equal(t, values, "012")
	}
}

func TestUncommittedWritesAndDeletesAreUnseen(t *testing.T) {
	in := textTopic("in")
	b := streams.NewBuilder()
	b.Table("table", in)
	d := testutil.NewDriver(t, must(b.Build()), testutil.CommitEvery(1000))
	table := must(d.Stores().KeyValue[string, string]("table"))
	d.Pipe(in, "kept", "old")
	d.Commit()
	d.PipeRecords(in, textRecord{Key: "kept", NullValue: true}, textRecord{Key: "new", Value: "v"})
	// The topology's own scan moves the changes from the cache into the log of writes.
	apptest.Equal(t, d.Contents[string, string]("table"), map[string]string{"new": "v"})
	kept, _, _ := table.Get(t.Context(), "kept")
	_, found, _ := table.Get(t.Context(), "new")
	apptest.Equal(t, []any{kept, found}, []any{"old", false})
	apptest.Equal(t, must(table.All(t.Context(), state.Ascending)).Entries,
		[]state.Entry[string, string]{{Key: "kept", Value: "old", Time: d.Now()}})
}

func TestPagesAreBoundedInBytes(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("table", textTopic("in"))
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(3))
	for _, key := range keyNames(10) {
		d.Pipe(textTopic("in"), key, strings.Repeat("v", 400<<10))
	}
	table := must(d.Stores().KeyValue[string, string]("table"))
	all := func(o ...query.Option) (query.Page[string, string], error) {
		return table.All(t.Context(), state.Ascending, o...)
	}
	apptest.Equal(t, []int{len(must(all()).Entries), len(must(allPages(100, all)))}, []int{3, 10})
}

func TestAPageGoesOnPastRowsThatItPassesOver(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("table", textTopic("in"), streams.Versioned(time.Hour), streams.InMemory())
	d := testutil.NewDriver(t, must(b.Build()), testutil.CommitEvery(10_000))
	records := []textRecord{{Key: "z", Value: "v"}}
	for i := range 40_000 {
		records = append(records, textRecord{Key: fmt.Sprint(i), NullValue: true})
	}
	d.PipeRecords(textTopic("in"), records...)
	d.Commit()
	table := must(d.Stores().Versioned[string, string]("table"))
	first := must(table.All(t.Context(), state.Ascending))
	second := must(table.All(t.Context(), state.Ascending, query.After(first.Next)))
	apptest.Equal(t, []any{len(first.Entries), len(second.Entries), second.Next}, []any{0, 1, ""})
}

func TestMistakesAreRefused(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("table", textTopic("in"), streams.TTL(time.Hour, streams.WallClock))
	d := testutil.NewDriver(t, must(b.Build()))
	stores := d.Stores()
	_, err := stores.KeyValue[string, string]("tabel")
	apptest.WantError(t, err, `no store "tabel"`, `["table"]`)
	_, err = stores.KeyValue[string, int64]("table")
	apptest.WantError(t, err, "maps string to string, not string to int64")
	_, err = stores.Window[string, string]("table")
	apptest.WantError(t, err, "is a key-value store")
	_, err = stores.KeyValue[string, string]("table-ttl")
	apptest.WantError(t, err, "cannot be queried")

	table := must(stores.KeyValue[string, string]("table"))
	for want, option := range map[string]query.Option{
		"limit is 0": query.Limit(0), "limit is 1001": query.Limit(1001), "no cursor": query.After("?"),
		`"AgAAAAA" is no cursor`: query.After("AgAAAAA"),
		"cannot be negative":     query.MaxStaleness(-1), "characters": query.After(strings.Repeat("A", 1<<20)),
	} {
		_, err := table.All(t.Context(), state.Ascending, option)
		apptest.WantError(t, err, want)
		if query.IsRetryable(err) {
			t.Errorf("%v is retryable", err)
		}
	}
	_, _, err = table.Get(t.Context(), strings.Repeat("k", 32<<10+1))
	apptest.WantError(t, err, "too long")

	// A cursor, here one of format 1 that points before "a", cannot widen a range.
	d.Pipe(textTopic("in"), "a", "")
	d.Pipe(textTopic("in"), "b", "")
	page := must(table.Prefix(t.Context(), "b", state.Ascending, query.After("AQAAAAAw")))
	apptest.Equal(t, page.Entries, []state.Entry[string, string]{{Key: "b", Time: d.Now()}})

	b = streams.NewBuilder()
	store := b.KeyValueStore[int64, string]("numbers", streams.KeyedByRecord())
	b.Stream(textTopic("in")).ProcessValues("p", func(*textContext) (textProcessor, error) { return nil, nil }, streams.Stores(store))
	_, err = b.Build()
	apptest.WantError(t, err, "KeyedByRecord", "int64")
}
