package snapshots

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/metrics"
)

func TestATaskWithNoStateReplaysOnlyTheTail(t *testing.T) {
	s := newSite(t, 1)
	s.countAndSnapshot(counts{"a": 2, "b": 1, "c": 1}, "a", "a", "b", "c")
	s.Send("a")
	plain := s.Start(s.topology)
	s.WantCounts(plain, counts{"a": 3, "b": 1, "c": 1})
	apptest.Equal(t, plain.Status().Snapshots, streams.SnapshotStatus{})
	plain.Stop()

	var replayed atomic.Int64
	s.Send("a", "b")
	in := s.start(streams.OnRestore(func(p streams.StoreProgress) { replayed.Store(p.Records) }))
	s.WantCounts(in, counts{"a": 4, "b": 2, "c": 1})
	apptest.Equal(t, replayed.Load(), 1)
	wantStart(t, in, 1, 0, "downloaded a snapshot")

	in.Until("an upload", func() bool { return in.Status().Snapshots.Uploads > 0 })
	registry := prometheus.NewPedanticRegistry()
	apptest.Must(t, registry.Register(metrics.NewCollector(in.App)))
	families, err := registry.Gather()
	apptest.Must(t, err)
	positive := map[string]bool{}
	for _, family := range families {
		if name := strings.TrimPrefix(family.GetName(), "millrace_"); strings.Contains(name, "snapshot") {
			m := family.GetMetric()[0]
			positive[name] = m.GetCounter().GetValue()+m.GetGauge().GetValue() > 0
		}
	}
	apptest.Equal(t, positive, map[string]bool{
		"snapshot_uploads_total": true, "snapshot_uploaded_bytes_total": true, "snapshot_failures_total": false,
		"snapshot_restores_total": true, "snapshot_downloaded_bytes_total": true, "snapshot_fallbacks_total": false,
		"task_snapshot_timestamp_seconds": true, "task_snapshot_bytes": true,
	})

	// With snapshots or without, these are all the topics.
	var topics []string
	for _, name := range s.Topics().Names() {
		if suffix, ours := strings.CutPrefix(name, s.ID); ours {
			topics = append(topics, suffix)
		}
	}
	apptest.Equal(t, topics, []string{"-counts-changelog", "-meta", ".in", ".out"})
}

func TestAStandbyStartsFromASnapshotAndTakesOver(t *testing.T) {
	s := newSite(t, 1)
	s.Send("a", "a", "b")
	first := s.start(streams.Standbys(1))
	s.WantCounts(first, counts{"a": 2, "b": 1})
	s.awaitSnapshots(first, 1)
	second := s.start(streams.Standbys(1))
	second.Until("the standby's download", func() bool { return second.Status().Snapshots.Restores > 0 })
	s.Send("a")
	s.WantCounts(first, counts{"a": 3, "b": 1})
	apptest.Equal(t, second.Status().Snapshots.Uploads, 0)
	first.Stop()
	s.Send("a", "b")
	s.WantCounts(second, counts{"a": 4, "b": 2})
	s.awaitSnapshots(second, 1)
	wantStart(t, second, 1, 0)
}

func TestSoundLocalStateIsKeptAndOldSnapshotsAreCollected(t *testing.T) {
	s := newSite(t, 1)
	disk := streams.StateDir(t.TempDir())
	s.Send("a")
	in := s.start(disk)
	sent := int64(1)
	in.Until("the first snapshot to be collected", func() bool {
		s.Send("a")
		sent++
		return in.Status().Snapshots.Uploads > 0 && len(s.objects("manifests/0000000001-")) == 0
	})
	in.Stop()
	s.Send("a")
	in = s.start(disk)
	s.WantCounts(in, counts{"a": sent + 1})
	wantStart(t, in, 0, 0)
	for _, snapshot := range s.list() {
		apptest.Equal(t, snapshot.Problem, "")
	}
}

func TestADownloadIsKeptUnlessItMayNotHaveReachedTheDisk(t *testing.T) {
	s := newSite(t, 1)
	s.countAndSnapshot(counts{"a": 1}, "a")
	root := t.TempDir()
	restart := func(count, restores int64) {
		t.Helper()
		s.Send("a")
		in := s.start(streams.StateDir(root))
		s.WantCounts(in, counts{"a": count})
		wantStart(t, in, restores, 0)
		in.Stop()
	}
	restart(2, 1)
	restart(3, 0)
	apptest.Must(t, statedir.MarkUnsynced(filepath.Join(root, s.ID, "tasks", s.In+"_0")))
	restart(4, 1)
}

func TestAStoreThatIsAddedLaterIsRestoredBesideASnapshot(t *testing.T) {
	s := newSite(t, 1)
	s.countAndSnapshot(counts{"a": 2}, "a", "a")
	s.topology = s.counting("later")
	s.Send("a")
	plain := s.Start(s.topology)
	s.WantCounts(plain, counts{"a": 3})
	plain.Stop()

	s.Send("a")
	in := s.start()
	s.WantCounts(in, counts{"a": 4})
	wantStart(t, in, 1, 0)
	apptest.Equal(t, rows[int64](t, in, "later"), counts{"a": 2})
}
