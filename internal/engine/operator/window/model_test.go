package window_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var modelSeeds = flag.Uint64("seeds", 60, "how many random histories the model test runs")

// shown has results in JSON. A session's key holds both bounds, so it serves every kind of window.
var shown = streams.NewTopic("shown", streams.SessionSerde(serde.String()), serde.String())

type shownChange = streams.Record[streams.Windowed[string], string]

// history is some windows, in milliseconds, with an aggregate and its input. Each record's value is an id, or -1 if it is to fail.
type history struct {
	kind                 string
	size, advance, grace int64
	// counts says that the aggregate is a count, and not a list of ids.
	counts bool
	// disorder is how far a record can be behind the latest before it.
	disorder int64
	records  []sale
}

func randomHistory(r *rand.Rand, seed uint64) history {
	h := history{kind: []string{"session", "sliding", "hopping"}[seed%3], size: 1 + r.Int64N(10), counts: r.IntN(2) == 0}
	keys := []string{"a", "aa", "b", "c", "d"}
	if h.kind == "sliding" && (h.counts || seed%4 == 1) { // The short cuts are for a key with many windows.
		h.size = 100 + 20*h.size
		keys = keys[:2]
	}
	h.advance = 1 + r.Int64N(h.size)
	h.grace = r.Int64N(3) * r.Int64N(h.size+8)
	h.disorder = []int64{0, h.grace, h.grace, 2 * (h.size + h.grace)}[r.IntN(4)]
	now, unordered, failing := r.Int64N(2)*1000, 1+r.IntN(12), r.IntN(2) == 0
	for id := range int64(250) {
		now += r.Int64N(3) * r.Int64N(5)
		record := sale{Key: keys[r.IntN(1+r.IntN(len(keys)))], Value: id, Time: ms(now)}
		if r.IntN(unordered) == 0 {
			record.Time = ms(max(0, now-r.Int64N(h.disorder+1)))
		}
		if failing && r.IntN(60) == 0 {
			record.Value = -1
		}
		h.records = append(h.records, record)
	}
	return h
}

