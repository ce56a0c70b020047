package streams_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// versionModel forgets nothing. An empty value is a deletion.
type versionModel struct {
	versions     map[string]map[int64]string
	now, history int64
}

func (m *versionModel) put(key, value string, at int64) {
	if at < m.now-m.history {
		return
	}
	if m.versions[key] == nil {
		m.versions[key] = map[int64]string{}
	}
	m.versions[key][at] = value
	m.now = max(m.now, at)
}

// between returns "value@time" for each version that held from first to last.
func (m *versionModel) between(key string, first, last int64) (found []string) {
	times := slices.Sorted(maps.Keys(m.versions[key]))
	start := max(first, m.now-m.history)
	for i, at := range times {
		isLatest := i == len(times)-1
		reached := isLatest || times[i+1] > start && start <= last
		if value := m.versions[key][at]; at <= last && reached && (value != "" || at > start) {
			found = append(found, fmt.Sprintf("%s@%d", value, at))
		}
	}
	return found
}

func TestTableVersionedStoreMatchesAModel(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 5))
		m := &versionModel{versions: map[string]map[int64]string{}, history: random.Int64N(20)}
		b, options := streams.NewBuilder(), []streams.StepOption{streams.Versioned(time.Duration(m.history) * time.Millisecond)}
		if seed%8 != 0 {
			options = append(options, streams.InMemory())
		}
		b.Table("rows", joinLeft, options...)
		d := drive(t, b)
		keys := []string{"a", "ab", "b"}
		for i := range int64(120) {
			key, value, at := keys[random.IntN(3)], fmt.Sprint(i), max(0, i-random.Int64N(25))
			if random.IntN(3) == 0 {
				value = ""
			}
			m.put(key, value, at)
			d.PipeRecords(joinLeft, joinRecord(key, value, at))
			if i%50 == 49 {
				d.Restart()
			}
			rows, key, first := d.Versioned[string, string]("rows", 0), keys[random.IntN(3)], i-random.Int64N(30)
			last := first + random.Int64N(20)
			want := m.between(key, first, last)
			for _, order := range []state.Order{state.Ascending, state.Descending} {
				var got []string
				for v, err := range rows.History(key, time.UnixMilli(first), time.UnixMilli(last), order) {
					equal(t, err, nil)
					got = append(got, fmt.Sprintf("%s@%d", v.Value, v.Time.UnixMilli()))
				}
				equal(t, got, want)
				slices.Reverse(want)
			}
			v, found, err := rows.GetAsOf(key, time.UnixMilli(first))
			var got []string
			equal(t, err, nil)
			if found {
				got = append(got, fmt.Sprintf("%s@%d", v.Value, v.Time.UnixMilli()))
			}
			equal(t, got, m.between(key, first, first))
		}
		d.Close()
	}
}

func TestTableVersionedStoreCanBeWrittenAndListed(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("rows", joinLeft, streams.Versioned(time.Second))
	rows := drive(t, b).Versioned[string, string]("rows", 0)
	at := time.UnixMilli(5000).UTC()
	equal(t, errors.Join(rows.Put("a", "1", at), rows.Put("b", "2", at), rows.Put("c", "3", at), rows.Delete("b", at.Add(time.Second))),
		nil)
	if err := rows.Put("a", "0", at.Add(-time.Millisecond)); !errors.Is(err, state.ErrTooOld) {
		t.Fatalf("got %v, want ErrTooOld", err)
	}
	wantError(t, rows.Put("a", "0", time.Time{}), `"rows"`, "between 1970 and 2262")
	latest, _, err := rows.Get("a")
	equal(t, err, nil)
	equal(t, latest, state.Version[string]{Value: "1", Time: at})
	var keys []string
	for entry, err := range rows.All(state.Descending) {
		equal(t, err, nil)
		keys = append(keys, entry.Key)
	}
	equal(t, keys, []string{"c", "a"})
}

func TestTableVersionsOutliveCompactionUntilTheyExpire(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("rows", joinLeft, streams.Versioned(time.Second))
	d, changelog := drive(t, b), textTopic("test-rows-changelog")
	d.PipeRecords(joinLeft, joinRecord("k", "one", 10), joinRecord("k", "two", 20), joinRecord("k", "three", 30),
		joinRecord("gone", "x", 30), joinRecord("gone", "", 40))
	compacted := tableApply(tableRows{}, d.Read(changelog)...)
	for _, value := range []string{"\x01one", "\x01two", "\x01three"} {
		if !slices.Contains(slices.Collect(maps.Values(compacted)), value) {
			t.Errorf("compaction would remove the version %q", value)
		}
	}
	d.PipeRecords(joinLeft, joinRecord("new", "y", 5000))
	equal(t, tableApply(compacted, d.Read(changelog)...), tableRows{"\x01k": "\x01three", "\x01new": "\x01y"})
}

func TestTableVersionsSurviveAReplayThroughARepartition(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).SelectKey(func(_, v string) string { return v }).ToTable("rows", streams.Versioned(time.Millisecond)).
		ToStream().To(joinOut)
	d := drive(t, b, testutil.Partitions(3), testutil.ShuffleTasks(1))
	for i := range int64(200) {
		d.Queue(joinLeft, joinRecord(fmt.Sprint(i), fmt.Sprint(i%7), i))
	}
	d.Commit()
	equal(t, len(d.Read(joinOut)), 200)
}
