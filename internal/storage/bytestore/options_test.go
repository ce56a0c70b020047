package bytestore

import (
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestTuningOfTheFirstLevelStandsForAll(t *testing.T) {
	engine := NewEngine(Config{CacheBytes: 1 << 20, FS: vfs.NewMem(), Tune: func(o *pebble.Options) {
		o.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.ZstdCompression }
		o.Levels[0].IndexBlockSize = 1234
	}})
	defer engine.Close()
	state := mustOpen(t, engine, logged)
	defer state.Close()
	for _, level := range state.disk.(*writeBuffer).options.Levels {
		wantEqual(t, level.Compression().Name, sstable.ZstdCompression.Name)
		wantEqual(t, level.IndexBlockSize, 1234)
	}
}
