package recovery

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/storage/snapshot"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/topology"
)

// taskSnapshots ties a task's snapshots to the opening and closing of its files. It belongs to the task's supervisor.
type taskSnapshots struct {
	restore snapshotRestore
	uploads snapshotUploads
	// syncing writes downloaded files to disk, while the task already uses them.
	syncing sync.WaitGroup
	// considered says that the open files have been weighed against the bucket.
	considered bool
	// damaged says that the task's files have been. A snapshot may hold the same damage, so the changelogs are used.
	damaged bool
}

// newTaskSnapshots returns nil for a task that has no snapshots.
func newTaskSnapshots(config *Config, spec topology.Task, logger *zap.Logger) *taskSnapshots {
	shared, disk := config.Snapshots, config.Disk
	if shared == nil || len(restorable(spec)) == 0 {
		return nil
	}
	archive := shared.bucket.Task(disk.ClusterID, spec.ID)
	uploader := snapshot.NewUploader(archive, shared.partBytes, shared.limiter)
	return &taskSnapshots{
		restore: snapshotRestore{
			shared: shared, engine: disk.Engine, spec: spec, archive: archive, distrust: uploader.Distrust, logger: logger,
			judge:      Judge{Logs: config.Logs, ClusterID: disk.ClusterID, ResetEpoch: disk.ResetEpoch, AtLeastOnce: config.AtLeastOnce},
			downloader: snapshot.NewDownloader(archive, disk.Dir.Download(spec.ID)),
		},
		uploads: snapshotUploads{shared: shared, disk: disk, id: spec.ID, archive: archive, uploader: uploader, logger: logger},
	}
}

// close comes before the files close.
func (t *taskSnapshots) close() {
	t.uploads.close()
	t.syncing.Wait()
	t.discardDownload()
	t.considered = false
}

func (t *taskSnapshots) discardDownload() {
	if err := t.restore.downloader.Discard(); err != nil {
		t.restore.logger.Warn("cannot remove the files of a download; the next start does", zap.Error(err))
	}
}

// startFromSnapshot replaces files that have just been opened, if a snapshot would spare some store a rebuild.
// A download that ctx interrupts, as when a standby becomes active, goes on at the next call.
func (s *Stores) startFromSnapshot(ctx context.Context) error {
	t := s.snapshots
	if t == nil || t.considered || t.damaged {
		return nil
	}
	m, err := t.restore.fetch(ctx, s.State().Summary())
	if err != nil {
		return err
	}
	t.considered = true
	defer t.discardDownload()
	if m == nil {
		return nil
	}
	_ = s.files.close(s.config.Disk, s.directory()) // Whatever it fails to write is about to be deleted.
	if err := s.config.Disk.Replace(s.directory(), t.restore.downloader.Dir()); err != nil {
		t.restore.fallBack(err)
		return s.Open()
	}
	s.files.state, err = s.config.Disk.Open(s.directory(), s.spec, s.logger)
	if err != nil {
		return err
	}
	t.syncing.Go(func() {
		if err := statedir.Sync(s.directory()); err != nil {
			s.logger.Warn("cannot write a downloaded snapshot to disk; the next start discards it", zap.Error(err))
		}
	})
	if s.State().Summary().Empty() {
		return nil // Open has refused the files, and has said why.
	}
	t.uploads.uploader.Adopt(m)
	t.restore.shared.locked(func() { t.restore.shared.counts.Restores++ })
	return nil
}

// UploadSnapshots has the recovered stores sent to the bucket now and then, if there is one. Stop does not wait.
func (s *Stores) UploadSnapshots() (stop func()) {
	if s.snapshots == nil {
		return func() {}
	}
	s.snapshots.uploads.start(s.State())
	return s.snapshots.uploads.stop
}
