package bytestore

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// tether is one database's way to its directory. A database that has failed may
// never close. Cutting its tether frees the directory's lock, and keeps its
// background work off the files of the database that takes its place.
type tether struct {
	vfs.FS
	lock  atomic.Pointer[io.Closer]
	isCut atomic.Bool
	// closing ends the compactions in progress.
	closing atomic.Bool
}

var errCut = errors.New("the database has been given up")

func (t *tether) cut() {
	t.isCut.Store(true)
	_ = t.Close()
}

func (t *tether) Unwrap() vfs.FS { return t.FS }

func (t *tether) Lock(name string) (io.Closer, error) {
	lock, err := t.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	t.lock.Store(&lock)
	return t, nil
}

// Close releases the lock, once.
func (t *tether) Close() error {
	if lock := t.lock.Swap(nil); lock != nil {
		return (*lock).Close()
	}
	return nil
}

// With no write-ahead log, these are how Pebble changes a directory.

func (t *tether) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if t.isCut.Load() {
		return nil, errCut
	}
	file, err := t.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	table := &tableFile{File: file, buffer: bufio.NewWriterSize(file, tableFileBuffer)}
	if category == "pebble-compaction" {
		table.unwanted = &t.closing
	}
	return table, nil
}

func (t *tether) Remove(name string) error {
	if t.isCut.Load() {
		return errCut
	}
	return t.FS.Remove(name)
}

func (t *tether) Rename(from, to string) error {
	if t.isCut.Load() {
		return errCut
	}
	return t.FS.Rename(from, to)
}
