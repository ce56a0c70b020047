package recovery_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/ratelimit"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/runtimetest"
)

const (
	input     = runtimetest.Input
	changelog = runtimetest.Changelog
	epoch     = group.MembershipEpoch(1)
)

// coordinator holds one input's committed offset. It completes a rebalance as soon as it is asked to.
type coordinator struct {
	generation int32
	committed  cluster.Committed
	// outdated, if set, is the answer until the next rebalance, as from a coordinator that has been deposed.
	outdated *cluster.Committed
	// afterRead runs after each answer.
	afterRead func()
	// started says that the offset is on record.
	started bool
}

func (c *coordinator) Metadata(context.Context, group.MembershipEpoch, int32) (group.Metadata, error) {
	return group.Metadata{Generation: c.generation}, nil
}

func (c *coordinator) Generation() int32 { return c.generation }

func (c *coordinator) RejoinIfCurrent(group.Metadata) {
	c.generation++
	c.outdated = nil
}

func (c *coordinator) Committed(_ context.Context, inputs []record.TopicPartition) (map[record.TopicPartition]cluster.Committed, error) {
	defer c.afterRead()
	return map[record.TopicPartition]cluster.Committed{inputs[0]: *cmp.Or(c.outdated, &c.committed)}, nil
}

func (c *coordinator) Commit(_ context.Context, _ group.MembershipEpoch, offsets []txn.Offset) error {
	c.committed = offsets[0].Committed
	return nil
}

func (c *coordinator) CheckNeverStarted(_ context.Context, missing []record.TopicPartition) error {
	if c.started && len(missing) > 0 {
		return errors.New("it has had an offset")
	}
	return nil
}

func (c *coordinator) NoteStarted(context.Context, []record.TopicPartition) error {
	c.started = c.committed.At >= 0
	return nil
}

// site is one task's stores, over ten input records and an empty changelog. It is their observer.
type site struct {
	*recovery.Stores
	t           *testing.T
	config      *recovery.Config
	logs        runtimetest.Logs
	coordinator coordinator
	onLag       func(int64)
	restored    recovery.Progress
}

func (s *site) NoteLag(lag int64)               { s.onLag(lag) }
func (s *site) NoteRestore(p recovery.Progress) { s.restored = p }
func (s *site) NoteUsage(recovery.Usage)        {}

func newSite(t *testing.T, committed int64) *site {
	layout, spec := runtimetest.Counting(t)
	dir, err := statedir.Open(t.TempDir(), runtimetest.App)
	apptest.Must(t, err)
	t.Cleanup(func() { apptest.Must(t, dir.Close()) })
	limits := ratelimit.New(0, 0, zap.NewNop())
	limits.Restart(&meta.Control{})
	s := &site{t: t, onLag: func(int64) {}}
	s.coordinator = coordinator{generation: 1, committed: cluster.Committed{At: committed}, afterRead: func() {}}
	s.logs.Append(input, strings.Split("abcdefghij", "")...)
	s.config = &recovery.Config{
		Catalog: &provision.Catalog{Layout: layout, Topics: map[string]cluster.Topic{
			input: {Name: input, Partitions: 1}, changelog: {Name: changelog, Partitions: 1},
		}},
		Disk: &recovery.Disk{
			Engine: runtimetest.NewEngine(t), Dir: dir, ClusterID: "one", WriteBytes: func() int { return runtimetest.WriteBytes },
			Kept: &recovery.Kept{}, Restarting: func() bool { return false },
		},
		Group: &s.coordinator, Offsets: &s.coordinator, History: &s.coordinator, Logs: &s.logs, Limits: limits,
		Permits: make(chan struct{}, 1), TransactionTimeout: time.Minute,
	}
	s.Stores = recovery.NewStores(s.config, spec, &queryserver.Gate{}, s, zap.NewNop())
	t.Cleanup(s.Close)
	return s
}

func (s *site) recover() (offset int64, err error) {
	apptest.Must(s.t, s.Open())
	offsets, err := s.Recover(s.t.Context(), epoch)
	if err != nil {
		return 0, err
	}
	return offsets[0].At, nil
}

func (s *site) keys() string {
	var all strings.Builder
	for row, err := range s.State().Stores()[0].Scan(bytestore.Span{}) {
		apptest.Must(s.t, err)
		all.Write(row.Key)
	}
	return all.String()
}

func (s *site) wantRecovered(offset int64, keys string) {
	s.t.Helper()
	got, err := s.recover()
	apptest.Must(s.t, err)
	if got != offset || s.keys() != keys {
		s.t.Errorf("it recovered to offset %d with keys %q; want %d and %q", got, s.keys(), offset, keys)
	}
}

func TestTheChangelogsEndIsReadAfterTheOffsetsAreStable(t *testing.T) {
	s := newSite(t, 2)
	s.logs.Append(changelog, "a")
	s.coordinator.afterRead = func() { s.logs.Append(changelog, "b") }
	s.wantRecovered(2, "ab")
}

func TestAFirstStartCommitsItsOffsetsAtOnce(t *testing.T) {
	s := newSite(t, -1)
	s.logs.DeleteBefore(input, 4)
	s.wantRecovered(4, "")
	apptest.Equal(t, s.coordinator.committed.At, 4)
}

