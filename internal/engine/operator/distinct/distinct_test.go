package distinct_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type record = streams.Record[string, string]

var visits = streams.NewTopic("visits", serde.String(), serde.String())

func byValue(_, value string) string { return value }

func ms(offset int) time.Time { return time.UnixMilli(1_000_000 + int64(offset)) }

func build(t testing.TB, b *streams.Builder) *streams.Topology {
	t.Helper()
	topology, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return topology
}

func want[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

// storedRows replays a store's changelog.
func storedRows(d *testutil.Driver, store string) map[string]string {
	rows := map[string]string{}
	for _, r := range d.Read(streams.NewTopic("test-"+store+"-changelog", serde.String(), serde.String())) {
		rows[r.Key] = r.Value
		if r.NullValue {
			delete(rows, r.Key)
		}
	}
	return rows
}

// model counts with a set.
type model struct {
	seen   map[[2]string]bool
	counts map[string]int64
}

func newModel() model { return model{map[[2]string]bool{}, map[string]int64{}} }

func (m model) add(key, id string) {
	if !m.seen[[2]string{key, id}] {
		m.seen[[2]string{key, id}] = true
		m.counts[key]++
	}
}

func TestCountsEqualTheSizesOfSets(t *testing.T) {
	windows := streams.HoppingWindows(40*time.Millisecond, 20*time.Millisecond).WithGrace(10 * time.Millisecond)
	out := streams.NewTopic("out", streams.WindowedSerde(serde.String(), windows), serde.Int64())
	for seed := range uint64(10) {
		random, plain, windowed := rand.New(rand.NewPCG(seed, 0)), newModel(), newModel()
		b := streams.NewBuilder()
		grouped := b.Stream(visits).GroupBy(func(key, _ string) string { return key[1:] })
		grouped.CountDistinct("plain", byValue)
		grouped.WindowedBy(windows).CountDistinct("windowed", byValue, streams.FinalResults(), streams.IdleTimeout(time.Second)).To(out)
		d := testutil.NewDriver(t, build(t, b), testutil.Partitions(1+random.IntN(3)), testutil.ShuffleTasks(seed),
			testutil.CommitEvery(1+random.IntN(20)), testutil.CacheBytes(random.IntN(2)<<20))
		for i := range 300 {
			// Keys and ids may be empty, and run together in the same ways.
			key, id, at := strings.Repeat("i", random.IntN(3)), strings.Repeat("i", random.IntN(5+i/10)), 100+i-random.IntN(10)
			d.Queue(visits, record{Key: fmt.Sprint(random.IntN(10)) + key, Value: id, Time: ms(at)})
			plain.add(key, id)
			windowed.add(fmt.Sprint(key, ms(at-at%20).UnixMilli()), id)
			windowed.add(fmt.Sprint(key, ms(at-at%20-20).UnixMilli()), id)
			if i%100 == 50 {
				d.Commit()
				d.Restart()
			}
		}
		for range 3 {
			d.Advance(time.Second)
		}
		want(t, d.Contents[string, int64]("plain"), plain.counts)
		got := map[string]int64{}
		for _, r := range d.Read(out) {
			got[fmt.Sprint(r.Key.Key, r.Key.Start.UnixMilli())] += r.Value
		}
		want(t, got, windowed.counts)
	}
}

func TestIDsExpireWithTheirWindow(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(visits).GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).CountDistinct("users", byValue)
	d := testutil.NewDriver(t, build(t, b), testutil.CommitEvery(1000))
	for i := range 5000 {
		d.Queue(visits, record{Key: "page", Value: fmt.Sprint(i), Time: ms(0)})
	}
	d.PipeAt(visits, "page", "last", ms(0).Add(time.Hour))
	d.Commit()
	d.Restart()
	for range 5 {
		d.Advance(time.Second)
	}
	want(t, len(storedRows(d, "users-ids")), 1)
}

func TestWindowsOfTheWallClockStartAfresh(t *testing.T) {
	minutes := streams.TumblingWindows(time.Minute).ByWallClock()
	out := streams.NewTopic("out", streams.WindowedSerde(serde.String(), minutes), serde.Int64())
	b := streams.NewBuilder()
	b.Stream(visits).GroupByKey().WindowedBy(minutes).CountDistinct("users", byValue, streams.FinalResults()).To(out)
	d := testutil.NewDriver(t, build(t, b))
	for _, minute := range []struct {
		users string
		count int64
	}{{"ann bob ann", 2}, {"bob bob", 1}} {
		for user := range strings.FieldsSeq(minute.users) {
			d.PipeAt(visits, "page", user, ms(1))
		}
		d.Advance(time.Minute)
		want(t, d.Read(out)[0].Value, minute.count)
	}
	d.Advance(time.Minute)
	want(t, len(storedRows(d, "users-ids")), 0)
}

