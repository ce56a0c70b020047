package statedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A task that starts from downloaded files need not wait until the disk has them, which takes longer than the download.
// Until it has, a marker in the directory tells the next process that a power cut may have left holes in them.

const (
	unsyncedFile = "unsynced"
	// pebbleLockFile must not be opened, since closing it would release the database's lock.
	pebbleLockFile = "LOCK"
)

// MarkUnsynced marks a directory whose files may be only in memory.
func MarkUnsynced(dir string) error {
	if err := os.WriteFile(filepath.Join(dir, unsyncedFile), nil, 0o600); err != nil {
		return err
	}
	_ = syncPath(dir) // Not every system can sync a directory. Pebble's checksums then find the holes.
	return nil
}

// Unsynced reports whether a directory has the marker.
func Unsynced(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, unsyncedFile))
	return err == nil
}

// Sync writes the files of a marked directory to disk, and removes the marker. Its database may be open.
func Sync(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == pebbleLockFile {
			continue
		}
		if err := syncPath(filepath.Join(dir, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.RemoveAll(filepath.Join(dir, unsyncedFile))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