func TestFilesAreUsedOnlyIfTheyAreAPrefixOfTheChangelog(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*site)
		from   int64
		keys   string
	}{
		"nothing has changed": {func(*site) {}, 2, "abxyz"},
		"a new changelog":     {func(s *site) { s.logs.Recreate(changelog) }, 0, "xyz"},
		"another cluster":     {func(s *site) { s.config.Disk.ClusterID = "two" }, 0, "abxyz"},
		"a reset":             {func(s *site) { s.config.Disk.ResetEpoch = "later" }, 0, "abxyz"},
		"a truncated start":   {func(s *site) { s.logs.DeleteBefore(changelog, 3) }, 3, "yz"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			s.logs.Append(changelog, "a", "b")
			s.wantRecovered(2, "ab")
			s.Close()
			test.change(s)
			s.logs.Append(changelog, "x", "y", "z")
			s.wantRecovered(2, test.keys)
			apptest.Equal(t, s.restored.From, test.from)
		})
	}
}

func TestOffsetsOtherThanTheLastSentAreBelievedOnlyAfterARebalance(t *testing.T) {
	for name, test := range map[string]struct {
		held, answered int64
		generation     int32
	}{
		"the commit passed":                          {held: 8, answered: 8, generation: 1},
		"the commit failed":                          {held: 2, answered: 2, generation: 2},
		"it passed, and the coordinator was deposed": {held: 8, answered: 2, generation: 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			s.wantRecovered(2, "")
			s.NoteSent(s.NewBatch(nil, []task.Offset{{At: 8}}).Offsets)
			s.CommitsEnded(epoch)
			s.coordinator.committed.At = test.held
			s.coordinator.outdated = &cluster.Committed{At: test.answered}
			s.wantRecovered(test.held, "")
			apptest.Equal(t, s.coordinator.generation, test.generation)
		})
	}
}

func TestARecoveryRefusesWhatWouldLoseOrDoubleRecords(t *testing.T) {
	for refusal, change := range map[string]func(*site){
		"counted twice": func(s *site) {
			s.logs.Append(changelog, "a")
			s.coordinator.committed.At = -1
		},
		"it has had an offset": func(s *site) {
			s.wantRecovered(2, "")
			s.coordinator.committed.At = -1
		},
		"lacks records that were committed": func(s *site) {
			apptest.Must(s.t, s.Open())
			entry := s.NewBatch(nil, []task.Offset{{}}).Changelogs[0].Entry
			s.coordinator.committed.Metadata = offsetmeta.Add("", map[string]int64{entry: 3})
			s.logs.Append(changelog, "a", "b")
		},
		"offsets 2-4 of":        func(s *site) { s.logs.DeleteBefore(input, 5) },
		"truncated or replaced": func(s *site) { s.logs.Recreate(input) },
	} {
		t.Run(refusal, func(t *testing.T) {
			s := newSite(t, 2)
			change(s)
			if _, err := s.recover(); !strings.Contains(fmt.Sprint(err), refusal) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestInputThatAnotherOwnerHasCommittedAndPurgedIsNoLoss(t *testing.T) {
	s := newSite(t, 2)
	s.coordinator.afterRead = func() {
		s.coordinator.committed.At = 6
		s.logs.DeleteBefore(input, 6)
	}
	if _, err := s.recover(); !errors.Is(err, recovery.ErrOvertaken) {
		t.Fatalf("got %v", err)
	}
	s.wantRecovered(6, "")
}

func TestAStandbyFollowsPastTheEndThatItFound(t *testing.T) {
	s := newSite(t, 2)
	s.logs.Append(changelog, "a")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s.onLag = func(lag int64) {
		if lag == 0 && s.keys() == "a" {
			s.logs.Append(changelog, "b")
		} else if lag == 0 {
			stop()
		}
	}
	apptest.Must(t, s.Open())
	if err := s.Follow(ctx); !errors.Is(err, context.Canceled) || s.keys() != "ab" {
		t.Errorf("it ended with %v and keys %q", err, s.keys())
	}
}

func TestALargeRestoreShowsAPrefixAndKeepsItWhenItIsStopped(t *testing.T) {
	const records, keySize = 5000, 1000
	s := newSite(t, 2)
	s.config.Disk.WriteBytes = func() int { return 4 << 20 } // A run is more than one batch, and less than the changelog.
	var all strings.Builder
	for n := range records {
		key := fmt.Sprintf("%0*d", keySize, n)
		s.logs.Append(changelog, key)
		all.WriteString(key)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var read int64
	s.onLag = func(lag int64) {
		read = records - lag
		if position := s.State().Stores()[0].Position.Offset; s.keys() != all.String()[:position*keySize] {
			t.Errorf("the standby's rows are not those before its position, %d", position)
		}
		if read > 0 {
			stop()
		}
	}
	apptest.Must(t, s.Open())
	if err := s.Follow(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("it ended with %v", err)
	}
	s.Close()
	s.onLag = func(int64) {}
	s.wantRecovered(2, all.String())
	if s.restored.From < read || s.restored.From == records {
		t.Errorf("the standby stopped at offset %d of %d, and the restore began at %d", read, records, s.restored.From)
	}
}
