package reuse

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
)

// ledger is an application that keeps one topic in three tables, of which one is in memory.
type ledger struct {
	*apptest.Site
	topology *streams.Topology
	random   *rand.Rand
	rows     map[string]string
}

func newLedger(t *testing.T) *ledger {
	s := apptest.NewSite(t, 1)
	return &ledger{Site: s, random: rand.New(rand.NewPCG(3, 4)), rows: map[string]string{}, topology: build(s, func(b *streams.Builder) {
		changes := b.Stream(text(s.In))
		changes.ToTable("first")
		changes.ToTable("second")
		changes.ToTable("memory", streams.InMemory())
	})}
}

func (l *ledger) start(options ...streams.Option) *apptest.Instance {
	return l.Start(l.topology, append(options, streams.MemoryBudget(16<<20))...)
}

// change commits rounds of writes and deletes of the same keys, so that each key is in several of a restore's runs.
func (l *ledger) change(in *apptest.Instance, rounds int) {
	for range rounds {
		var records []*kgo.Record
		for range 600 {
			key := fmt.Sprint(l.random.IntN(900))
			r := &kgo.Record{Topic: l.In, Key: []byte(key)}
			delete(l.rows, key)
			if kind := l.random.IntN(4); kind > 0 {
				r.Value = letters(l.random, (kind-1)*1500)
				l.rows[key] = string(r.Value)
			}
			records = append(records, r)
		}
		kafkatest.Produce(l.T, l.Brokers, records...)
		l.Drained(in, l.In)
	}
}

func (l *ledger) wantRows(in *apptest.Instance) {
	l.T.Helper()
	in.Runs(1)
	for _, name := range []string{"first", "second", "memory"} {
		table, err := query.From(in.App).KeyValue[string, string](name)
		apptest.Must(l.T, err)
		rows := map[string]string{}
		for next, more := "", true; more; more = next != "" {
			page, err := table.All(l.T.Context(), state.Ascending, query.After(next), query.Limit(1000))
			apptest.Must(l.T, err)
			for _, e := range page.Entries {
				rows[e.Key] = e.Value
			}
			next = page.Next
		}
		apptest.Equal(l.T, rows, l.rows)
	}
}

func wantNoLeftovers(t *testing.T, dir string) {
	t.Helper()
	apptest.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), "ingest-") {
			t.Errorf("%s is left over", path)
		}
		return err
	}))
}

// linkCounter counts the tables that are ingested. It can play a file system that has no hard links.
type linkCounter struct {
	vfs.FS
	links  *atomic.Int32
	refuse bool
}

func (c linkCounter) Link(from, to string) error {
	c.links.Add(1)
	if c.refuse {
		return syscall.ENOTSUP
	}
	return c.FS.Link(from, to)
}

func TestARestoreIngestsUnderAUsersPebbleOptions(t *testing.T) {
	l := newLedger(t)
	in := l.start()
	l.change(in, 5)
	in.Stop()
	for name, tune := range map[string]func(*pebble.Options){
		"the newest format and its compression": func(o *pebble.Options) {
			o.FormatMajorVersion = pebble.FormatNewest
			o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionBalanced })
		},
		"MinLZ": func(o *pebble.Options) {
			o.FormatMajorVersion = pebble.FormatNewest
			o.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.MinLZCompression }
		},
		"the oldest format":  func(o *pebble.Options) { o.FormatMajorVersion = pebble.FormatMinSupported },
		"defaults filled in": func(o *pebble.Options) { o.EnsureDefaults() },
		"few sublevels and small files": func(o *pebble.Options) {
			o.L0CompactionThreshold = 2
			o.L0StopWritesThreshold = 2
			o.TargetFileSizes[0] = 256 << 10
			o.Levels[0].BlockSize = 512
		},
		"no compactions":  func(o *pebble.Options) { o.DisableAutomaticCompactions = true },
		"files in memory": func(o *pebble.Options) { o.FS = vfs.NewMem() },
		"no hard links":   func(o *pebble.Options) { o.FS = linkCounter{FS: o.FS, links: new(atomic.Int32), refuse: true} },
	} {
		t.Log(name)
		var links atomic.Int32
		dir := t.TempDir()
		in := l.start(streams.StateDir(dir), streams.PebbleOptions(func(o *pebble.Options) {
			tune(o)
			o.FS = linkCounter{FS: o.FS, links: &links}
		}))
		l.wantRows(in)
		in.Stop()
		apptest.Equal(t, links.Load() > 0, true)
		wantNoLeftovers(t, dir)
	}
}

func TestARestoreThatIsStoppedGoesOnOverOlderRows(t *testing.T) {
	l := newLedger(t)
	dir := streams.StateDir(t.TempDir())
	in := l.start(dir)
	l.change(in, 2)
	in.Stop()
	in = l.start()
	l.change(in, 5)
	in.Stop()

	var stoppedAt, resumedAt atomic.Int64
	in = l.start(dir, streams.RestoreRate(3000), streams.OnRestore(func(p streams.StoreProgress) {
		if p.Store == "first" && p.From > 0 && p.Position > p.From {
			stoppedAt.Store(p.Position)
		}
	}))
	in.Until("a part of the restore", func() bool { return stoppedAt.Load() > 0 })
	in.Stop()

	in = l.start(dir, streams.OnRestore(func(p streams.StoreProgress) {
		if p.Store == "first" {
			resumedAt.Store(p.From)
		}
	}))
	l.wantRows(in)
	if from := resumedAt.Load(); from != 0 && from < stoppedAt.Load() {
		t.Errorf("the restore went on from offset %d, but had reached %d", from, stoppedAt.Load())
	}
	l.change(in, 1)
	in.Stop()
	in = l.start(dir)
	l.wantRows(in)
	apptest.Equal(t, in.Logged("rebuilding"), false)
}

func TestAStandbyThatLoadedInBulkTakesOver(t *testing.T) {
	l := newLedger(t)
	owner := l.start(streams.Standbys(1))
	l.change(owner, 4)
	standby := l.start(streams.Standbys(1))
	standby.Until("a standby", func() bool { return len(standby.Tasks(streams.Standby)) == 1 })
	l.change(owner, 2)
	owner.Stop()
	l.wantRows(standby)
}
