package snapshots

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestASnapshotOlderThanTheTombstonesBringsNoDeletedKeyBack(t *testing.T) {
	t.Parallel()
	var s *site
	clean := func() {} // Kafka's cleaner runs by itself.
	if kafkatest.Real() {
		s = siteOf(apptest.SiteOn(t, kafkatest.Brokers(t), 1))
	} else {
		fake := kafkatest.Fake(t)
		s = siteOf(apptest.SiteOn(t, fake.ListenAddrs(), 1))
		clean = fake.Compact
	}
	b := streams.NewBuilder()
	b.Table("rows", text(s.In), streams.ChangelogConfig("delete.retention.ms", "3000"),
		streams.ChangelogConfig("segment.ms", "50"), streams.ChangelogConfig("min.cleanable.dirty.ratio", "0"))
	var err error
	s.topology, err = b.Build()
	apptest.Must(t, err)
	disk := streams.StateDir(t.TempDir())
	s.Send("kept", "deleted")
	in := s.start(disk)
	s.Drained(in, s.In)
	s.awaitSnapshots(in, 1)
	in.Stop()

	// The snapshots stop, as in an outage of the bucket, and the key is deleted.
	in = s.Start(s.topology, disk)
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: s.In, Key: []byte("deleted")})
	s.Drained(in, s.In)
	in.Until("compaction to remove the key and its tombstone", func() bool {
		s.Send("filler") // Only a segment that has been rolled is cleaned.
		s.Drained(in, s.In)
		clean()
		changelog := kafkatest.ReadAll(t, s.Brokers, s.ID+"-rows-changelog")
		return !slices.ContainsFunc(changelog, func(r *kgo.Record) bool { return string(r.Key) == "deleted" })
	})
	in.Stop()

	const reason = "older than the topic keeps tombstones"
	wantProblem(t, s.list()[0], reason)
	in = s.start()
	in.Runs(1)
	apptest.Equal(t, rows[string](t, in, "rows"), map[string]string{"kept": "kept", "filler": "filler"})
	wantStart(t, in, 0, 1, reason)
}

func wantProblem(t *testing.T, snapshot admin.Snapshot, reason string) {
	t.Helper()
	if !strings.Contains(snapshot.Problem, reason) || snapshot.Damaged {
		t.Errorf("the snapshot is listed as %+v; want the problem %q", snapshot, reason)
	}
}

// runWithoutSnapshots lets the changelog grow past the snapshots' offsets, so that those alone cannot tell.
func (s *site) runWithoutSnapshots(key string, from int64, others counts) {
	s.T.Helper()
	in := s.Start(s.topology)
	for i := range int64(3) {
		s.Send(key)
		others[key] = from + i + 1
		s.WantCounts(in, others)
	}
	in.Stop()
}

func TestASnapshotFromBeforeAResetIsNotUsed(t *testing.T) {
	s := newSite(t, 1)
	disk := streams.StateDir(t.TempDir())
	s.Send("a", "a", "a", "a", "a")
	in := s.start(disk)
	s.WantCounts(in, counts{"a": 5})
	s.awaitSnapshots(in, 1)
	in.Stop()
	plan, err := admin.PlanReset(t.Context(), s.App(s.topology), admin.ResetOptions{To: admin.End(), Wait: time.Minute})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))
	s.runWithoutSnapshots("b", 0, counts{"a": 5})

	const reason = "the application has been reset"
	wantProblem(t, s.list()[0], reason)
	s.Send("a")
	in = s.start()
	s.WantCounts(in, counts{"a": 1, "b": 3})
	wantStart(t, in, 0, 1, reason)
	s.awaitSnapshots(in, 1)
	in.Stop()

	// Local state that cannot be used counts as none.
	s.Send("a")
	in = s.start(disk)
	s.WantCounts(in, counts{"a": 2, "b": 3})
	wantStart(t, in, 1, 0)
}

func TestASnapshotFromBeforeASavepointWasRestoredIsNotUsed(t *testing.T) {
	s := newSite(t, 1)
	s.countAndSnapshot(counts{"a": 1}, "a")
	dir := filepath.Join(t.TempDir(), "savepoint")
	_, err := admin.CreateSavepoint(t.Context(), s.App(s.topology), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	s.countAndSnapshot(counts{"a": 3}, "a", "a")
	plan, err := admin.PlanRestore(t.Context(), s.App(s.topology), dir, admin.RestoreOptions{})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))

	// The input after the savepoint is read again, and must be counted on top of the savepoint's rows.
	s.Send("a")
	in := s.start()
	s.WantCounts(in, counts{"a": 4})
	wantStart(t, in, 0, 1, "the application has been reset")
}