func TestLateRecordsAndNullsAreNotCounted(t *testing.T) {
	late := streams.NewTopic("late", serde.String(), serde.String())
	b := streams.NewBuilder()
	grouped := b.Stream(visits).GroupByKey()
	counts := grouped.WindowedBy(streams.TumblingWindows(time.Second)).CountDistinct("users", byValue, streams.WindowRetention(time.Hour))
	grouped.Late(counts).To(late)
	d := testutil.NewDriver(t, build(t, b), testutil.Partitions(3))
	d.PipeAt(visits, "page", "ann", ms(1))
	d.PipeRecords(visits, record{Key: "page", NullValue: true, Time: ms(2)})
	d.PipeAt(visits, "page", "ann", ms(1000))
	d.PipeAt(visits, "page", "bob", ms(3))
	want(t, d.Read(late)[0].Value, "bob")
	want(t, d.Dropped("null value"), 1)
	store, err := d.Stores().Window[string, int64]("users")
	want(t, err, nil)
	count, _, err := store.Get(t.Context(), "page", ms(0))
	want(t, err, nil)
	want(t, count, 1)
}

func TestTheIDOfARecordThatFailsIsForgotten(t *testing.T) {
	refusing := false
	b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	b.Stream(visits).GroupByKey().CountDistinct("users", func(_, value string) string { return value[:3] }).
		ToStream().Peek(func(string, int64) {
		if refusing {
			panic("refused")
		}
	})
	d := testutil.NewDriver(t, build(t, b))
	for _, visit := range []struct {
		user    string
		refused bool
		count   int64
	}{{"ann", false, 1}, {"bob", true, 1}, {"?", false, 1}, {"cyd", false, 2}, {"bob", false, 3}} {
		refusing = visit.refused
		d.Pipe(visits, "page", visit.user)
		want(t, d.Contents[string, int64]("users")["page"], visit.count)
	}
	want(t, d.Dropped("process error"), 2)
}

// These bytes are stored formats. Never change them.
func TestStoredBytes(t *testing.T) {
	b := streams.NewBuilder()
	grouped := b.Stream(visits).GroupByKey()
	grouped.CountDistinct("plain", byValue)
	grouped.WindowedBy(streams.TumblingWindows(time.Second)).CountDistinct("windowed", byValue)
	d := testutil.NewDriver(t, build(t, b))
	d.PipeAt(visits, "page", "ann", ms(1))
	d.PipeAt(visits, "page", "bob", ms(2))
	for store, prefix := range map[string]string{
		"plain-ids":    "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x04page",
		"windowed-ids": "\x01\x00\x00\x00\x00\x00\x0f\x42\x40\x04page",
	} {
		want(t, storedRows(d, store), map[string]string{prefix + "c": "\x00\x00\x00\x00\x00\x00\x00\x02bob", prefix + "iann": ""})
	}
}

func TestMistakes(t *testing.T) {
	type grouped = streams.GroupedStream[string, string]
	hours, sum := streams.TumblingWindows(time.Hour), streams.CombineWith(func(a, b int64) int64 { return a + b })
	for _, mistake := range []struct {
		text     string
		describe func(grouped)
	}{
		{"a function is nil", func(g grouped) { g.CountDistinct[string]("n", nil) }},
		{"no serde for its ids", func(g grouped) { g.CountDistinct("n", func(k, v string) [2]string { return [2]string{k, v} }) }},
		{"count in windows", func(g grouped) { g.CountDistinct("n", byValue, streams.TTL(time.Hour, streams.EventTime)) }},
		{"use hopping windows", func(g grouped) { g.WindowedBy(streams.SlidingWindows(time.Hour)).CountDistinct("n", byValue) }},
		{"CombineWith has no effect", func(g grouped) { g.CountDistinct("n", byValue, sum) }},
		{"CombineWith has no effect", func(g grouped) { g.WindowedBy(hours).CountDistinct("n", byValue, sum) }},
	} {
		b := streams.NewBuilder()
		mistake.describe(b.Stream(visits).GroupBy(byValue))
		if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), mistake.text) {
			t.Errorf("got %v, want a mistake with %q", err, mistake.text)
		}
	}
}
