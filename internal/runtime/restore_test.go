package runtime_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func TestRestoreEndsPastMarkersAndAnAbortedTail(t *testing.T) {
	s, want := apptest.NewSite(t, 1), counts{}
	countAndStop(s, want, apptest.Times(5, "k"))
	countAndStop(s, want, []string{"k"})
	transaction(s, logged(s, "k", 1000))(kgo.TryAbort)
	kafkatest.ReadAll(t, s.Brokers, changelog(s))
	end := s.Offsets(changelog(s), true)[0]
	var restored restores
	countAndStop(s, want, []string{"k"}, restored.option())
	if report := restored.last(); !report.Done || report.From != 0 || report.Position != end || report.Store != "counts" {
		t.Errorf("the last report is %+v: want the whole of %d offsets", report, end)
	}
}

func TestRestoreWaitsOutAnOpenTransactionBeforeCommittedRecords(t *testing.T) {
	s := apptest.NewSite(t, 1)
	countAndStop(s, counts{}, []string{"k"})
	end := transaction(s, logged(s, "k", 5))
	transaction(s, logged(s, "k", 9))(kgo.TryCommit)
	s.Send("k")
	in := s.StartTapped(counting(s))
	in.Until("the restore", func() bool { return in.Status().State == streams.Restoring })
	awaitRequests(in, kmsg.Fetch, kafkatest.Pass, 5)
	apptest.WantError(t, in.Ready(), "restoring")
	end(kgo.TryAbort)
	s.WantCounts(in, counts{"k": 10})
}

func TestStoppedRestoreResumesWhereTheStoreReallyIs(t *testing.T) {
	s, want, dir := apptest.NewSite(t, 1), counts{}, streams.StateDir(t.TempDir())
	countAndStop(s, want, numbered(300))
	kafkatest.ReadAll(t, s.Brokers, changelog(s))
	half := s.Offsets(changelog(s), true)[0]
	end := transaction(s, logged(s, "blocker", 1))
	var rest []*kgo.Record
	for _, key := range numbered(1000)[300:] {
		rest = append(rest, logged(s, key, 1))
		want[key] = 1
	}
	transaction(s, rest...)(kgo.TryCommit)
	in := s.Start(counting(s), dir)
	in.Until("the first part", func() bool {
		tasks := in.Status().Tasks
		return len(tasks) == 1 && tasks[0].RestoreLag > 0 && tasks[0].RestoreLag <= 702
	})
	in.Stop()
	end(kgo.TryAbort)

	var restored restores
	countAndStop(s, want, numbered(1000), dir, restored.option())
	apptest.Equal(t, []int64{restored.last().From, restored.last().Records}, []int64{half, 700})
}

func TestMembershipOutlastsALongRestoreWhoseProgressSurvivesARebalance(t *testing.T) {
	s, want, slow := apptest.NewSite(t, 1), counts{}, newGate(t)
	countAndStop(s, want, numbered(100))
	var starts atomic.Int32
	in := s.StartTapped(counting(s), streams.OnRestore(func(p streams.StoreProgress) {
		if p.Position == 0 {
			starts.Add(1)
		}
		if p.Done {
			slow.pass()
		}
	}))
	slow.await(in)
	awaitRequests(in, kmsg.Heartbeat, kafkatest.Pass, int(2*kafkatest.ShortSession/(500*time.Millisecond)))
	apptest.Must(t, in.Live())
	s.Start(counting(s)).Runs(0)
	slow.open()
	tally(s, want, numbered(100)...)
	s.WantCounts(in, want)
	in.Runs(1)
	if in.Logged("evicted") || starts.Load() != 1 {
		t.Errorf("the restore began %d times, and the member may have been evicted", starts.Load())
	}
}

func TestStateOfRecreatedTopicsIsRebuiltAndNeverMixed(t *testing.T) {
	t.Parallel()
	for name, newer := range map[string]int{"empty": 0, "past the old offset": 10} {
		t.Run(name, func(t *testing.T) {
			s, dir := apptest.NewSite(t, 1), streams.StateDir(t.TempDir())
			countAndStop(s, counts{}, []string{"old", "old", "k"}, dir)
			s.Delete(s.In, s.Out, changelog(s))
			_, _ = s.Admin.DeleteGroup(t.Context(), s.ID)
			s.Topic("in", 1)
			s.Topic("out", 1)
			want := counts{}
			countAndStop(s, want, numbered(newer))
			if in := countAndStop(s, want, []string{"old", "k"}, dir); !in.Logged("deleted and made again") {
				t.Error("the mismatch was not reported")
			}
		})
	}
}

