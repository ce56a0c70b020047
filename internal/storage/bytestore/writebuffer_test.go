package bytestore

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Point reads never spill, so this keeps rows in the table across many commits.
func TestCombinedCommitsReadBackAndReachTheDiskAsAPrefix(t *testing.T) {
	for _, keys := range []int{20, 2000} { // The table holds the first, and overflows on the second.
		random, disk := rand.New(rand.NewPCG(uint64(keys), 0)), vfs.NewCrashableMem()
		specs := []Spec{{Name: "a", Changelog: "a"}, {Name: "b", Changelog: "b"}}
		open := func(fs vfs.FS) *State {
			engine := NewEngine(Config{CacheBytes: 1 << 20, FS: fs})
			state, err := engine.Open("task", specs, 64<<10)
			must(t, err)
			t.Cleanup(func() {
				must(t, state.Close())
				engine.Close()
			})
			return state
		}
		type place struct{ store, key int }
		check := func(state *State, model map[place][]byte, p place) {
			row, found, err := state.Stores()[p.store].Get(fmt.Append(nil, p.key))
			if want, ok := model[p]; err != nil || found != ok || found && (!bytes.Equal(row.Value, want) || row.Value == nil) {
				t.Fatalf("%v is %q (found: %v, error: %v), want %q", p, row.Value, found, err, want)
			}
		}
		state, history := open(disk), []map[place][]byte{{}}
		for commit := 1; commit <= 300; commit++ {
			model := maps.Clone(history[commit-1])
			for range random.IntN(60) {
				p := place{random.IntN(2), random.IntN(keys)}
				check(state, model, p)
				if store := state.Stores()[p.store]; random.IntN(4) == 0 {
					delete(model, p)
					must(t, store.Delete(fmt.Append(nil, p.key), 1))
				} else {
					put := store.Put
					if _, present := model[p]; !present && random.IntN(2) == 0 {
						put = store.PutNew
					}
					model[p] = bytes.Repeat([]byte{byte(commit)}, random.IntN(3)*random.IntN(50))
					must(t, put(fmt.Append(nil, p.key), model[p], 1))
				}
			}
			state.Stores()[0].Position.Offset = int64(commit)
			history = append(history, model)
			must(t, state.Commit())
			if commit%50 != 0 {
				continue
			}
			must(t, state.disk.(*writeBuffer).db.Flush())
			crashed := open(disk.CrashClone(vfs.CrashCloneCfg{}))
			for i := range 2 * keys {
				check(crashed, history[crashed.Stores()[0].Position.Offset], place{i % 2, i / 2})
			}
			if commit == 150 {
				must(t, state.disk.startFlush())
			} else if commit > 150 && crashed.Stores()[0].Position.Offset < 150 {
				t.Fatal("a flush left commits in the table")
			}
		}
	}
}
