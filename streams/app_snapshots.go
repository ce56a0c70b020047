package streams

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/storage/objectstore"
)

// Snapshots has each active task upload its files to a bucket now and then: in the background, and only
// those that are new. A task that lacks its state then downloads the newest sound snapshot, and replays only
// the tail of its changelogs. Kafka stays the truth. If the bucket is down, or a snapshot is missing, damaged
// or too old, the task logs a warning and rebuilds from its changelogs. docs/operations/snapshots.md has the rules.
func Snapshots(bucket *Bucket) Option {
	core := (*objectstore.Bucket)(bucket)
	return required("Snapshots", core.Store() == nil, func(c *config) { c.Snapshots.Bucket = core })
}

// SnapshotInterval sets how often each task uploads a snapshot, if there are [Snapshots].
// The default is five minutes. Keep it well under the changelogs' delete.retention.ms.
func SnapshotInterval(interval time.Duration) Option {
	return within("SnapshotInterval", interval, 10*time.Millisecond, 24*time.Hour, func(c *config) { c.Snapshots.Interval = interval })
}

// SnapshotRate limits the bytes of [Snapshots] that this instance uploads each second, over
// all its tasks. The default is 50 MiB, and zero is no limit. Downloads have none.
func SnapshotRate(bytesPerSecond int) Option {
	return within("SnapshotRate", bytesPerSecond, 0, math.MaxInt, func(c *config) { c.Snapshots.Rate = bytesPerSecond })
}

// SnapshotStatus counts what an instance has done with [Snapshots] since Run began.
type SnapshotStatus struct {
	// Uploads counts the snapshots published. Failures counts the times that one could not be, or old ones could not be deleted.
	Uploads, Failures, UploadedBytes int64
	// Restores counts the tasks that started from a snapshot. Fallbacks counts those that wanted one, and had to use their changelogs.
	Restores, Fallbacks, DownloadedBytes int64
	// LastError describes the last failure or fallback, for people.
	LastError string
}
