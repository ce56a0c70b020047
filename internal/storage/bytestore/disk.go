package bytestore

import (
	"encoding/binary"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
)

// A Pebble key is a store's id and the row's key. A Pebble value is the row's
// timestamp and its value.
const (
	idSize     = 2
	timeSize   = 8
	manifestID = 0
	// manifestRoom is what a batch keeps free for the manifest.
	manifestRoom = 4 << 10
)

// disk is one task's Pebble database.
type disk struct {
	*failureLatch
	db       *pebble.DB
	options  *pebble.Options
	files    *detachableFS
	seeker   seeker
	throttle throttle
	splitter tableSplitter
	// unflushed says that the memtables may hold a commit.
	unflushed bool
	// unclosed holds the iterators that were let go after a failure. Closing one can
	// need the lock that Pebble keeps while it is paused.
	unclosed []*pebble.Iterator
}

func openDisk(dir string, options *pebble.Options, logger *zap.Logger) (*disk, error) {
	d := &disk{failureLatch: newFailureLatch(dir, options, logger), options: options, files: &detachableFS{FS: options.FS}}
	options.FS = d.files
	d.throttle.install(options)
	d.splitter.install(options)
	options.EnsureDefaults()
	err := d.do(func() (err error) {
		d.db, err = pebble.Open(dir, options)
		if err != nil {
			return err
		}
		return errors.Join(checkNoHiddenRows(d.db), d.removeIngestLeftovers())
	})
	if err == nil {
		return d, nil
	}
	// A failure can overtake an Open that then succeeds or never returns. Either
	// would keep the directory locked against the next attempt.
	_ = d.finish(func() error {
		if d.db == nil {
			return nil
		}
		return d.db.Close()
	})
	d.files.detach()
	return nil, err
}

// checkNoHiddenRows finds a manifest that is cut short between its list of tables
// and the last sequence number. Pebble opens it without complaint and numbers new
// writes from the start, so the tables' rows are hidden now, and replace them later.
func checkNoHiddenRows(db *pebble.DB) error {
	snapshot := db.NewSnapshot()
	next := db.Metrics().Snapshots.EarliestSeqNum
	levels, err := db.SSTables()
	for _, table := range slices.Concat(levels...) {
		if table.LargestSeqNum >= next {
			err = fmt.Errorf("%w: the manifest ends before the writes of table %s", pebble.ErrCorruption, table.FileNum)
		}
	}
	return errors.Join(err, snapshot.Close())
}

func diskKey(dst []byte, id uint16, key []byte) []byte {
	return append(binary.BigEndian.AppendUint16(dst, id), key...)
}

func diskRow(key, stamped []byte) Row {
	return Row{Key: key, Time: int64(binary.BigEndian.Uint64(stamped)), Value: stamped[timeSize:]}
}

// stampedSize returns the size of a write's Pebble value, which is zero for a delete.
func stampedSize(w *Write) int {
	if w.Value == nil {
		return 0
	}
	return timeSize + len(w.Value)
}

func stamp(dst []byte, w *Write) {
	if w.Value != nil {
		binary.BigEndian.PutUint64(dst, uint64(w.Time))
		copy(dst[timeSize:], w.Value)
	}
}

// reserve makes room in a batch for a row, or with no value for a delete.
func reserve(batch *pebble.Batch, keySize, valueSize int) *pebble.DeferredBatchOp {
	if valueSize == 0 {
		op := batch.DeleteDeferred(keySize)
		op.Value = nil // It may be left from the last row.
		return op
	}
	return batch.SetDeferred(keySize, valueSize)
}

func (d *disk) drop(ids []uint16, m manifest) error {
	batch := d.db.NewBatch()
	err := d.do(func() error {
		for _, id := range ids {
			from, to := diskKey(nil, id, nil), diskKey(nil, id+1, nil)
			// A range tombstone overlaps all that a restore then writes, which would have to be merged with it.
			found, err := d.hasRows(from, to)
			if found {
				err = batch.DeleteRange(from, to, nil)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.commit(batch, m)
}

func (d *disk) hasRows(from, to []byte) (bool, error) {
	iter, err := d.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return false, err
	}
	found := iter.First()
	err = iter.Close()
	return found && err == nil, err
}

// commit writes the manifest in the rows' own batch. Pebble never splits a
// batch across flushes, so the two agree after any crash.
func (d *disk) commit(batch *pebble.Batch, m manifest) error {
	d.closeSeeker()
	d.unflushed = true
	return d.do(func() error {
		data, err := json.Marshal(m, json.Deterministic(true))
		if err == nil {
			err = d.awaitRoom(uint64(batch.Len()))
		}
		if err == nil {
			err = batch.Set(diskKey(nil, manifestID, nil), data, nil)
		}
		if err == nil {
			err = batch.Commit(pebble.NoSync)
		}
		return errors.Join(err, batch.Close())
	})
}

func (d *disk) startFlush() error {
	return d.do(func() error {
		d.throttle.unchecked += d.throttle.memtable // A flush takes up a whole one.
		_, err := d.db.AsyncFlush()
		return err
	})
}

// flushAndWait returns when every commit is in files, or the disk has failed.
func (d *disk) flushAndWait() error {
	if !d.unflushed {
		return d.err()
	}
	d.unflushed = false
	return d.do(func() error {
		// Flush would wait for ever on a failing disk, and keep the directory locked.
		flushed, err := d.db.AsyncFlush()
		if err != nil {
			return err
		}
		select {
		case <-flushed:
			return nil
		case <-d.failed:
			return d.cause
		}
	})
}

func (d *disk) size() int64 { return int64(d.db.Metrics().DiskSpaceUsage()) }

func (d *disk) close() error {
	defer d.files.detach()
	d.closeSeeker()
	d.throttle.compactions.stop()
	d.files.closing.Store(true)
	// With no write-ahead log, Pebble's Close would discard the memtables.
	d.unflushed = true
	err := d.flushAndWait()
	return errors.Join(err, d.finish(func() error {
		for _, iter := range d.unclosed {
			_ = iter.Close() // The failure is known.
		}
		return d.db.Close()
	}))
}
