package bytestore

import (
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestLoadingHoldsCompactionsBackButNeverStalls(t *testing.T) {
	const maxSublevels = 24
	engine := NewEngine(Config{CacheBytes: 1 << 20, FS: vfs.NewMem(), Tune: func(o *pebble.Options) {
		o.L0StopWritesThreshold = maxSublevels
	}})
	defer engine.Close()
	state := mustOpen(t, engine, logged)
	defer state.Close()
	state.SetLoading(true)
	for n := int64(1); n <= 3*maxSublevels; n++ {
		must(t, commitBatch(state, n))
		must(t, state.disk.startFlush())
		must(t, pebbleOf(state).Flush())
		m := pebbleOf(state).Metrics()
		if sublevels := m.Levels[0].Sublevels; n < maxSublevels/2-1 && m.Compact.Count+m.Compact.NumInProgress > 0 ||
			sublevels > maxSublevels+1 {
			t.Fatalf("after %d flushes there are %d sublevels and %d compactions", n, sublevels, m.Compact.Count)
		}
	}
	wantEqual(t, wantPrefix(t, state), 3*maxSublevels)
}

func TestWritesGoOnWhenTuningStopsThemBeforeCompactionsWouldStart(t *testing.T) {
	const maxSublevels = 3
	engine := NewEngine(Config{CacheBytes: 1 << 20, FS: vfs.NewMem(), Tune: func(o *pebble.Options) {
		o.L0StopWritesThreshold = maxSublevels
	}})
	defer engine.Close()
	state := mustOpen(t, engine, logged)
	defer state.Close()
	for n := int64(1); n <= 3*maxSublevels; n++ {
		must(t, commitBatch(state, n))
		must(t, state.disk.startFlush())
		must(t, pebbleOf(state).Flush())
	}
	wantEqual(t, wantPrefix(t, state), 3*maxSublevels)
}
