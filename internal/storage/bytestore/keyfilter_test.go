package bytestore

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The store is several steps of a scan long, and its filter is small enough to wear out.
func TestAKeyFilterNeverHidesARow(t *testing.T) {
	const keys = 20_000
	random, engine := rand.New(rand.NewPCG(1, 1)), newTestEngine(t, vfs.NewMem())
	open := func() *State {
		state, err := engine.Open("task", []Spec{{Name: "a", Changelog: "a"}, {Name: "b", Changelog: "b"}}, 32<<10)
		must(t, err)
		return state
	}
	state, model := open(), [2]map[int]bool{{}, {}}
	defer func() { must(t, state.Close()) }()
	var building, complete int
	for commit := 1; commit <= 150; commit++ {
		for range 400 {
			number, key := random.IntN(2), random.IntN(keys)
			store := state.Stores()[number]
			if _, found, err := store.Get(fmt.Append(nil, key)); err != nil || found != model[number][key] {
				t.Fatalf("commit %d: key %d of store %d is found: %v, with error %v", commit, key, number, found, err)
			}
			model[number][key] = random.IntN(5) > 0
			if model[number][key] {
				must(t, store.Put(fmt.Append(nil, key), make([]byte, 200), 1))
			} else {
				must(t, store.Delete(fmt.Append(nil, key), 1))
			}
			if f := state.disk.(*writeBuffer).filters.of(diskKey(nil, store.id, nil)); f != nil && f.scanFrom != nil {
				building++
			} else if f != nil {
				complete++
			}
		}
		must(t, state.Commit())
		buffer := state.disk.(*writeBuffer)
		if buffer.filters.size() > buffer.limit/filterShare || buffer.table.size() > buffer.limit {
			t.Fatalf("filters of %d bytes and a table of %d, with a limit of %d", buffer.filters.size(), buffer.table.size(), buffer.limit)
		}
		switch commit {
		case 50, 120:
			must(t, state.Close())
			state = open()
		case 80:
			must(t, state.Clear(state.Stores()[1]))
			clear(model[1])
		}
	}
	if building == 0 || complete < building {
		t.Errorf("%d reads met a filter that was being built, and %d a complete one", building, complete)
	}
}

func TestNewKeysAreSeldomLookedForInPebble(t *testing.T) {
	const keys = 10_000
	state := mustOpen(t, newTestEngine(t, vfs.NewMem()), Spec{Name: "rows"})
	defer func() { must(t, state.Close()) }()
	store, passed := state.Stores()[0], 0
	for key := range keys {
		if !state.disk.(*writeBuffer).filters.excludes(diskKey(nil, store.id, fmt.Append(nil, key))) {
			passed++
		}
		_, _, err := store.Get(fmt.Append(nil, key))
		must(t, err)
		must(t, store.Put(fmt.Append(nil, key), make([]byte, 100), 1))
		if key%500 == 0 {
			must(t, state.Commit())
		}
	}
	if passed > keys/50 {
		t.Errorf("%d of %d new keys passed the filter", passed, keys)
	}
}
