package bytestore

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/base/record"
)

// Each table overlaps only the one before it. That adds a sublevel, and no depth.
func TestWritesGoOnWhenKeysAscendWithALittleDisorder(t *testing.T) {
	engine := NewEngine(Config{CacheBytes: 1 << 20, FS: vfs.NewMem()})
	defer engine.Close()
	state, err := engine.Open("task", []Spec{{Name: "orders"}}, 24<<10)
	must(t, err)
	defer state.Close()
	loader := state.NewLoader()
	defer loader.Close()
	const count = 6000
	value := make([]byte, 500)
	for i := range uint64(count) {
		id := i + i%2*10 // Every other key is early.
		must(t, loader.Add(state.Stores()[0], []record.Raw{{Key: binary.BigEndian.AppendUint64(nil, id), Value: value}}))
		if loader.Full() {
			must(t, loader.Commit())
		}
	}
	must(t, loader.Commit())
	rows := 0
	for _, err := range state.Stores()[0].Scan(Span{}) {
		must(t, err)
		rows++
	}
	wantEqual(t, rows, count)
}

// Pebble divides the first level's score by how full the next is, and nothing ever drains the last level.
func TestWritesGoOnWhenTheLastLevelIsALittleOverItsSize(t *testing.T) {
	const maxSublevels = 12
	var baseBytes int64
	engine := NewEngine(Config{CacheBytes: 1 << 20, FS: vfs.NewMem(), Tune: func(o *pebble.Options) {
		o.L0StopWritesThreshold = maxSublevels
		o.LBaseMaxBytes = baseBytes
	}})
	defer engine.Close()
	specs := []Spec{{Name: "rows"}}
	state, err := engine.Open("task", specs, 1<<20)
	must(t, err)
	large := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	must(t, state.Stores()[0].Put([]byte("large"), large, 0))
	must(t, state.Commit())
	must(t, pebbleOf(state).Compact(t.Context(), []byte{0}, []byte{0xff}, false))
	baseBytes = pebbleOf(state).Metrics().Total().TablesSize * 97 / 100
	must(t, state.Close())

	state, err = engine.Open("task", specs, 1<<20)
	must(t, err)
	defer state.Close()
	for n := range 2 * maxSublevels {
		must(t, state.Stores()[0].Put([]byte("small"), []byte{byte(n)}, 0))
		must(t, state.Commit())
		must(t, state.disk.startFlush())
		must(t, pebbleOf(state).Flush())
	}
	if sublevels := pebbleOf(state).Metrics().Levels[0].Sublevels; sublevels > maxSublevels {
		t.Errorf("there are %d sublevels", sublevels)
	}
}
