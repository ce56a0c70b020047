package streams_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// windowShape is windows of any kind, in milliseconds.
type windowShape struct {
	kind                 string
	size, advance, grace int64
}

func randomShape(r *rand.Rand, seed uint64) windowShape {
	s := windowShape{kind: []string{"hopping", "sliding", "session"}[seed%3], size: 1 + r.Int64N(12), grace: r.Int64N(3) * r.Int64N(6)}
	s.advance = min(s.size, 1+r.Int64N(2*s.size))
	return s
}

func inMillis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// idSet is changed in place, so a missing copy shows as a wrong result.
type idSet map[string]bool

func (s idSet) String() string { return strings.Join(slices.Sorted(maps.Keys(s)), ",") }

// collect gathers the values of each window.
func (s windowShape) collect(
	g streams.GroupedStream[string, string], name string, options ...streams.StepOption,
) streams.WindowedTable[string, idSet] {
	options = append(slices.Clip(options), streams.ValueSerde(serde.JSON[idSet]()))
	initial := func() idSet { return idSet{} }
	add := func(_, id string, set idSet) idSet {
		if set[id] {
			id += " again"
		}
		set[id] = true
		return set
	}
	switch s.kind {
	case "hopping":
		return g.WindowedBy(streams.HoppingWindows(inMillis(s.size), inMillis(s.advance)).WithGrace(inMillis(s.grace))).
			Aggregate(name, initial, add, options...)
	case "sliding":
		return g.WindowedBy(streams.SlidingWindows(inMillis(s.size)).WithGrace(inMillis(s.grace))).Aggregate(name, initial, add, options...)
	default:
		merge := func(key string, set, other idSet) idSet {
			for id := range other {
				add(key, id, set)
			}
			return set
		}
		return g.SessionedBy(streams.SessionWindows(inMillis(s.size)).WithGrace(inMillis(s.grace))).
			Aggregate(name, initial, add, merge, options...)
	}
}

// randomEvents returns records that are at most disorder behind the latest before them.
func randomEvents(r *rand.Rand, count int, disorder int64) (events []text) {
	now := r.Int64N(2) * 40
	for i := range count {
		now += r.Int64N(3) * r.Int64N(5)
		at := max(0, now-r.Int64N(2)*r.Int64N(disorder+1))
		events = append(events, text{
			Key:   []string{"a", "aa", "b", "c", "d"}[r.IntN(1+r.IntN(5))],
			Value: fmt.Sprintf("%02d", i),
			Time:  time.UnixMilli(at),
		})
	}
	return events
}

// modelWindow is a window as the brute-force model sees it.
type modelWindow struct {
	key        string
	start, end int64
	events     []text
}

func (w modelWindow) name() string { return fmt.Sprintf("%s %d-%d", w.key, w.start, w.end) }

func (w modelWindow) result() (ids idSet, latest int64) {
	ids = idSet{}
	for _, e := range w.events {
		latest = max(latest, e.Time.UnixMilli())
		ids[e.Value] = true
	}
	return ids, latest
}

// model returns every window of the events. For sliding windows it holds only if
// no event is out of order by more than the grace period.
func (s windowShape) model(events []text) (windows []modelWindow, late int64) {
	if s.kind == "sliding" {
		return s.slidingModel(events), 0
	}
	var now int64
	for _, e := range events {
		now = max(now, e.Time.UnixMilli())
		add, taken := s.addToSessions, false
		if s.kind == "hopping" {
			add = s.addToHops
		}
		windows, taken = add(windows, e, now)
		if !taken {
			late++
		}
	}
	return windows, late
}

func (s windowShape) addToHops(windows []modelWindow, e text, now int64) (_ []modelWindow, taken bool) {
	for start, at := int64(0), e.Time.UnixMilli(); start <= at; start += s.advance {
		if end := start + s.size; at < end && now < end+s.grace {
			i := slices.IndexFunc(windows, func(w modelWindow) bool { return w.key == e.Key && w.start == start })
			if i < 0 {
				i = len(windows)
				windows = append(windows, modelWindow{key: e.Key, start: start, end: end})
			}
			windows[i].events = append(windows[i].events, e)
			taken = true
		}
	}
	return windows, taken
}

func (s windowShape) addToSessions(windows []modelWindow, e text, now int64) (_ []modelWindow, taken bool) {
	at, isOpen := e.Time.UnixMilli(), func(w modelWindow) bool { return now <= w.end+s.size+s.grace }
	merged := modelWindow{key: e.Key, start: at, end: at, events: []text{e}}
	windows = slices.DeleteFunc(windows, func(w modelWindow) bool {
		joins := w.key == e.Key && isOpen(w) && w.start-s.size <= at && at <= w.end+s.size
		if joins {
			merged.start = min(merged.start, w.start)
			merged.end = max(merged.end, w.end)
			merged.events = append(merged.events, w.events...)
		}
		return joins
	})
	if !isOpen(merged) {
		return windows, false
	}
	return append(windows, merged), true
}