func TestStateOlderThanTombstonesIsRebuilt(t *testing.T) {
	s, dir := apptest.NewSite(t, 1), streams.StateDir(t.TempDir())
	const keep = 2 * time.Second
	kafkatest.CreateTopic(t, s.Brokers, changelog(s), 1, "cleanup.policy=compact", "retention.ms=-1",
		"segment.ms=100", "min.cleanable.dirty.ratio=0",
		fmt.Sprint("delete.retention.ms=", keep.Milliseconds()))
	want := counts{}
	countAndStop(s, want, []string{"a", "b", "b"}, dir)
	stoppedAt := time.Now()
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: changelog(s), Key: []byte("a")}, logged(s, "b", 2))
	kafkatest.Eventually(t, "the tombstone to expire", func() bool {
		if !kafkatest.Real() { // kfake compacts only when told to.
			return time.Since(stoppedAt) > keep
		}
		kafkatest.Produce(t, s.Brokers, logged(s, "b", 2)) // The cleaner spares the newest segment.
		for _, r := range kafkatest.ReadAll(t, s.Brokers, changelog(s)) {
			if string(r.Key) == "a" {
				return false
			}
		}
		return true
	})
	delete(want, "a")
	if in := countAndStop(s, want, []string{"a", "b"}, dir); !in.Logged("older than the topic keeps tombstones") {
		t.Error("the rebuild was not reported")
	}
}

func TestStateFromBeforeAResetIsNeverUsed(t *testing.T) {
	s, want, dir := apptest.NewSite(t, 1), counts{}, streams.StateDir(t.TempDir())
	countAndStop(s, want, []string{"k"}, dir)
	set := func(key, value string) {
		kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.ID+"-meta", key, value))
	}
	set(meta.EpochKey, `{"version":1,"value":"second"}`)
	var restored restores
	if in := countAndStop(s, want, []string{"k"}, dir, restored.option()); !in.Logged("has been reset") || restored.last().Records == 0 {
		t.Error("the state was not rebuilt")
	}
	set(meta.OperationKey, `{"version":1,"value":"reset"}`)
	apptest.WantError(t, s.Start(counting(s), dir).Failure(), "reset", "begun and not ended")
	set(meta.OperationKey, `{"version":2,"value":{}}`)
	apptest.WantError(t, s.Start(counting(s), dir).Failure(), "version 2", "upgrade")
}

func TestLostChangelogStopsStartup(t *testing.T) {
	s := apptest.NewSite(t, 1)
	countAndStop(s, counts{}, apptest.Times(100, "k"))
	s.Delete(changelog(s))
	apptest.WantError(t, s.Start(counting(s)).Failure(), changelog(s), "has been deleted", "reset")
	if s.Topics().Has(changelog(s)) {
		t.Fatal("the changelog was quietly made again")
	}
	s.Delete(s.ID + "-meta")
	apptest.WantError(t, s.Start(counting(s)).Failure(), changelog(s), "has been deleted")
}

func TestChangelogThatIsEmptiedWhileRunningNeverRestartsTheCounts(t *testing.T) {
	s, want := apptest.NewSite(t, 1), counts{}
	in := s.StartTapped(counting(s), streams.MaintenanceInterval(time.Hour), streams.TransactionTimeout(2*time.Second))
	tally(s, want, "k")
	s.WantCounts(in, want)
	s.Delete(changelog(s))
	kafkatest.CreateTopic(t, s.Brokers, changelog(s), 1, "cleanup.policy=compact")
	s.Send("k")
	// Kafka 4 refuses a write to the old topic's id. Kafka 3 takes it by name, and the instance stops when it sees the offset.
	kafkatest.Eventually(t, "the commit to fail or pass", func() bool { return in.Logged("a commit failed") || s.Committed(s.In, 0) == 2 })
	heartbeats := in.Tap.Count(kmsg.Heartbeat, kafkatest.Pass)
	kafkatest.Eventually(t, "the instance to go on or stop", func() bool {
		return in.Status().State == streams.Failed || in.Tap.Count(kmsg.Heartbeat, kafkatest.Pass) >= heartbeats+2
	})
	_ = in.End()
	if got := apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, s.Out))["k"]; got != s.Committed(s.In, 0) {
		t.Errorf("the count is %d after %d records", got, s.Committed(s.In, 0))
	}
	kafkatest.Produce(t, s.Brokers, logged(s, "other", 1))
	apptest.WantError(t, s.Start(counting(s)).Failure(), changelog(s), "has been deleted")
}

func TestChangelogThatEndsBeforeTheLastCommitIsNotTrusted(t *testing.T) {
	s := apptest.NewSite(t, 1)
	countAndStop(s, counts{}, []string{"k"})
	offsets, err := s.Admin.FetchOffsets(t.Context(), s.ID)
	apptest.Must(t, err)
	offset, _ := offsets.Lookup(s.In, 0)
	_, written := offsetmeta.Decode(offset.Metadata)
	key := "@" + cluster.TopicID(s.Topics()[changelog(s)].ID).String()
	apptest.Equal(t, written.Entries(), map[string]int64{key: 1})

	offset.Metadata = offsetmeta.Add(offset.Metadata, map[string]int64{key: 50})
	apptest.Must(t, s.Admin.CommitAllOffsets(t.Context(), s.ID, kadm.Offsets{s.In: {0: offset.Offset}}))
	apptest.WantError(t, s.Start(counting(s), streams.SessionTimeout(time.Second)).Failure(), changelog(s), "reached 50")
}

