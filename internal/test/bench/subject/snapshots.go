package subject

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/streams"
)

// RowBytes is the size of a row of the rewrite topology.
const RowBytes = 1000

// rewrite changes the start of a row, which is made of bytes that do not compress.
func rewrite(_, value, row string) string {
	if row != "" {
		return value + row[len(value):]
	}
	fresh := make([]byte, RowBytes)
	var seed [32]byte
	copy(seed[:], fmt.Sprint(rand.Uint64()))
	_, _ = rand.NewChaCha8(seed).Read(fresh) // It never fails.
	return string(fresh)
}

func (j Job) snapshotOptions() []streams.Option {
	if j.Bucket == "" {
		return nil
	}
	options := []streams.Option{streams.Snapshots(streams.DirBucket(j.Bucket))}
	if j.LeaveSnapshots {
		options = append(options, streams.SnapshotInterval(recovery.SaveInterval), streams.SnapshotRate(0))
	} else if j.SnapshotSeconds > 0 {
		// At the default rate, a round might not end within its phase, which would then be spared some of the cost.
		interval := time.Duration(j.SnapshotSeconds * float64(time.Second))
		options = append(options, streams.SnapshotInterval(interval), streams.SnapshotRate(100<<20))
	}
	return options
}

// finishSnapshots follows the last record. It fails a job whose figures would not be what they claim to be.
func (j Job) finishSnapshots(app *streams.App) error {
	if j.LeaveSnapshots {
		awaitSnapshots(app)
	}
	status := app.Status()
	if status.Snapshots.Failures > 0 {
		return fmt.Errorf("a snapshot failed: %s", status.Snapshots.LastError)
	}
	if j.Variant == FromSnapshot && !j.LeaveSnapshots && status.Snapshots.Restores != int64(len(status.Tasks)) {
		return fmt.Errorf("%d of %d tasks started from a snapshot: %s",
			status.Snapshots.Restores, len(status.Tasks), status.Snapshots.LastError)
	}
	return nil
}

// awaitSnapshots returns once the bucket has the state at rest, or an upload has failed. The harness bounds the wait.
func awaitSnapshots(app *streams.App) {
	time.Sleep(recovery.SaveInterval + time.Second) // The last rows reach the files.
	settle()
	settled := time.Now()
	behind := func(task streams.TaskStatus) bool { return task.SnapshotTime.Before(settled) }
	for status := app.Status(); slices.ContainsFunc(status.Tasks, behind) && status.Snapshots.Failures == 0; status = app.Status() {
		time.Sleep(CommitInterval)
	}
}
