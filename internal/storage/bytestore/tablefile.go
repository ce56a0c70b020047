package bytestore

import (
	"bufio"
	"errors"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// tableFileBuffer replaces Pebble's 4 KiB, with which most of a flush's time is system calls.
const tableFileBuffer = 64 << 10

// tableFile is a table that is being written.
type tableFile struct {
	vfs.File
	buffer *bufio.Writer
	// unwanted is nil for a flush. It ends a compaction, which Close would wait for.
	unwanted *atomic.Bool
}

func (f *tableFile) Write(data []byte) (int, error) {
	if f.unwanted != nil && f.unwanted.Load() {
		return 0, pebble.ErrCancelledCompaction
	}
	return f.buffer.Write(data)
}

func (f *tableFile) Sync() error     { return errors.Join(f.buffer.Flush(), f.File.Sync()) }
func (f *tableFile) SyncData() error { return errors.Join(f.buffer.Flush(), f.File.SyncData()) }
func (f *tableFile) Close() error    { return errors.Join(f.buffer.Flush(), f.File.Close()) }

func (f *tableFile) SyncTo(length int64) (fullSync bool, err error) {
	if err := f.buffer.Flush(); err != nil {
		return false, err
	}
	return f.File.SyncTo(length)
}
