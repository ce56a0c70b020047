package bytestore

import (
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// shape is how a database divides its memory for writes, and how soon it compacts.
type shape struct {
	memtable, writeBuffer int
	// sublevels is how many flushes are merged at once. More of them cost fewer
	// rewrites, and slower scans. Gets have filters.
	sublevels int
}

const (
	smallestMemtable = 128 << 10
	// A file's filter is read whole, so a larger one might not fit the cache.
	smallestFile, largestFile = 2 << 20, 16 << 20
	smallestBaseLevel         = 64 << 20
)

// snappyIfItPays samples the blocks of each table, and compresses them while that saves a fifth.
var snappyIfItPays = &sstable.CompressionProfile{
	Name:                           sstable.SnappyCompression.Name,
	DataBlocks:                     sstable.SnappyCompression.DataBlocks,
	ValueBlocks:                    sstable.NoCompression.ValueBlocks,
	OtherBlocks:                    sstable.NoCompression.OtherBlocks,
	MinReductionPercent:            sstable.SnappyCompression.MinReductionPercent,
	AdaptiveReductionCutoffPercent: 20,
}

func shapeFor(specs []Spec, writeBytes int) shape {
	// Two or three memtables exist at a time.
	s := shape{memtable: writeBytes / 6, writeBuffer: writeBytes * 2 / 3, sublevels: 8}
	if slices.ContainsFunc(specs, indexed) { // Each record scans, which the write buffer cannot serve.
		s = shape{memtable: writeBytes / 3, writeBuffer: writeBytes / 8, sublevels: 2}
	}
	s.memtable = max(s.memtable, smallestMemtable)
	return s
}

func indexed(s Spec) bool {
	index, ok := s.Keys.(KeyIndex)
	return ok && index.HasIndex()
}

func (e *Engine) options(s shape) *pebble.Options {
	o := &pebble.Options{
		FS:                    e.config.FS,
		Cache:                 e.blocks,
		FileCache:             e.files,
		MemTableSize:          uint64(s.memtable),
		FormatMajorVersion:    pebble.FormatColumnarBlocks,
		L0CompactionThreshold: 2 * s.sublevels, // Pebble compacts at half of this.
		// Small memtables make many small files; stalling writes on them would stall commits.
		L0StopWritesThreshold: 80,
	}
	// A flush makes one file, which an iterator can then keep open.
	for level := range o.TargetFileSizes {
		o.TargetFileSizes[level] = int64(min(max(2*s.writeBuffer, smallestFile), largestFile))
	}
	o.Experimental.ReadSamplingMultiplier = -1 // Gets would set off compactions.
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	o.Levels[0].Compression = func() *sstable.CompressionProfile { return snappyIfItPays }
	// Until the files outgrow a few merges of the first level, one more level would only rewrite them again.
	o.LBaseMaxBytes = max(int64(4*s.sublevels*s.writeBuffer), smallestBaseLevel)
	if e.config.Tune != nil {
		e.config.Tune(o)
	}
	o.DisableWAL = true // The changelog is the log.
	return o
}
