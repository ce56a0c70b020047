package recovery

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/topology"
)

// Disk opens the stores in an instance's state directory. It is safe for concurrent use.
type Disk struct {
	Engine *bytestore.Engine
	Dir    *statedir.Dir
	// ClusterID and ResetEpoch are what a checkpoint must name for its stores to be used.
	ClusterID, ResetEpoch string
	// WriteBytes returns how much a database that is opened now may keep outside its files.
	WriteBytes func() int
	// Kept has the stores that the last instance left open. They go there again if Restarting says so.
	Kept       *Kept
	Restarting func() bool
}

// Open opens a task's stores, emptied if they are of another cluster or from before a reset.
func (d *Disk) Open(directory string, spec topology.Task, logger *zap.Logger) (*bytestore.State, error) {
	state, err := d.openFiles(directory, spec, logger)
	if err != nil {
		return nil, err
	}
	old := state.Checkpoint
	reason := foreignReason(old, d.ClusterID, d.ResetEpoch)
	if reason == "" {
		return state, nil
	}
	if old.Cluster != "" {
		logger.Warn("local state cannot be used; rebuilding from the changelog", zap.String("reason", reason))
	}
	// The new checkpoint comes last, so that a crash on the way leaves the old one.
	for _, store := range state.Stores() {
		if err := state.Clear(store); err != nil {
			return nil, errors.Join(err, state.Close())
		}
	}
	state.Checkpoint = bytestore.Checkpoint{Cluster: d.ClusterID, Epoch: d.ResetEpoch}
	return state, nil
}

// foreignReason says why files with a checkpoint are not the application's as it is now. It is empty if they are.
func foreignReason(checkpoint bytestore.Checkpoint, clusterID, resetEpoch string) string {
	switch {
	case checkpoint.Cluster != clusterID:
		return "it belongs to another cluster"
	case checkpoint.Epoch != resetEpoch:
		return "the application has been reset"
	}
	return ""
}

func (d *Disk) openFiles(directory string, spec topology.Task, logger *zap.Logger) (*bytestore.State, error) {
	if state := d.Kept.take(directory); state != nil {
		return state, nil
	}
	writeBytes := d.WriteBytes()
	state, err := d.Engine.Open(directory, spec.Stores, writeBytes)
	if err == nil || rebuildCannotHelp(err) {
		return state, err
	}
	// Missing and cut files fail in many ways, and few are called corruption.
	logger.Warn("the task's files cannot be opened; rebuilding from the changelog", zap.Error(err))
	if err := d.Delete(directory); err != nil {
		return nil, err
	}
	return d.Engine.Open(directory, spec.Stores, writeBytes)
}

// Close closes stores, or leaves them open for the next instance.
func (d *Disk) Close(directory string, state *bytestore.State) error {
	if !d.Restarting() || state.Err() != nil {
		return state.Close()
	}
	state.Discard()
	d.Kept.put(directory, state)
	return nil
}

// Delete removes the files of stores that have been given to Close.
func (d *Disk) Delete(directory string) error {
	if state := d.Kept.take(directory); state != nil {
		_ = state.Close() // Whatever it fails to write would be deleted.
	}
	return errors.Join(d.Dir.Discard(directory), d.Dir.EmptyTrash())
}

// Replace is Delete, after which a directory of files that are not synced takes the place of the first.
// A crash leaves either, or none. [statedir.Sync] must follow.
func (d *Disk) Replace(directory, with string) error {
	if err := statedir.MarkUnsynced(with); err != nil {
		return err
	}
	if err := d.Delete(directory); err != nil {
		return err
	}
	return os.Rename(with, directory)
}

// rebuildCannotHelp reports whether an empty directory would fail just the same, or the
// directory is not ours to empty.
func rebuildCannotHelp(err error) bool {
	for _, cause := range []error{
		bytestore.ErrNewerFormat, fs.ErrPermission, syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS, syscall.EMFILE, syscall.ENFILE,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// SaveInterval bounds the changelog tail that is replayed after a crash.
const SaveInterval = 5 * time.Second

// files is one task's open stores, and when they were last written to disk. It belongs to
// the goroutine that has the [Stores].
type files struct {
	observer Observer
	// state is nil while the stores are closed.
	state   *bytestore.State
	savedAt time.Time
	// saveEvery is [SaveInterval], unless snapshots are more frequent: they hold only what has been saved.
	saveEvery time.Duration
}

// saveIfDue starts writing committed state to disk, now and then.
func (f *files) saveIfDue(now time.Time) error {
	if now.Sub(f.savedAt) < f.saveEvery {
		return f.state.Err()
	}
	f.savedAt = now
	f.reportUsage()
	return f.state.FlushEvery(now, 0)
}

// saveSoon makes the next save due at once.
func (f *files) saveSoon() { f.savedAt = time.Time{} }

func (f *files) reportUsage() {
	usage := Usage{DiskBytes: f.state.DiskBytes(), Sizes: map[string]bytestore.Size{}}
	for _, store := range f.state.Stores() {
		usage.Sizes[store.Name] = store.Size()
		if !store.InMemory {
			usage.Position += store.Position.Offset
		}
	}
	f.observer.NoteUsage(usage)
}

func (f *files) close(disk *Disk, directory string) error {
	if f.state == nil {
		return nil
	}
	if f.state.Err() == nil {
		f.reportUsage()
	}
	err := disk.Close(directory, f.state)
	f.state = nil
	return err
}