func (h history) String() string {
	return fmt.Sprintf("%s size=%d advance=%d grace=%d disorder=%d counts=%v", h.kind, h.size, h.advance, h.grace, h.disorder, h.counts)
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func windowName(w streams.Windowed[string]) string {
	return fmt.Sprintf("%s %d-%d", w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
}

// topology aggregates the records, and only then fails the bad ones.
func (h history) topology(t *testing.T, options ...streams.StepOption) *streams.Topology {
	b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	in := b.Stream(sales)
	windowed := in.GroupByKey().WindowedBy(streams.HoppingWindows(millis(h.size), millis(h.advance)).WithGrace(millis(h.grace)))
	if h.kind == "sliding" {
		windowed = in.GroupByKey().WindowedBy(streams.SlidingWindows(millis(h.size)).WithGrace(millis(h.grace)))
	}
	sessions := in.GroupByKey().SessionedBy(streams.SessionWindows(millis(h.size)).WithGrace(millis(h.grace)))
	counts := streams.NewTopic("shown", streams.SessionSerde(serde.String()), serde.JSON[int64]())
	lists := streams.NewTopic("shown", streams.SessionSerde(serde.String()), serde.JSON[[]int64]())
	// Both functions change their lists in place, so a missing copy shows as a wrong result.
	none := func() []int64 { return nil }
	merge := func(_ string, ids, others []int64) []int64 {
		others = append(others, ids...)
		slices.SortFunc(others, func(a, b int64) int { return int(b - a) })
		return others
	}
	add := func(key string, id int64, ids []int64) []int64 { return merge(key, []int64{id}, ids) }
	listOptions := append(slices.Clip(options), streams.ValueSerde(serde.JSON[[]int64]()))
	switch {
	case h.kind == "session" && h.counts:
		sessions.Count("rows", options...).To(counts)
	case h.kind == "session":
		sessions.Aggregate("rows", none, add, merge, listOptions...).To(lists)
	case h.counts:
		windowed.Count("rows", options...).To(counts)
	default:
		windowed.Aggregate("rows", none, add, listOptions...).To(lists)
	}
	in.TryMapValues(func(ctx context.Context, key string, id int64) (int64, error) { return addPositive(ctx, key, id, 0) }).
		To(streams.NewTopic("checked", serde.String(), serde.Int64()))
	return build(t, b)
}

// modelWindow is a window with all of its records.
type modelWindow struct {
	key        string
	start, end int64
	records    []sale
}

// model returns each window's last result.
func (h history) model(t *testing.T) map[string]string {
	good := slices.DeleteFunc(slices.Clone(h.records), func(r sale) bool { return r.Value < 0 })
	var windows []modelWindow
	switch {
	case h.kind != "sliding":
		windows = h.oneByOne(good)
	case h.disorder <= h.grace:
		windows = h.slidingWindows(good)
	default:
		// Which sliding windows a late record leaves depends on the order of all, so a calm run with every update stands in.
		d := testutil.NewDriver(t, h.topology(t, streams.EmitEveryUpdate(), streams.InMemory()), testutil.CommitEvery(len(good)))
		d.PipeRecords(sales, good...)
		d.Commit()
		return lastResults(d.Read(shown))
	}
	results := map[string]string{}
	for _, w := range windows {
		var ids []int64
		var latest int64
		for _, r := range w.records {
			ids = append(ids, r.Value)
			latest = max(latest, r.Time.UnixMilli())
		}
		slices.SortFunc(ids, func(a, b int64) int { return int(b - a) })
		value := strings.ReplaceAll(fmt.Sprint(ids), " ", ",")
		if h.counts {
			value = fmt.Sprint(len(ids))
		}
		results[fmt.Sprintf("%s %d-%d", w.key, w.start, w.end)] = fmt.Sprintf("%s@%d", value, latest)
	}
	return results
}

func (h history) oneByOne(records []sale) (windows []modelWindow) {
	var now int64
	for _, r := range records {
		now = max(now, r.Time.UnixMilli())
		if h.kind == "session" {
			windows = h.addToSessions(windows, r, now)
		} else {
			windows = h.addToHops(windows, r, now)
		}
	}
	return windows
}

func (h history) addToHops(windows []modelWindow, r sale, now int64) []modelWindow {
	at := r.Time.UnixMilli()
	for start := at - at%h.advance; start >= 0 && at < start+h.size && now < start+h.size+h.grace; start -= h.advance {
		i := slices.IndexFunc(windows, func(w modelWindow) bool { return w.start == start && w.key == r.Key })
		if i < 0 {
			i = len(windows)
			windows = append(windows, modelWindow{key: r.Key, start: start, end: start + h.size})
		}
		windows[i].records = append(windows[i].records, r)
	}
	return windows
}

func (h history) addToSessions(windows []modelWindow, r sale, now int64) []modelWindow {
	at, isOpen := r.Time.UnixMilli(), func(w modelWindow) bool { return now <= w.end+h.size+h.grace }
	merged := modelWindow{key: r.Key, start: at, end: at, records: []sale{r}}
	windows = slices.DeleteFunc(windows, func(w modelWindow) bool {
		joins := w.key == r.Key && isOpen(w) && w.start-h.size <= at && at <= w.end+h.size
		if joins {
			merged.start = min(merged.start, w.start)
			merged.end = max(merged.end, w.end)
			merged.records = append(merged.records, w.records...)
		}
		return joins
	})
	if isOpen(merged) {
		windows = append(windows, merged)
	}
	return windows
}

func (h history) slidingWindows(records []sale) (windows []modelWindow) {
	for _, r := range records {
		for _, start := range []int64{max(0, r.Time.UnixMilli()-h.size), r.Time.UnixMilli() + 1} {
			w := modelWindow{key: r.Key, start: start, end: start + h.size}
			for _, other := range records {
				if at := other.Time.UnixMilli(); w.start <= at && at <= w.end && other.Key == w.key {
					w.records = append(w.records, other)
				}
			}
			if w.records != nil {
				windows = append(windows, w)
			}
		}
	}
	return windows
}

// lastResults applies changes in turn.
func lastResults(changes []shownChange) map[string]string {
	results := map[string]string{}
	for _, c := range changes {
		results[windowName(c.Key)] = fmt.Sprintf("%s@%d", c.Value, c.Time.UnixMilli())
		if c.NullValue {
			delete(results, windowName(c.Key))
		}
	}
	return results
}

// runRoughly has a random cache, and commits, aborts and restores at random points.
func (h history) runRoughly(t *testing.T, r *rand.Rand, options ...streams.StepOption) *testutil.Driver {
	if r.IntN(3) > 0 {
		options = append(options, streams.InMemory())
	}
	cacheBytes := []int{0, r.IntN(3000), r.IntN(30_000), 1 << 20, 1 << 20}[r.IntN(5)]
	d := testutil.NewDriver(t, h.topology(t, options...), testutil.CacheBytes(cacheBytes), testutil.CommitEvery(1+r.IntN(50)))
	restarts := r.IntN(2) == 0
	for _, record := range h.records {
		d.PipeRecords(sales, record)
		switch n := r.IntN(100); {
		case n == 0 && restarts:
			d.Restart()
		case n < 4:
			d.Advance(6 * time.Second) // That ends the write-through mode of a replay.
		case n < 6:
			h.storedRows(t, d)
		}
	}
	d.Commit()
	return d
}

// storedRows scans for the changelog keys of the rows that have not expired.
func (h history) storedRows(t *testing.T, d *testutil.Driver) []string {
	if h.counts {
		return changelogKeys[int64](t, d, h.kind == "session")
	}
	return changelogKeys[[]int64](t, d, h.kind == "session")
}

func changelogKeys[V any](t *testing.T, d *testutil.Driver, sessions bool) (keys []string) {
	var entries iter.Seq2[state.Entry[streams.Windowed[string], V], error]
	if sessions {
		entries = d.Session[string, V]("rows", 0).All(state.Ascending)
	} else {
		entries = d.Window[string, V]("rows", 0).All(state.Ascending)
	}
	for e, err := range entries {
		must(t, err)
		start, end := uint64(e.Key.Start.UnixMilli()), uint64(e.Key.End.UnixMilli())
		key := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64([]byte(e.Key.Key), start), 0)
		if sessions {
			key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(e.Key.Key), end), start)
		}
		keys = append(keys, string(key))
	}
	slices.Sort(keys)
	return keys
}

