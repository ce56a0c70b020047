package recovery

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/snapshot"
)

// SnapshotConfig is the settings of snapshots. The options of package streams say what each means.
type SnapshotConfig struct {
	// Bucket is nil if there are none.
	Bucket   *objectstore.Bucket
	Interval time.Duration
	// Rate is in bytes a second. Zero is no limit.
	Rate int
}

// SnapshotCounts is what a process has done with snapshots.
type SnapshotCounts struct {
	Uploads, Failures, UploadedBytes     int64
	Restores, Fallbacks, DownloadedBytes int64
	LastError                            string
}

// TaskSnapshot describes a task's newest snapshot, as its owner knows it.
type TaskSnapshot struct {
	// Time is when the snapshot was last found to equal the task's files.
	Time  time.Time
	Bytes int64
}

const (
	// A part is this share of the memory budget, and so many are charged to the budget during an upload.
	// A driver holds the part that it sends, and leaves as much again as garbage.
	partsInBudget, partsCharged = 64, 2
	// downloadsAtOnce is how many tasks of a process download together. More would only delay them all.
	downloadsAtOnce = 4
)

// Snapshots is what the tasks of a process share to upload and download snapshots. It is
// safe for concurrent use. For an application that has none it is nil, and reports zeroes.
type Snapshots struct {
	config    SnapshotConfig
	bucket    *snapshot.Bucket
	partBytes int
	limiter   *rate.Limiter
	// These are semaphores. Tasks upload one at a time, so that only one's deleted files are kept on disk.
	uploading, downloading chan struct{}

	mu     sync.Mutex
	counts SnapshotCounts
	newest map[taskid.ID]TaskSnapshot
	// silentAt is when a download last gave up on a bucket that did not answer.
	silentAt time.Time
}

// NewSnapshots returns nil if there is no bucket.
func NewSnapshots(config SnapshotConfig, application string, memoryBytes int) *Snapshots {
	if config.Bucket == nil {
		return nil
	}
	return &Snapshots{
		config: config, bucket: snapshot.NewBucket(config.Bucket.Store(), application),
		partBytes: min(memoryBytes/partsInBudget, snapshot.LargestPart), limiter: snapshot.NewLimiter(config.Rate),
		uploading: make(chan struct{}, 1), downloading: make(chan struct{}, downloadsAtOnce), newest: map[taskid.ID]TaskSnapshot{},
	}
}

// Counts returns the totals so far.
func (s *Snapshots) Counts() SnapshotCounts {
	if s == nil {
		return SnapshotCounts{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := s.counts
	counts.UploadedBytes = s.bucket.Uploaded.Load()
	counts.DownloadedBytes = s.bucket.Downloaded.Load()
	return counts
}

// Newest returns the zero value for a task that is not uploading here, or has not yet.
func (s *Snapshots) Newest(id taskid.ID) TaskSnapshot {
	if s == nil {
		return TaskSnapshot{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newest[id]
}

// locked runs a function that uses the guarded fields.
func (s *Snapshots) locked(use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use()
}