func (s windowShape) slidingModel(events []text) []modelWindow {
	windows := map[string]modelWindow{}
	for _, e := range events {
		for _, start := range []int64{max(0, e.Time.UnixMilli()-s.size), e.Time.UnixMilli() + 1} {
			w := modelWindow{key: e.Key, start: start, end: start + s.size}
			for _, other := range events {
				if at := other.Time.UnixMilli(); other.Key == w.key && w.start <= at && at <= w.end {
					w.events = append(w.events, other)
				}
			}
			if w.events != nil {
				windows[w.name()] = w
			}
		}
	}
	return slices.Collect(maps.Values(windows))
}

// modelLines writes windows as readDated does, sorted.
func modelLines(windows []modelWindow) (lines []string) {
	for _, w := range windows {
		ids, latest := w.result()
		lines = append(lines, fmt.Sprintf("%s=%s@%d", w.name(), ids, latest))
	}
	return slices.Sorted(slices.Values(lines))
}

// lastLines applies changes in turn, and returns the rows that remain, sorted.
func lastLines(changes []string) []string {
	rows := map[string]string{}
	for _, line := range changes {
		name, value, _ := strings.Cut(line, "=")
		rows[name] = line
		if strings.HasPrefix(value, "null@") {
			delete(rows, name)
		}
	}
	return slices.Sorted(maps.Values(rows))
}

func eachWindowSeed(t *testing.T, seeds uint64, check func(t *testing.T, r *rand.Rand, shape windowShape)) {
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 3))
		shape := randomShape(r, seed)
		t.Run(fmt.Sprintf("seed %d %v", seed, shape), func(t *testing.T) { check(t, r, shape) })
	}
}

func TestWindowsEqualABruteForceModel(t *testing.T) {
	eachWindowSeed(t, 150, func(t *testing.T, r *rand.Rand, shape windowShape) {
		disorder := 3 * (shape.size + shape.grace)
		if shape.kind == "sliding" {
			shape.grace *= 3
			disorder = shape.grace
		}
		events := randomEvents(r, 60, disorder)
		windows, late := shape.model(events)
		for _, final := range []bool{false, true} {
			options := []streams.StepOption{streams.InMemory()}
			if final {
				options = append(options, streams.FinalResults(), streams.IdleTimeout(time.Minute))
			}
			b := streams.NewBuilder()
			showWindows(shape.collect(b.Stream(windowIn).GroupByKey(), "rows", options...))
			d := drive(t, b)
			d.PipeRecords(windowIn, events...)
			got := readDated(d)
			if final {
				equal(t, int64(len(got))+pendingResults(d), int64(len(windows)))
				d.Advance(time.Minute)
				got = slices.Sorted(slices.Values(append(got, readDated(d)...)))
			} else {
				got = lastLines(got)
			}
			equal(t, got, modelLines(windows))
			equal(t, d.Dropped("late"), late)
		}
	})
}

// runRoughly runs a topology with a random store kind, cache size, commit points and restarts.
func runRoughly(t *testing.T, r *rand.Rand, events []text, define func(*streams.Builder)) *testutil.Driver {
	b := streams.NewBuilder()
	if r.IntN(2) == 0 {
		b = streams.NewBuilder(streams.StepDefaults(streams.InMemory()))
	}
	define(b)
	d := drive(t, b, testutil.CacheBytes(r.IntN(2)*r.IntN(4000)), testutil.CommitEvery(1+r.IntN(30)))
	for _, e := range events {
		d.PipeRecords(windowIn, e)
		if r.IntN(25) == 0 {
			d.Restart()
		}
	}
	d.Commit()
	return d
}

func TestWindowsDoNotDependOnStoresCachesCommitsOrRestarts(t *testing.T) {
	eachWindowSeed(t, 24, func(t *testing.T, r *rand.Rand, shape windowShape) {
		events, wait := randomEvents(r, 60, 2*(shape.size+shape.grace)), inMillis(r.Int64N(10))
		for mode, options := range map[string][]streams.StepOption{
			"every": {streams.EmitEveryUpdate()}, "suppressed": {streams.EmitEveryUpdate()},
			"final": {streams.FinalResults()}, "coalesced": nil,
		} {
			define := func(b *streams.Builder) {
				table := shape.collect(b.Stream(windowIn).GroupByKey(), "rows", options...)
				if mode == "suppressed" {
					table = table.Suppress("calm", wait, streams.MaxHeld(4))
				}
				showWindows(table)
			}
			b := streams.NewBuilder(streams.StepDefaults(streams.InMemory()))
			define(b)
			plain := drive(t, b)
			plain.PipeRecords(windowIn, events...)
			rough := runRoughly(t, rand.New(rand.NewPCG(uint64(events[59].Time.UnixMilli()), uint64(len(mode)))), events, define)
			got, want := readDated(rough), readDated(plain)
			if mode == "coalesced" {
				got, want = lastLines(got), lastLines(want)
			}
			equal(t, got, want)
			equal(t, rough.Counts(), plain.Counts())
		}
	})
}
