package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/snapshot"
)

const (
	// firstUploadAfter gives what a task has restored the time to reach its files. It is short, or an
	// instance that restarts more often than the interval would never upload.
	firstUploadAfter = 2 * SaveInterval
	// retryUploadAfter bounds the wait after a failure.
	retryUploadAfter = time.Minute
	// A snapshot stays for so many intervals after the next, up to a limit, for the sake of its downloads.
	graceIntervals, longestGrace = 10, 15 * time.Minute
)

// snapshotUploads sends an active task's files to the bucket, on a goroutine of its own. That
// reads only what has been flushed, so the task's worker has no part in it, and cannot be held up.
type snapshotUploads struct {
	shared  *Snapshots
	disk    *Disk
	id      taskid.ID
	archive *snapshot.Archive
	logger  *zap.Logger

	// cancel and done are those of the last goroutine, and are nil before the first.
	cancel context.CancelFunc
	done   chan struct{}

	// These belong to the goroutine while there is one. Due outlasts it, so that recoveries do not put uploads off.
	uploader *snapshot.Uploader
	due      time.Time
}

func (u *snapshotUploads) start(state *bytestore.State) {
	ctx, cancel := context.WithCancel(context.Background())
	previous, done := u.done, make(chan struct{})
	u.cancel = cancel
	u.done = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		u.run(ctx, state)
	}()
}

// stop does not wait.
func (u *snapshotUploads) stop() {
	if u.cancel != nil {
		u.cancel()
	}
}

// close comes before the stores close. It may wait for the local disk, and never does for the bucket.
func (u *snapshotUploads) close() {
	u.stop()
	if u.done != nil {
		<-u.done
	}
	u.uploader.Adopt(&snapshot.Manifest{}) // The next database may have other files under the same names.
	u.due = time.Time{}
	u.forgetNewest()
}

// forgetNewest follows stop, once the task's snapshots are another instance's to report.
func (u *snapshotUploads) forgetNewest() {
	u.shared.locked(func() { delete(u.shared.newest, u.id) })
}

func (u *snapshotUploads) run(ctx context.Context, state *bytestore.State) {
	interval := u.shared.config.Interval
	if u.due.IsZero() {
		u.due = time.Now().Add(min(interval, firstUploadAfter))
	}
	for {
		if !wake.Sleep(ctx, time.Until(u.due)) {
			return
		}
		select {
		case u.shared.uploading <- struct{}{}:
		case <-ctx.Done():
			return
		}
		began := time.Now()
		err := u.uploadAndCollect(ctx, state)
		<-u.shared.uploading
		if ctx.Err() != nil {
			return
		}
		u.due = began.Add(interval)
		if err != nil {
			u.due = time.Now().Add(min(interval, retryUploadAfter))
			u.reportFailure(err)
		}
	}
}

func (u *snapshotUploads) reportFailure(err error) {
	u.logger.Warn("cannot bring the task's snapshots up to date; processing goes on, and it will be tried again",
		zap.Stringer("bucket", u.shared.config.Bucket), zap.Error(err))
	u.shared.locked(func() {
		u.shared.counts.Failures++
		u.shared.counts.LastError = fmt.Sprintf("task %s: %v", u.id, err)
	})
}

func (u *snapshotUploads) uploadAndCollect(ctx context.Context, state *bytestore.State) error {
	dir := u.disk.Dir.Upload(u.id)
	published, err := u.upload(ctx, state, dir)
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil || !published {
		return err
	}
	if err := u.archive.Collect(ctx, min(graceIntervals*u.shared.config.Interval, longestGrace)); err != nil {
		return fmt.Errorf("delete old snapshots: %w", err)
	}
	return nil
}

func (u *snapshotUploads) upload(ctx context.Context, state *bytestore.State, dir string) (published bool, _ error) {
	taken := time.Now()
	if err := state.LinkFiles(dir); err != nil {
		return false, fmt.Errorf("make a checkpoint: %w", err)
	}
	summary, err := u.disk.Engine.Summarize(dir)
	if err != nil {
		return false, fmt.Errorf("read the checkpoint: %w", err)
	}
	// The files can still be those from before a reset, if nothing has been flushed since.
	if summary.Empty() || foreignReason(summary.Checkpoint, u.disk.ClusterID, u.disk.ResetEpoch) != "" {
		return false, nil
	}
	release := u.disk.Engine.Reserve(partsCharged * u.shared.partBytes)
	defer release()
	m, published, err := u.uploader.Upload(ctx, dir, summary, taken)
	if err != nil {
		return false, err
	}
	u.shared.locked(func() {
		if ctx.Err() == nil {
			u.shared.newest[u.id] = TaskSnapshot{Time: taken, Bytes: m.Bytes()}
		}
		if published {
			u.shared.counts.Uploads++
		}
	})
	return published, nil
}
