package savepoint

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

const largestMemtable = 32 << 20

// Scratch keeps tables on disk, so that they may be larger than memory.
type Scratch struct {
	dir      string
	engine   *bytestore.Engine
	memtable int
}

// NewScratch returns a scratch space that keeps about a quarter of a memory budget alive.
// Garbage takes as much again.
func NewScratch(dir string, budget int, logger *zap.Logger) *Scratch {
	tune := func(o *pebble.Options) {
		// Most tables are written once and read once, which compactions only slow.
		o.L0CompactionThreshold = 32
		o.L0StopWritesThreshold = 128
		o.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	}
	return &Scratch{
		dir:      dir,
		memtable: min(budget/24, largestMemtable),
		engine: bytestore.NewEngine(bytestore.Config{
			CacheBytes: int64(budget / 6), FS: unsyncedFS{vfs.Default}, Logger: logger, Tune: tune,
		}),
	}
}

// Close must follow that of the tables.
func (s *Scratch) Close() { s.engine.Close() }

// Table holds the latest row of each partition and key, in that order.
type Table struct {
	dir   string
	state *bytestore.State
	rows  *bytestore.Store
	// loader is in bulk until the first read.
	loader *bytestore.Loader
	// changed says that rows have been set since the last scan.
	changed bool
	added   [1]record.Raw
	buf     []byte
}

// Table returns an empty table, which must be closed.
func (s *Scratch) Table() (*Table, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(s.dir, "table-")
	if err != nil {
		return nil, err
	}
	state, err := s.engine.Open(dir, []bytestore.Spec{{Name: "rows"}}, s.memtable)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &Table{dir: dir, state: state, rows: state.Stores()[0], loader: state.NewLoader()}, nil
}

const partitionSize = 4

func (t *Table) key(partition int32, key []byte) []byte {
	t.buf = append(binary.BigEndian.AppendUint32(t.buf[:0], uint32(partition)), key...)
	return t.buf
}

// Set copies a row. A nil value deletes its key.
func (t *Table) Set(partition int32, r *record.Raw) error {
	t.changed = true
	t.added[0] = record.Raw{Key: t.key(partition, r.Key), Value: r.Value, Time: r.Time}
	if err := t.loader.Add(t.rows, t.added[:]); err != nil || !t.loader.Full() {
		return err
	}
	return t.loader.Commit()
}

// commit lets any read see all rows.
func (t *Table) commit() error {
	defer t.loader.EndBulk()
	return t.loader.Commit()
}

// Get returns a row that is valid until the next call, or nil.
func (t *Table) Get(partition int32, key []byte) (*record.Raw, error) {
	if t.loader.InBulk() {
		if err := t.commit(); err != nil {
			return nil, err
		}
	}
	row, found, err := t.rows.Get(t.key(partition, key))
	if err != nil || !found {
		return nil, err
	}
	return &record.Raw{Key: key, Value: row.Value, Time: row.Time}, nil
}

// Each visits a partition's rows as they were at the call, so visit may change the
// table. A row is valid only in its visit.
func (t *Table) Each(partition int32, visit func(*record.Raw) error) error {
	if t.changed {
		t.changed = false
		// Each shared scan sorts what is not yet flushed, and there may be one for each of many partitions.
		if err := errors.Join(t.commit(), t.state.FlushEvery(time.Now(), 0)); err != nil {
			return err
		}
	}
	// Only a shared scan outlives the commits that visit may cause.
	var r record.Raw
	for row, err := range t.rows.ScanShared(bytestore.PrefixSpan(binary.BigEndian.AppendUint32(nil, uint32(partition)))) {
		if err != nil {
			return err
		}
		r = record.Raw{Key: row.Key[partitionSize:], Value: row.Value, Time: row.Time}
		if err := visit(&r); err != nil {
			return err
		}
	}
	return nil
}

// Close deletes the table. It has no use for a failure, as nothing is to be kept.
func (t *Table) Close() {
	t.loader.Close()
	_ = t.state.Close()
	_ = os.RemoveAll(t.dir)
}
