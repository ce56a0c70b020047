package cached

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first random history")
	seeds     = flag.Uint64("seeds", 1, "how many random histories each kind of state is given")
	length    = flag.Int("records", 1500, "how many records a history has")
)

// history is some steps with their input, which comes in parts.
type history struct {
	steps       []string
	size, grace time.Duration
	parts       [][]record
}

// firstTime is one that no broker's retention has reached.
var firstTime = time.Now().Truncate(24 * time.Hour).Add(-48 * time.Hour)

func randomHistory(r *rand.Rand, names ...string) history {
	h := history{steps: names, size: time.Duration(1+r.IntN(20)) * time.Second}
	h.grace = h.size * time.Duration([]int{0, 1, 10}[r.IntN(3)])
	// The first keys are the most frequent.
	keys := []string{"a", "", "a\x00", "aa", "\xff", strings.Repeat("a", 22), strings.Repeat("a", 23), strings.Repeat("a", 300)}
	for i := range []int{0, 100, 3000}[r.IntN(3)] {
		keys = append(keys, fmt.Sprint("k", i))
	}
	now, step := firstTime, int(h.size.Milliseconds())/(10+r.IntN(1+r.IntN(400)))+2
	padding := []int{1, 500, 3000}[r.IntN(3)]
	for range 4 {
		var part []record
		failing := r.IntN(3) == 0
		for range *length / 4 {
			now = now.Add(time.Duration(r.IntN(3)*r.IntN(step)) * time.Millisecond)
			if r.IntN(700) == 0 {
				now = now.Add(2 * time.Minute)
			}
			next := record{Key: keys[r.IntN(1+r.IntN(len(keys)))], Time: now}
			next.Value = fmt.Sprint(r.Uint32(), strings.Repeat(".", r.IntN(padding)))
			switch n := r.IntN(100); {
			case n < 20:
				next.Time = now.Add(-time.Duration(r.Int64N((h.grace + 2*h.size).Milliseconds())) * time.Millisecond)
			case n < 22 && failing:
				next.Value = badMark + next.Value
				next.Time = now.Add(time.Duration(r.IntN(2)) * 5 * time.Minute) // It closes windows, which must open again.
			}
			part = append(part, next)
		}
		h.parts = append(h.parts, part)
	}
	// The first of these closes every window, and the second waits for their results.
	end := record{Key: "end", Value: "end", Time: now.Add(time.Hour)}
	h.parts[3] = append(h.parts[3], end, end)
	return h
}

func (h history) topology(t *testing.T, in, out string) *streams.Topology {
	b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	w := wiring{b: b, in: b.Stream(topic(in)), out: topic(out), size: h.size, grace: h.grace}
	for _, name := range h.steps {
		steps[name](w)
	}
	w.in.ForEachRecord(refuseBad)
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// results has each table row's last value, and each stream key's values in order.
type results map[string]string

func (all results) add(key, value string, null bool, at time.Time) {
	text := fmt.Sprintf("%s@%d ", value, at.Sub(firstTime).Milliseconds())
	switch {
	case strings.HasPrefix(key, streamMark):
		all[key] += text
	case null:
		delete(all, key)
	default:
		all[key] = text
	}
}

func (all results) mustEqual(t *testing.T, want results) {
	t.Helper()
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(all))) {
		if all[key] != want[key] {
			got, wanted := strings.Fields(all[key]), strings.Fields(want[key])
			for len(got) > 0 && len(wanted) > 0 && got[0] == wanted[0] {
				got, wanted = got[1:], wanted[1:]
			}
			t.Fatalf("%.150q goes on with %v, want %v", key, got[:min(len(got), 3)], wanted[:min(len(wanted), 3)])
		}
	}
}

func resultsOf(d *testutil.Driver) results {
	d.Commit()
	all := results{}
	for _, r := range d.Read(topic("out")) {
		all.add(r.Key, r.Value, r.NullValue, r.Time)
	}
	return all
}

// calmResults come from one commit, with no bad record, no eviction and no restore.
func (h history) calmResults(t *testing.T) results {
	good := slices.DeleteFunc(slices.Concat(h.parts...), func(r record) bool { return strings.HasPrefix(r.Value, badMark) })
	d := testutil.NewDriver(t, h.topology(t, "in", "out"), testutil.CommitEvery(len(good)+1))
	defer d.Close()
	d.PipeRecords(topic("in"), good...)
	all := resultsOf(d)
	if len(all) == 0 {
		t.Fatal("the history has no results")
	}
	return all
}

func TestResultsOutlastEvictionsFailuresAndRestores(t *testing.T) {
	for i, name := range slices.Sorted(maps.Keys(steps)) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				r := rand.New(rand.NewPCG(seed, uint64(i)))
				h := randomHistory(r, name)
				d := testutil.NewDriver(t, h.topology(t, "in", "out"),
					testutil.CommitEvery(1+r.IntN(100)), testutil.CacheBytes([]int{0, 5000, 50_000, 1 << 20}[r.IntN(4)]))
				for records := range slices.Chunk(slices.Concat(h.parts...), 50) {
					d.PipeRecords(topic("in"), records...)
					if n := r.IntN(20); n == 0 {
						d.Restart()
					} else if n < 8 {
						d.Advance(6 * time.Second) // That ends the write-through mode of a replay.
					}
				}
				resultsOf(d).mustEqual(t, h.calmResults(t))
			})
		}
	}
}

func produce(s *apptest.Site, part []record) {
	var records []*kgo.Record
	for _, r := range part {
		records = append(records, &kgo.Record{Topic: s.In, Key: []byte(r.Key), Value: []byte(r.Value), Timestamp: r.Time})
	}
	kafkatest.Produce(s.T, s.Brokers, records...)
}

func resultsAt(s *apptest.Site) results {
	all := results{}
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.Out) {
		all.add(string(r.Key), string(r.Value), r.Value == nil, r.Timestamp)
	}
	return all
}

// Unlike the driver, an application works on while it commits, and opens its files again.
func TestResultsOutlastTheSmallestBudgetAndCrashes(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, r := apptest.NewSite(t, 1), rand.New(rand.NewPCG(seed, 0))
			names := slices.DeleteFunc(slices.Sorted(maps.Keys(steps)), func(string) bool { return seed > 0 && r.IntN(2) == 0 })
			h, dir := randomHistory(r, names...), t.TempDir()
			options := []streams.Option{streams.InstanceID("only"), streams.Workers(1), streams.MemoryBudget(16 << 20)}
			exactlyOnce := seed%3 != 2
			if !exactlyOnce {
				options = append(options, streams.AtLeastOnce())
			}
			for i, part := range h.parts {
				before := s.Committed(s.In, 0)
				produce(s, part)
				in := s.StartTapped(h.topology(t, s.In, s.Out), append(options, streams.StateDir(dir))...)
				if exactlyOnce && i < len(h.parts)-1 && r.IntN(2) == 0 {
					in.Until("a commit", func() bool { return s.Committed(s.In, 0) > max(before, 0) })
					in.Crash()
				} else {
					s.Drained(in, s.In)
					in.Stop()
				}
				if r.IntN(3) == 0 {
					dir = t.TempDir()
				}
			}
			resultsAt(s).mustEqual(t, h.calmResults(t))
		})
	}
}