// wantTidyChangelog checks that the changelog, once compacted, has the rows that have not expired, and never had a needless tombstone.
func (h history) wantTidyChangelog(t *testing.T, d *testutil.Driver) {
	live := map[string]bool{}
	for _, r := range d.Read(streams.NewTopic("test-rows-changelog", serde.Bytes(), serde.Bytes())) {
		if !r.NullValue {
			live[string(r.Key)] = true
		} else if live[string(r.Key)] {
			delete(live, string(r.Key))
		} else {
			t.Fatalf("the changelog has a tombstone for %q, which it has no row for", r.Key)
		}
	}
	if diff := cmp.Diff(h.storedRows(t, d), slices.Sorted(maps.Keys(live))); diff != "" {
		t.Fatalf("-stored +logged:\n%s", diff)
	}
}

func TestWindowsEqualAModelWhateverIsCachedCommittedOrUndone(t *testing.T) {
	for seed := range *modelSeeds {
		r := rand.New(rand.NewPCG(seed, 1))
		h := randomHistory(r, seed)
		mode := []string{"coalesced", "coalesced", "final", "final", "every"}[r.IntN(5)]
		t.Run(fmt.Sprintf("seed=%d %s %v", seed, mode, h), func(t *testing.T) {
			d := h.runRoughly(t, r, map[string][]streams.StepOption{
				"final": {streams.FinalResults(), streams.IdleTimeout(time.Hour)}, "every": {streams.EmitEveryUpdate()},
			}[mode]...)
			d.Advance(time.Hour)
			changes, want := d.Read(shown), h.model(t)
			if got := lastResults(changes); !maps.Equal(got, want) {
				t.Fatalf("-want +got:\n%s", cmp.Diff(want, got))
			}
			if mode == "final" && len(changes) != len(want) {
				t.Fatalf("%d windows had %d final results", len(want), len(changes))
			}
			inOrder := slices.IsSortedFunc(changes, func(a, b shownChange) int { return a.Time.Compare(b.Time) })
			if !inOrder && h.disorder == 0 && mode != "final" && h.kind != "session" {
				t.Fatal("input that was in order gave updates that are not")
			}
			h.wantTidyChangelog(t, d)
		})
	}
}
