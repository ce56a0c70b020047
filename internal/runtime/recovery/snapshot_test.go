package recovery_test

import (
	"os"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/runtimetest"
)

// snapshotSite has recovered the rows a and b, and has a snapshot of them.
type snapshotSite struct {
	*site
	directory string
}

func newSnapshotSite(t *testing.T) snapshotSite {
	s := newSite(t, 2)
	_, spec := runtimetest.Counting(t)
	bucket := objectstore.NewBucket(objectstore.Dir(t.TempDir()), "bucket")
	s.config.Snapshots = recovery.NewSnapshots(recovery.SnapshotConfig{Bucket: bucket, Interval: 10 * time.Millisecond}, "app", 16<<20)
	s.Stores = recovery.NewStores(s.config, spec, &queryserver.Gate{}, s, zap.NewNop())
	t.Cleanup(s.Close)
	s.logs.Append(changelog, "a", "b")
	s.wantRecovered(2, "ab")
	stop := s.UploadSnapshots()
	kafkatest.Eventually(t, "a snapshot", func() bool {
		apptest.Must(t, s.SaveIfDue(time.Now()))
		return s.config.Snapshots.Counts().Uploads > 0
	})
	stop()
	s.Close()
	return snapshotSite{site: s, directory: s.config.Disk.Dir.Task(spec.ID)}
}

func TestASnapshotIsProvedAsLocalStateIs(t *testing.T) {
	for _, c := range []struct {
		name     string
		change   func(snapshotSite)
		want     string
		restores int64
	}{
		{"sound", func(s snapshotSite) { s.logs.DeleteBefore(changelog, 2) }, "abxyz", 1},
		{"truncated and grown again", func(s snapshotSite) { s.logs.Truncate(changelog, 1) }, "axyz", 0},
		{"made again", func(s snapshotSite) { s.logs.Recreate(changelog) }, "xyz", 0},
		{"next records deleted", func(s snapshotSite) { s.logs.DeleteBefore(changelog, 3) }, "yz", 0},
		{"local files were damaged", func(s snapshotSite) { apptest.Must(s.t, s.Delete()) }, "abxyz", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSnapshotSite(t)
			apptest.Must(t, os.RemoveAll(s.directory))
			c.change(s)
			s.logs.Append(changelog, "x", "y", "z")
			s.wantRecovered(2, c.want)
			apptest.Equal(t, s.config.Snapshots.Counts().Restores, c.restores)
		})
	}
}

func TestAnOlderSnapshotDoesNotHideThatCommittedRecordsWereLost(t *testing.T) {
	s := newSnapshotSite(t)
	s.logs.Append(changelog, "c")
	s.wantRecovered(2, "abc")
	s.coordinator.committed.Metadata = s.changelogEnd(3)
	s.Close()
	s.logs.Truncate(changelog, 2)
	s.logs.Append(changelog, "x", "y")
	_, err := s.recover()
	apptest.WantError(t, err, changelog, "has been truncated")
}
