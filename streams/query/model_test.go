package query_test

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
	"github.com/millrace/millrace/testutil"
)

const modelPartitions = 4

// gathered returns what the topology's own iterators give, over all partitions.
func gathered[K, V any](
	order state.Order, compare func(a, b K) int, scan func(partition int32) iter.Seq2[state.Entry[K, V], error],
) (all []state.Entry[K, V]) {
	for partition := range int32(modelPartitions) {
		for entry, err := range scan(partition) {
			all = append(all, must(entry, err))
		}
	}
	slices.SortFunc(all, func(a, b state.Entry[K, V]) int { return compare(a.Key, b.Key) })
	if order == state.Descending {
		slices.Reverse(all)
	}
	return all
}

type windowed = state.Windowed[string]

func byWindow(a, b windowed) int {
	return cmp.Or(a.End.Compare(b.End), a.Start.Compare(b.Start), cmp.Compare(a.Key, b.Key))
}

func TestPagesGiveWhatTheTopologyReads(t *testing.T) {
	in := textTopic("in")
	keys := append(keyNames(30), "", "\x00", "k", "k\xff", "\xff")
	for seed, options := range [][]streams.StepOption{nil, {streams.InMemory()}} {
		b := streams.NewBuilder(streams.StepDefaults(options...))
		records := b.Stream(in)
		records.ToTable("table")
		records.ToTable("versions", streams.Versioned(20*time.Second))
		grouped := records.GroupByKey()
		grouped.WindowedBy(streams.HoppingWindows(4*time.Second, 2*time.Second)).Count("hopping", streams.WindowRetention(30*time.Second))
		grouped.WindowedBy(streams.SlidingWindows(3*time.Second)).Count("sliding", streams.WindowRetention(30*time.Second))
		grouped.SessionedBy(streams.SessionWindows(2*time.Second)).Count("sessions", streams.WindowRetention(30*time.Second))
		d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(modelPartitions), testutil.CommitEvery(20))
		rng := rand.New(rand.NewPCG(uint64(seed), 8))
		m := model{t: t, d: d, rng: rng, keys: keys}
		for i := range 600 {
			m.now = d.Now().Add(time.Duration(i) * 100 * time.Millisecond)
			d.PipeRecords(in, streams.Record[string, string]{
				Key:       m.key(),
				Value:     fmt.Sprint(i),
				NullValue: rng.IntN(8) == 0,
				Time:      m.now.Add(-time.Duration(rng.IntN(1000)) * time.Millisecond),
			})
			if i%6 == 5 {
				d.Commit()
				m.compare()
			}
		}
		if m.rows < 5000 {
			t.Errorf("only %d rows were compared", m.rows)
		}
	}
}

type model struct {
	t    *testing.T
	d    *testutil.Driver
	rng  *rand.Rand
	keys []string
	now  time.Time
	rows int
}

func (m *model) key() string { return m.keys[m.rng.IntN(len(m.keys))] }

func (m *model) time() time.Time { return m.now.Add(-time.Duration(m.rng.IntN(40)) * time.Second) }

func same[K, V any](
	m *model, order state.Order, compare func(a, b K) int, ask func(...query.Option) (query.Page[K, V], error),
	scan func(int32) iter.Seq2[state.Entry[K, V], error],
) {
	m.t.Helper()
	want := gathered(order, compare, scan)
	m.rows += len(want)
	apptest.Equal(m.t, must(allPages([]int{1, 3, 20, 1000}[m.rng.IntN(4)], ask)), want)
}

func (m *model) compare() {
	type (
		rows       = iter.Seq2[state.Entry[string, string], error]
		page       = query.Page[string, string]
		windowRows = iter.Seq2[state.Entry[windowed, int64], error]
		windowPage = query.Page[windowed, int64]
	)
	ctx, d, order := m.t.Context(), m.d, state.Order(1-m.rng.IntN(2))
	key, other, first, last := m.key(), m.key(), m.time(), m.time().Add(10*time.Second)
	prefix := key[:m.rng.IntN(len(key)+1)]
	var placed []query.Option
	if m.rng.IntN(2) == 0 {
		placed = append(placed, query.Everywhere())
	}

	table := must(d.Stores().KeyValue[string, string]("table"))
	own := func(p int32) *state.KeyValue[string, string] { return d.KeyValue[string, string]("table", p) }
	same(m, order, cmp.Compare, func(o ...query.Option) (page, error) {
		return table.All(ctx, order, o...)
	}, func(p int32) rows { return own(p).All(order) })
	same(m, order, cmp.Compare, func(o ...query.Option) (page, error) {
		return table.Range(ctx, key, other, order, o...)
	}, func(p int32) rows { return own(p).Range(key, other, order) })
	same(m, order, cmp.Compare, func(o ...query.Option) (page, error) {
		return table.Prefix(ctx, prefix, order, o...)
	}, func(p int32) rows { return own(p).Prefix(prefix, order) })
	value, found, err := table.Get(ctx, key, placed...)
	wantValue, wantFound := d.Contents[string, string]("table")[key]
	apptest.Equal(m.t, []any{value, found, err}, []any{wantValue, wantFound, nil})

	versions := must(d.Stores().Versioned[string, string]("versions"))
	same(m, order, cmp.Compare, func(o ...query.Option) (page, error) {
		return versions.All(ctx, order, o...)
	}, func(p int32) rows { return d.Versioned[string, string]("versions", p).All(order) })
	var want state.Version[string]
	for p := range int32(modelPartitions) {
		if version, found, _ := d.Versioned[string, string]("versions", p).GetAsOf(key, first); found {
			want = version
		}
	}
	version, found, err := versions.GetAsOf(ctx, key, first, placed...)
	apptest.Equal(m.t, []any{version, found, err}, []any{want, want.Value != "", nil})

	for _, name := range []string{"hopping", "sliding"} {
		windows := must(d.Stores().Window[string, int64](name))
		same(m, order, byWindow, func(o ...query.Option) (windowPage, error) {
			return windows.Fetch(ctx, key, first, last, order, append(o, placed...)...)
		}, func(p int32) windowRows { return d.Window[string, int64](name, p).Fetch(key, first, last, order) })
		same(m, order, byWindow, func(o ...query.Option) (windowPage, error) { return windows.FetchAll(ctx, first, last, order, o...) },
			func(p int32) windowRows { return d.Window[string, int64](name, p).FetchAll(first, last, order) })
		for _, e := range must(windows.FetchAll(ctx, first, last, order, query.Limit(2))).Entries {
			count, found, err := windows.Get(ctx, e.Key.Key, e.Key.Start, placed...)
			apptest.Equal(m.t, []any{count, found, err}, []any{e.Value, true, nil})
		}
	}
	sessions := must(d.Stores().Session[string, int64]("sessions"))
	same(m, order, byWindow, func(o ...query.Option) (windowPage, error) {
		return sessions.Fetch(ctx, key, first, last, order, append(o, placed...)...)
	}, func(p int32) windowRows {
		return d.Session[string, int64]("sessions", p).Fetch(key, first, last, order)
	})
	same(m, order, byWindow, func(o ...query.Option) (windowPage, error) { return sessions.FetchAll(ctx, first, last, order, o...) },
		func(p int32) windowRows { return d.Session[string, int64]("sessions", p).FetchAll(first, last, order) })
}
