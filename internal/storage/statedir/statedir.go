// Package statedir manages the directory in which one process keeps one
// application's state: its lock, its identity, and a directory for each task.
//
// Only the runtime calls it.
package statedir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"uuid"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/base/taskid"
)

const (
	lockFile     = "lock"
	processFile  = "process"
	tasksFolder  = "tasks"
	globalFolder = "global"
	trashFolder  = "trash"
	// snapshotsFolder holds snapshots on their way to or from a bucket. None outlasts its process.
	snapshotsFolder = "snapshots"
	// positionFile is only a hint for the assignor. The truth is in the database.
	positionFile = "position"
)

// Dir is a locked state directory.
type Dir struct {
	// Process names this instance in the group, and lasts as long as the directory.
	Process string

	path string
	lock io.Closer
}

// Open creates and locks the directory of an application under root.
func Open(root, app string) (*Dir, error) {
	path, err := filepath.Abs(filepath.Join(root, app))
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if err == nil {
		// Within a process the lock goes by name, so two names must not hide one directory.
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, fmt.Errorf("make the state directory: %w: choose a writable one with StateDir", err)
	}
	d := &Dir{path: path}
	d.lock, err = vfs.Default.Lock(filepath.Join(path, lockFile))
	if err != nil {
		if _, unopened := errors.AsType[*fs.PathError](err); unopened {
			return nil, fmt.Errorf("lock the state directory: %w: choose a writable one with StateDir", err)
		}
		return nil, fmt.Errorf("state directory %q is in use (%w): stop the other instance, or give each its own StateDir", path, err)
	}
	if err := errors.Join(d.loadProcess(), d.EmptyTrash(), os.RemoveAll(filepath.Join(path, snapshotsFolder))); err != nil {
		return nil, errors.Join(fmt.Errorf("state directory %q: %w: check that the disk has room and is writable", path, err), d.Close())
	}
	return d, nil
}

func (d *Dir) loadProcess() error {
	file := filepath.Join(d.path, processFile)
	saved, _ := os.ReadFile(file)
	id, err := uuid.Parse(strings.TrimSpace(string(saved)))
	if err != nil {
		// A new id costs only a slower takeover from the last life.
		id = uuid.New()
		err = os.WriteFile(file, []byte(id.String()+"\n"), 0o600)
	}
	d.Process = id.String()
	return err
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }

// Scratch returns a directory for temporary files.
func (d *Dir) Scratch() string { return d.path }

// Task returns a task's directory.
func (d *Dir) Task(id taskid.ID) string { return filepath.Join(d.path, tasksFolder, id.String()) }

// Global returns a global table's directory.
func (d *Dir) Global(name string) string { return filepath.Join(d.path, globalFolder, name) }

// Upload returns the directory for a checkpoint of a task that is being uploaded.
func (d *Dir) Upload(id taskid.ID) string {
	return filepath.Join(d.path, snapshotsFolder, "upload-"+id.String())
}

// Download returns the directory into which a task's snapshot is downloaded.
func (d *Dir) Download(id taskid.ID) string {
	return filepath.Join(d.path, snapshotsFolder, "download-"+id.String())
}

// SavePosition notes the sum of a task's changelog offsets, if it has a directory.
func (d *Dir) SavePosition(id taskid.ID, position int64) {
	_ = os.WriteFile(filepath.Join(d.Task(id), positionFile), strconv.AppendInt(nil, position, 10), 0o600)
}

// Positions returns the noted position of each task that has a directory.
func (d *Dir) Positions() map[taskid.ID]int64 {
	positions := map[taskid.ID]int64{}
	entries, _ := os.ReadDir(filepath.Join(d.path, tasksFolder))
	for _, entry := range entries {
		if id, err := taskid.Parse(entry.Name()); err == nil && entry.IsDir() {
			saved, _ := os.ReadFile(filepath.Join(d.Task(id), positionFile))
			position, _ := strconv.ParseInt(string(saved), 10, 64)
			positions[id] = max(position, 0)
		}
	}
	return positions
}

// Discard takes a directory away in one step, so that a crash never leaves half of
// it to be opened. EmptyTrash frees the space.
func (d *Dir) Discard(path string) error {
	trash := filepath.Join(d.path, trashFolder)
	if err := os.MkdirAll(trash, 0o700); err != nil {
		return err
	}
	if err := os.Rename(path, filepath.Join(trash, uuid.New().String())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// EmptyTrash deletes what was discarded.
func (d *Dir) EmptyTrash() (err error) {
	entries, _ := os.ReadDir(filepath.Join(d.path, trashFolder))
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.path, trashFolder, entry.Name())))
	}
	return err
}
