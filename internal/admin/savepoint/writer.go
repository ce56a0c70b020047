package savepoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/topology"
)

// The directories of a savepoint's files.
const (
	Stores       = "stores"
	Repartitions = "repartitions"
)

const (
	// workDir exists from before the first file until after the manifest.
	workDir    = "millrace-unfinished"
	scratchDir = workDir + "/scratch"
)

var (
	errBeingWritten = errors.New("a savepoint is being written")
	// ErrExists refuses a place that has a finished savepoint.
	ErrExists = errors.New("already holds a savepoint, which is never overwritten")
)

func taken(place string) error { return fmt.Errorf("%q %w: name a new directory", place, ErrExists) }

func unfinished(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, workDir))
	return err == nil
}

// Writer makes a savepoint. The manifest comes last, so a directory that has one is whole.
type Writer struct {
	dir      string
	lock     io.Closer
	finished bool
}

// NewWriter takes a directory that is missing, is empty, or holds an unfinished savepoint.
func NewWriter(dir string) (*Writer, error) {
	if dir == "" {
		return nil, errors.New("the savepoint has no directory: name a new one")
	}
	if objectstore.IsURL(dir) {
		return nil, fmt.Errorf("this savepoint can only be written to a directory, and %s is a URL: name a new directory",
			objectstore.Redact(dir))
	}
	if err := checkVacant(dir); err != nil {
		return nil, err
	}
	err := os.MkdirAll(filepath.Join(dir, workDir), 0o700)
	w := &Writer{}
	if err == nil {
		// Within a process the lock goes by name.
		w.dir, err = filepath.EvalSymlinks(dir)
		if err == nil {
			w.dir, err = filepath.Abs(w.dir)
		}
	}
	if err != nil {
		return nil, writeError(dir, err)
	}
	w.lock, err = vfs.Default.Lock(w.path(workDir, "lock"))
	if err != nil {
		return nil, fmt.Errorf("%w to %q (%w): let it finish, or name another directory", errBeingWritten, dir, err)
	}
	// Another writer may have finished before the lock was taken.
	err = checkVacant(dir)
	if err == nil {
		err = writeError(dir, errors.Join(w.clear(), os.Mkdir(w.path(Stores), 0o700), os.Mkdir(w.path(Repartitions), 0o700)))
	}
	if err != nil {
		return nil, errors.Join(err, w.lock.Close())
	}
	return w, nil
}

func checkVacant(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return writeError(dir, err)
	}
	if _, err := os.Stat(filepath.Join(dir, manifestFile)); err == nil {
		return taken(dir)
	}
	for _, entry := range entries {
		name := entry.Name()
		if ours := name == workDir || (name == Stores || name == Repartitions) && unfinished(dir); !ours && name != "lost+found" {
			return fmt.Errorf("%q holds %q: name a new or empty directory for the savepoint", dir, name)
		}
	}
	return nil
}

func writeError(dir string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write savepoint %q: %w: check that the disk has room and is writable", dir, err)
}

func (w *Writer) path(parts ...string) string { return filepath.Join(w.dir, filepath.Join(parts...)) }

func (w *Writer) clear() error {
	return errors.Join(os.RemoveAll(w.path(Stores)), os.RemoveAll(w.path(Repartitions)), os.RemoveAll(w.path(scratchDir)))
}

// ScratchDir returns a place for files that are not part of the result.
func (w *Writer) ScratchDir() string { return w.path(scratchDir) }

// Write adds to log a file of the records that fill passes on, unless there is none.
func (w *Writer) Write(log *Log, subdir, name string, partition int32, fill func(add func(*record.Raw) error) error) error {
	if err := topology.CheckName("store or topic", name); err != nil {
		return err
	}
	var file *fileWriter
	err := fill(func(r *record.Raw) (err error) {
		if file == nil {
			file, err = createFile(w.dir, File{Path: path.Join(subdir, fmt.Sprintf("%s.%d.sz", name, partition)), Partition: partition})
		}
		if err == nil {
			err = file.add(r)
		}
		return writeError(w.dir, err)
	})
	if file == nil {
		return err
	}
	if closeErr := file.close(); err == nil {
		err = writeError(w.dir, closeErr)
	}
	log.Files = append(log.Files, file.File)
	return err
}

// Finish makes the savepoint whole.
func (w *Writer) Finish(m Manifest) (*Savepoint, error) {
	data, sum, err := m.encode()
	if err != nil {
		return nil, err
	}
	staged := w.path(workDir, manifestFile)
	err = os.WriteFile(staged, data, 0o600)
	if err == nil {
		err = flush(staged, w.path(Stores), w.path(Repartitions), w.dir)
	}
	if err == nil {
		err = os.Rename(staged, w.path(manifestFile))
	}
	w.finished = err == nil
	if w.finished {
		err = flush(w.dir, filepath.Dir(w.dir))
	}
	if err != nil {
		return nil, writeError(w.dir, err)
	}
	return &Savepoint{Manifest: m, Location: Location{name: w.dir}, Checksum: sum}, nil
}

func flush(paths ...string) error {
	for _, path := range paths {
		file, err := os.Open(path)
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		// A parent may be closed to this user.
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// Close removes the scratch files, and all others unless the savepoint is finished.
// Whatever it fails to remove does no harm.
func (w *Writer) Close() {
	if w.finished || w.clear() == nil {
		_ = os.RemoveAll(w.path(workDir))
	}
	_ = w.lock.Close()
}
