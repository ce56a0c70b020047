package bytestore

import (
	"cmp"
	"math"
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
	// fixed is the part of the database's own memory that is charged to the block cache.
	fixed int
}

const (
	// A full write buffer goes past the memtables, so small ones only have to take manifests and a few rows.
	smallestMemtable = 32 << 10
	// A file's filter is read whole, so a larger one might not fit the cache.
	smallestFile, largestFile      = 8 << 20, 16 << 20
	blockSize, flushIndexBlockSize = 4 << 10, 256 << 10
	smallestBaseLevel              = 64 << 20
)

// snappyIfItPays samples the blocks of each table, and compresses them while that saves 30%.
var snappyIfItPays = &sstable.CompressionProfile{
	Name:                           sstable.SnappyCompression.Name,
	DataBlocks:                     sstable.SnappyCompression.DataBlocks,
	ValueBlocks:                    sstable.NoCompression.ValueBlocks,
	OtherBlocks:                    sstable.NoCompression.OtherBlocks,
	MinReductionPercent:            sstable.SnappyCompression.MinReductionPercent,
	AdaptiveReductionCutoffPercent: 30,
}

func shapeFor(specs []Spec, writeBytes int) shape {
	// Two or three memtables exist at a time.
	s := shape{memtable: writeBytes / 6, writeBuffer: writeBytes * 2 / 3, sublevels: 12}
	if slices.ContainsFunc(specs, indexed) { // A key that is not cached costs a scan, which reads every sublevel.
		s.sublevels = 4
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
		BytesPerSync:          4 << 20,
		// Each snapshot copies Pebble's log of its files, which would otherwise grow to 128 MiB.
		MaxManifestFileSize: 1 << 20,
	}
	// A flush makes one file, which an iterator can then keep open.
	o.FlushSplitBytes = math.MaxInt32
	for level := range o.TargetFileSizes {
		o.TargetFileSizes[level] = int64(min(max(2*s.writeBuffer, smallestFile), largestFile))
	}
	o.Experimental.ReadSamplingMultiplier = -1 // Gets would set off compactions.
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// Until the files outgrow a few merges of the first level, one more level would only rewrite them again.
	o.LBaseMaxBytes = max(int64(4*s.sublevels*s.writeBuffer), smallestBaseLevel)
	if e.config.Tune != nil {
		e.config.Tune(o)
	}
	o.DisableWAL = true // The changelog is the log.
	setLevelDefaults(&o.Levels[0], &o.Levels[1])
	return o
}

// setLevelDefaults makes flushes quick to write and read, and the levels below them small. It leaves
// alone what has been tuned, since a setting of the first level then stands for all.
func setLevelDefaults(flushes, below *pebble.LevelOptions) {
	if flushes.Compression == nil {
		flushes.Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
		if below.Compression == nil {
			below.Compression = func() *sstable.CompressionProfile { return snappyIfItPays }
		}
	}
	if flushes.IndexBlockSize == 0 {
		// An index in one block spares each read a step. The lower levels' indexes may not fit the cache, so they stay in parts.
		flushes.IndexBlockSize = flushIndexBlockSize
		below.IndexBlockSize = cmp.Or(below.IndexBlockSize, flushes.BlockSize, blockSize)
	}
}
