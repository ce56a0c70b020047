package bytestore

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// detachableFS is one database's way to its directory. A database that has failed may
// never close. Detaching it frees the directory's lock, and keeps its
// background work off the files of the database that takes its place.
type detachableFS struct {
	vfs.FS
	lock     atomic.Pointer[io.Closer]
	detached atomic.Bool
	// closing ends the compactions in progress.
	closing atomic.Bool
}

var errDetached = errors.New("the database has been given up")

func (f *detachableFS) detach() {
	f.detached.Store(true)
	_ = f.Close()
}

func (f *detachableFS) Unwrap() vfs.FS { return f.FS }

func (f *detachableFS) Lock(name string) (io.Closer, error) {
	lock, err := f.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	f.lock.Store(&lock)
	return f, nil
}

// Close releases the lock, once.
func (f *detachableFS) Close() error {
	if lock := f.lock.Swap(nil); lock != nil {
		return (*lock).Close()
	}
	return nil
}

// With no write-ahead log, these are how Pebble changes a directory.

func (f *detachableFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if f.detached.Load() {
		return nil, errDetached
	}
	file, err := f.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	table := &tableFile{File: file, buffer: bufio.NewWriterSize(file, tableFileBuffer)}
	if category == "pebble-compaction" {
		table.unwanted = &f.closing
	}
	return table, nil
}

func (f *detachableFS) Remove(name string) error {
	if f.detached.Load() {
		return errDetached
	}
	return f.FS.Remove(name)
}

func (f *detachableFS) Link(from, to string) error {
	if f.detached.Load() {
		return errDetached
	}
	return f.FS.Link(from, to)
}

func (f *detachableFS) Rename(from, to string) error {
	if f.detached.Load() {
		return errDetached
	}
	return f.FS.Rename(from, to)
}
