package bytestore

import (
	"context"
	"encoding/binary"
	"encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// ingestPrefix starts the names of tables that are not yet Pebble's. A crash can leave some, which the next open removes.
	ingestPrefix = "ingest-"
	// ingestLevel has the options for ingested tables, which may stay for good, unlike flushes.
	ingestLevel = 1
	// A store's rows start a table of their own, unless the one before is smaller than this. Then the tables of a store
	// whose keys ascend do not overlap, and need no merging.
	smallestStoreTable = 1 << 20
	// Each block has a cost of its own to write and to merge, so large rows get larger blocks.
	rowsPerBlock, largestBlock = 8, 16 << 10
)

// ingest writes rows straight to table files, and adds them to the database atomically with a manifest. The keys
// must ascend, and an empty value is a delete. RowSize is the rows' mean size. All is on disk when it returns.
func (d *disk) ingest(rows iter.Seq2[[]byte, []byte], rowSize int, m manifest) error {
	d.closeSeeker()
	// Files that are ingested survive a crash, so all earlier commits must too.
	if err := d.flushAndWait(); err != nil {
		return err
	}
	// Blocks of rows are quicker to write than blocks of columns.
	format := min(d.db.TableFormat(), sstable.TableFormatPebblev4)
	w := tableWriter{disk: d, options: d.options.MakeWriterOptions(ingestLevel, format)}
	w.options.BlockSize = max(w.options.BlockSize, min(rowsPerBlock*rowSize, largestBlock))
	if err := w.writeAll(rows, m); err != nil {
		return errors.Join(d.fail(err), w.abandon())
	}
	return d.do(func() error {
		if err := d.awaitRoom(d.throttle.memtable); err != nil {
			return err
		}
		return d.db.Ingest(context.Background(), w.paths)
	})
}

// removeIngestLeftovers needs the directory's lock.
func (d *disk) removeIngestLeftovers() error {
	names, err := d.files.List(d.dir)
	for _, name := range names {
		if strings.HasPrefix(name, ingestPrefix) {
			err = errors.Join(err, d.files.Remove(d.files.PathJoin(d.dir, name)))
		}
	}
	return err
}

// tableWriter writes the tables of one ingestion.
type tableWriter struct {
	disk    *disk
	options sstable.WriterOptions
	paths   []string
	// table is nil between tables. Store is the id of its last row, and size the bytes of its rows.
	table sstable.RawWriter
	store uint16
	size  int64
}

func (w *tableWriter) writeAll(rows iter.Seq2[[]byte, []byte], m manifest) error {
	data, err := json.Marshal(m, json.Deterministic(true))
	if err != nil {
		return err
	}
	// The manifest has a table to itself. With rows, it would make the tables of every ingestion overlap.
	if err := w.add(diskKey(nil, manifestID, nil), data); err != nil {
		return err
	}
	for key, value := range rows {
		if w.endsBefore(key) {
			if err := w.endTable(); err != nil {
				return err
			}
		}
		if err := w.add(key, value); err != nil {
			return err
		}
	}
	return w.endTable()
}

func (w *tableWriter) endsBefore(key []byte) bool {
	if binary.BigEndian.Uint16(key) == w.store {
		return w.size >= w.disk.options.TargetFileSizes[0]
	}
	return w.store == manifestID || w.size >= smallestStoreTable
}

func (w *tableWriter) add(key, value []byte) error {
	if w.table == nil {
		if err := w.startTable(); err != nil {
			return err
		}
	}
	w.store = binary.BigEndian.Uint16(key)
	w.size += int64(len(key) + len(value))
	kind := pebble.InternalKeyKindSet
	if len(value) == 0 {
		kind = pebble.InternalKeyKindDelete
	}
	return w.table.Add(pebble.MakeInternalKey(key, 0, kind), value, false)
}

func (w *tableWriter) startTable() error {
	files := w.disk.files
	path := files.PathJoin(w.disk.dir, fmt.Sprintf("%s%d.sst", ingestPrefix, len(w.paths)))
	file, err := files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	w.paths = append(w.paths, path)
	file = vfs.NewSyncingFile(file, vfs.SyncingFileOptions{BytesPerSync: w.disk.options.BytesPerSync})
	w.table = sstable.NewRawWriter(writable{file}, w.options)
	w.size = 0
	return nil
}

// endTable syncs the table, too.
func (w *tableWriter) endTable() error {
	table := w.table
	w.table = nil
	return table.Close()
}

// abandon gives the disk its room back.
func (w *tableWriter) abandon() (err error) {
	if w.table != nil {
		_ = w.endTable() // It repeats the failure.
	}
	for _, path := range w.paths {
		err = errors.Join(err, w.disk.files.Remove(path))
	}
	return err
}

// writable is a table file as Pebble's writer wants it. Pebble's own would add a second buffer, and so a copy.
type writable struct{ file vfs.File }

func (w writable) Write(data []byte) error {
	_, err := w.file.Write(data)
	return err
}

func (w writable) Finish() error { return errors.Join(w.file.Sync(), w.file.Close()) }

func (w writable) Abort() { _ = w.file.Close() } // The write's failure is known.
