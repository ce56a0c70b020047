package typedstore_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

func TestOpeningAKeyLoadsOnlyThePeriodAndKeepsWhatHasChanged(t *testing.T) {
	state, retention, key := newState(t, typedstore.WindowLayout{Size: 10, Indexed: true}), &fixedRetention{}, new("key")
	windows := typedstore.NewAnyWindows(newCache[string, int64](state, &typedstore.Scope{}, serde.String()), retention, retention.Floor)
	cache, err := windows.CacheByKey(typedstore.WindowCacheConfig{Rows: typedstore.WindowRowTypeOf[int64]()})
	must(t, err)
	for start := range int64(1000) {
		must(t, windows.Put(key, typedstore.Window{Start: start, End: start + 10}, &start))
	}
	must(t, windows.Flush())
	must(t, state.Commit())
	windows.Trim(0)
	wantEqual(t, "the size of an empty cache", windows.Size(), 0)

	must(t, windows.Put(key, typedstore.Window{Start: 102, End: 112}, new(int64(-1))))
	rows, err := cache.Open(key, typedstore.Period{First: 100, Last: 104})
	must(t, err)
	var values []int64
	for i := range rows.Len() {
		values = append(values, *rows.At(i).Value.(*int64))
	}
	wantEqual(t, "the cached values", values, []int64{100, 101, -1, 103, 104})
}

// A worker trims between commits, when a key's earliest row may be changed and its later ones not.
func TestATrimKeepsChangedWindowsAndLosesNone(t *testing.T) {
	for seed := range uint64(20) {
		state, retention := newState(t, typedstore.WindowLayout{Size: 10, Indexed: seed%2 == 0}), &fixedRetention{}
		windows := typedstore.NewAnyWindows(newCache[string, int64](state, &typedstore.Scope{}, serde.String()), retention, retention.Floor)
		cache, err := windows.CacheByKey(typedstore.WindowCacheConfig{Rows: typedstore.WindowRowTypeOf[int64]()})
		must(t, err)
		random, counts := rand.New(rand.NewPCG(seed, 0)), map[string]int64{}
		for range 500 {
			key, start := string(rune('a'+random.IntN(3))), random.Int64N(8)
			rows, err := cache.Open(&key, typedstore.Period{First: start, Last: start})
			must(t, err)
			row, err := cache.Edit(rows, typedstore.Window{Start: start, End: start + 10})
			must(t, err)
			name, count := fmt.Sprint(key, start), row.Value.(*int64)
			wantEqual(t, fmt.Sprintf("seed %d: the count of %s", seed, name), *count, counts[name])
			*count++
			counts[name]++
			must(t, cache.Save(row, start, nil))
			if random.IntN(20) == 0 {
				must(t, windows.Flush())
				must(t, state.Commit())
			}
			if random.IntN(5) == 0 {
				windows.Trim(random.IntN(3000))
			}
		}
	}
}