func TestStateWithoutOffsetsStopsStartup(t *testing.T) {
	s := apptest.NewSite(t, 1)
	countAndStop(s, counts{}, []string{"k"})
	deleted, err := s.Admin.DeleteOffsets(t.Context(), s.ID, kadm.TopicsSet{s.In: {0: {}}})
	apptest.Must(t, err, deleted.Error())
	apptest.WantError(t, s.Start(counting(s)).Failure(), changelog(s), "no offset", "counted twice")
}

func TestStoreWithNoChangelogIsKeptOnlyWhileItMatchesTheOffsets(t *testing.T) {
	s, dir := apptest.NewSite(t, 1), streams.StateDir(t.TempDir())
	count := func(want int64, options ...streams.Option) *apptest.Instance {
		s.Send("k")
		in := s.Start(counting(s, streams.NoChangelog()), options...)
		s.WantCounts(in, counts{"k": want})
		in.Stop()
		return in
	}
	count(1, dir)
	count(2, dir)
	count(1)
	if !count(1, dir).Logged("starts empty") || s.Topics().Has(changelog(s)) {
		t.Error("want a warning, and no changelog")
	}
}

func TestInMemoryStoreIsRestoredAtEachStart(t *testing.T) {
	s, want, dir := apptest.NewSite(t, 2), counts{}, streams.StateDir(t.TempDir())
	for range 2 {
		tally(s, want, numbered(10)...)
		in := s.Start(counting(s, streams.InMemory()), dir)
		s.WantCounts(in, want)
		in.Stop()
	}
}

func TestDamagedFilesAreRebuiltFromTheChangelog(t *testing.T) {
	t.Parallel()
	flip := func(path string) error {
		data, err := os.ReadFile(path)
		for i := 0; i < len(data)/2; i += 16 {
			data[i] ^= 0xff
		}
		return errors.Join(err, os.WriteFile(path, data, 0o600))
	}
	for name, damage := range map[string]struct {
		files string
		do    func(string) error
	}{
		"flipped table":    {".sst", flip},
		"missing table":    {".sst", os.Remove},
		"cut table":        {".sst", func(path string) error { return os.Truncate(path, 100) }},
		"flipped manifest": {"MANIFEST-", flip},
	} {
		t.Run(name, func(t *testing.T) {
			s, want, root := apptest.NewSite(t, 1), counts{}, t.TempDir()
			countAndStop(s, want, numbered(3000), streams.StateDir(root))
			damaged := 0
			apptest.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
				if name := entry.Name(); err == nil && (strings.HasSuffix(name, damage.files) || strings.HasPrefix(name, damage.files)) {
					err = damage.do(path)
					damaged += 1
				}
				return err
			}))
			var restored restores
			countAndStop(s, want, numbered(3000), streams.StateDir(root), restored.option())
			if damaged == 0 || restored.last().Records < 3000 {
				t.Errorf("after damage to %d files the restore was %+v", damaged, restored.last())
			}
		})
	}
}

func TestFullDiskFailsClearlyAndTheRestoreCompletesOnceThereIsRoom(t *testing.T) {
	s, want, root := apptest.NewSite(t, 1), counts{}, t.TempDir()
	var keys []string
	for range 1500 {
		keys = append(keys, rand.Text()+strings.Repeat("x", 4000))
	}
	countAndStop(s, want, keys)
	var room atomic.Int64
	room.Store(2)
	full := streams.PebbleOptions(func(o *pebble.Options) {
		o.FS = errorfs.Wrap(o.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".sst") && room.Add(-1) < 0 {
				return syscall.ENOSPC
			}
			return nil
		}))
	})
	err := s.Start(counting(s), streams.StateDir(root), full, streams.MemoryBudget(16<<20)).Failure()
	apptest.WantError(t, err, "no space left", filepath.Join(s.ID, "tasks", s.In+"_0"), "counts", "has room")
	room.Store(1 << 40)

	tally(s, want, keys...)
	kafkatest.Eventually(t, "the failed instance to let go of its files", func() bool {
		lock, err := pebble.LockDirectory(filepath.Join(root, s.ID, "tasks", s.In+"_0"), vfs.Default)
		return err == nil && lock.Close() == nil
	})
	in := s.Start(counting(s), streams.StateDir(root))
	s.WantCounts(in, want)
	in.Until("the store's size to show", func() bool { return in.Status().Tasks[0].DiskBytes > 0 })
}
