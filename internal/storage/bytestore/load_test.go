package bytestore

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/millrace/millrace/internal/base/record"
)

func TestARunYieldsEachKeysLastValueInOrder(t *testing.T) {
	var r run
	for seed := range uint64(36) {
		random := rand.New(rand.NewPCG(seed, 2))
		prefix := bytes.Repeat([]byte{0}, []int{0, 5, 14, 300}[seed%4])
		alphabet := []string{"\x00a\xff", "0123456789", "\x00\x01"}[seed%3]
		want := map[string]string{}
		for n := range random.IntN(3000) {
			id, key, value := uint16(1+random.IntN(2)*256), slices.Clone(prefix), fmt.Append(nil, n)
			for range random.IntN(12) {
				key = append(key, alphabet[random.IntN(len(alphabet))])
			}
			switch random.IntN(500) {
			case 0:
				value = bytes.Repeat(value, runChunkSize)
			case 1, 2, 3:
				value = []byte{}
			}
			want[string(diskKey(nil, id, key))] = strconv.Itoa(n) + string(value)
			if random.IntN(5) == 0 {
				value = nil
				want[string(diskKey(nil, id, key))] = "deleted"
			}
			r.add(id, key, value, int64(n), false)
		}
		keys := slices.Sorted(maps.Keys(want))
		for key, stamped := range r.sorted() {
			got := "deleted"
			if len(stamped) > 0 {
				row := diskRow(key, stamped)
				got = strconv.Itoa(int(row.Time)) + string(row.Value)
			}
			if len(keys) == 0 || string(key) != keys[0] || got != want[keys[0]] {
				t.Fatalf("seed %d: key %q is out of order, or has the wrong value %.20q", seed, key, got)
			}
			keys = keys[1:]
		}
		wantEqual(t, len(keys), 0)
		r.reset()
	}
}

// mirrored keeps each row under "r" and its changelog key, and again under "i".
type mirrored struct{}

func (mirrored) ToChangelog(dst, local []byte) []byte { return append(dst, local[1:]...) }
func (mirrored) HasIndex() bool                       { return true }
func (mirrored) IndexKey(dst, local []byte) []byte    { return append(append(dst, 'i'), local[1:]...) }

func (mirrored) FromChangelog(dst, logged []byte) ([]byte, error) {
	if len(logged) == 0 {
		return nil, errors.New("it is empty")
	}
	return append(append(dst, 'r'), logged...), nil
}

var loadedSpecs = []Spec{logged, {Name: "mirrored", Changelog: "m", Keys: mirrored{}}, {Name: "memory", Changelog: "n", InMemory: true}}

// history is a changelog for each of loadedSpecs, with updates and tombstones in no order.
type history [3][]record.Raw

func newHistory(seed uint64) (h history) {
	random := rand.New(rand.NewPCG(seed, 3))
	for i := range h {
		for offset := range int64(1200) {
			r := record.Raw{Key: fmt.Append(nil, "key-", random.IntN(400)), Time: offset, Offset: offset}
			if random.IntN(5) > 0 {
				r.Value = bytes.Repeat(fmt.Append(nil, offset), random.IntN(250))
			}
			h[i] = append(h[i], r)
		}
	}
	return h
}

// load reads on from the stores' positions, in commits of all sizes, between which flushes start.
func (h history) load(state *State, random *rand.Rand, committed func()) error {
	loader := state.NewLoader()
	defer loader.Close()
	var read [3]int64
	for i, store := range state.Stores() {
		read[i] = store.Position.Offset
	}
	for left := true; left; {
		left = false
		for i, store := range state.Stores() {
			end := min(read[i]+random.Int64N(120), int64(len(h[i])))
			if err := loader.Add(store, h[i][read[i]:end]); err != nil {
				return err
			}
			read[i] = end
			left = left || end < int64(len(h[i]))
		}
		if left && !loader.Full() && random.IntN(6) > 0 {
			continue
		}
		for i, store := range state.Stores() {
			store.Position.Offset = read[i]
		}
		if err := loader.Commit(); err != nil {
			return err
		}
		committed()
		if random.IntN(5) == 0 {
			if err := state.FlushEvery(time.Now(), 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// wantPrefixes checks that each store holds exactly the records that its position claims.
func (h history) wantPrefixes(t *testing.T, state *State) {
	t.Helper()
	for i, store := range state.Stores() {
		prefixes := []string{""}
		if store.Keys != nil {
			prefixes = []string{"r", "i"}
		}
		want := map[string]*record.Raw{}
		for n := range h[i][:store.Position.Offset] {
			for _, prefix := range prefixes {
				want[prefix+string(h[i][n].Key)] = &h[i][n]
			}
		}
		maps.DeleteFunc(want, func(_ string, r *record.Raw) bool { return r.Value == nil })
		for row, err := range store.Scan(Span{}) {
			must(t, err)
			if r := want[string(row.Key)]; r == nil || r.Time != row.Time || !bytes.Equal(r.Value, row.Value) {
				t.Fatalf("at offset %d, store %s has key %q from offset %d", store.Position.Offset, store.Name, row.Key, row.Time)
			}
			got, found, err := store.Get(row.Key)
			must(t, err)
			if !found || got.Time != row.Time {
				t.Fatalf("at offset %d, a get of key %q in store %s differs from a scan", store.Position.Offset, row.Key, store.Name)
			}
			delete(want, string(row.Key))
		}
		wantEqual(t, len(want), 0)
	}
}

// resume opens what a crash or a failure has left, and finishes the load.
func (h history) resume(t *testing.T, fs vfs.FS, finish bool) {
	t.Helper()
	state := mustOpen(t, newTestEngine(t, fs), loadedSpecs...)
	names, err := fs.List("task")
	must(t, err)
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, ingestPrefix) }) {
		t.Errorf("temporary files are left among %v", names)
	}
	h.wantPrefixes(t, state)
	if finish {
		must(t, h.load(state, rand.New(rand.NewPCG(1, 1)), func() {}))
		h.wantPrefixes(t, state)
	}
	must(t, state.Close())
}

func TestALoadLeavesAPrefixAfterACrashAtAnyWrite(t *testing.T) {
	for seed := range uint64(2) {
		h, mem := newHistory(seed), vfs.NewCrashableMem()
		var mu sync.Mutex
		var crashes []vfs.FS
		var opened atomic.Bool
		random := rand.New(rand.NewPCG(seed, 4))
		fs := errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if opened.Load() && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
				mu.Lock()
				defer mu.Unlock()
				// Only a killed process keeps all that was not synced, and a power cut may keep none.
				crashes = append(crashes, mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100 * random.IntN(2), RNG: random}))
			}
			return nil
		}))
		state := mustOpen(t, newTestEngine(t, fs), loadedSpecs...)
		opened.Store(true)
		must(t, h.load(state, rand.New(rand.NewPCG(seed, 5)), func() { h.wantPrefixes(t, state) }))
		if count := state.disk.(*writeBuffer).db.Metrics().Ingest.Count; count < 2 {
			t.Fatalf("only %d runs were ingested", count)
		}
		must(t, state.Close())
		for i, crashed := range crashes {
			h.resume(t, crashed, i%40 == 0)
		}
	}
}

func TestALoadReportsAFailedWriteAndLeavesAPrefix(t *testing.T) {
	h := newHistory(7)
	for _, fault := range []struct {
		kind errorfs.OpKind
		part string
	}{
		{errorfs.OpCreate, ingestPrefix}, {errorfs.OpFileWrite, ingestPrefix}, {errorfs.OpFileSyncData, ingestPrefix},
		{errorfs.OpFileWrite, "task/0"}, {errorfs.OpFileWrite, "MANIFEST"},
	} {
		for _, allowed := range []int64{0, 2} {
			t.Run(fmt.Sprint(fault, allowed), func(t *testing.T) {
				t.Parallel()
				mem := vfs.NewCrashableMem()
				var room atomic.Int64
				room.Store(1 << 40)
				defer room.Store(1 << 40)
				state := mustOpen(t, newTestEngine(t, errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
					if op.Kind == fault.kind && strings.Contains(op.Path, fault.part) && room.Add(-1) < 0 {
						return syscall.ENOSPC
					}
					return nil
				}))), loadedSpecs...)
				room.Store(allowed)
				wantDiskFull(t, h.load(state, rand.New(rand.NewPCG(uint64(allowed), 6)), func() {}))
				wantDiskFull(t, state.Close())
				h.resume(t, mem.CrashClone(vfs.CrashCloneCfg{}), false)
				h.resume(t, mem, true)
			})
		}
	}
}

func TestALoaderShowsNoRowBeforeItsCommitAndRefusesForeignKeys(t *testing.T) {
	h, state := newHistory(1), mustOpen(t, newTestEngine(t, vfs.NewMem()), loadedSpecs...)
	defer state.Close()
	loader := state.NewLoader()
	for i, store := range state.Stores() {
		must(t, loader.Add(store, h[i]))
		for row, err := range store.ScanCommitted(Span{}) {
			must(t, err)
			t.Fatalf("store %s shows key %q", store.Name, row.Key)
		}
	}
	for want, key := range map[string][]byte{"offset 9 has no key": nil, "offset 9 does not fit": {}} {
		if err := loader.Add(state.Stores()[1], []record.Raw{{Key: key, Offset: 9}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	loader.Close()
	h.wantPrefixes(t, state)
}

func TestACheckpointOfLoadedTablesOpensWithAllTheirRows(t *testing.T) {
	h, fs := newHistory(2), vfs.NewMem()
	state := mustOpen(t, newTestEngine(t, fs), loadedSpecs...)
	must(t, h.load(state, rand.New(rand.NewPCG(2, 2)), func() {}))
	db := pebbleOf(state)
	must(t, db.Flush())
	must(t, db.Checkpoint("copy"))
	wantEqual(t, db.FormatMajorVersion(), pebble.FormatColumnarBlocks) // That of the first release.
	must(t, state.Close())
	must(t, fs.RemoveAll("task"))
	copied, err := newTestEngine(t, fs).Open("copy", loadedSpecs, testMemtable)
	must(t, err)
	defer copied.Close()
	wantEqual(t, copied.Stores()[0].Position.Offset, int64(len(h[0])))
	h.wantPrefixes(t, copied)
}

// loadRows loads rows of one size that do not compress, and waits for the compactions that follow.
func loadRows(tb testing.TB, state *State, count, size int, key func(dst []byte, n int) []byte) *pebble.Metrics {
	store, loader := state.Stores()[0], state.NewLoader()
	noise := make([]byte, 1<<20+size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	records := make([]record.Raw, 100)
	err := state.Clear(store)
	for n := 0; n < count && err == nil; n += len(records) {
		for i := range records {
			records[i].Key = key(records[i].Key[:0], n+i)
			records[i].Value = noise[(n+i)*size%(1<<20):][:size]
		}
		err = loader.Add(store, records)
		if loader.Full() {
			err = errors.Join(err, loader.Commit())
		}
	}
	if err := errors.Join(err, loader.Commit()); err != nil {
		tb.Fatal(err)
	}
	loader.Close()
	d := state.disk.(*writeBuffer)
	for {
		d.throttle.compactions.mu.Lock()
		running := d.throttle.compactions.running
		d.throttle.compactions.mu.Unlock()
		if running == 0 {
			return d.db.Metrics()
		}
		<-time.After(throttleRecheck)
	}
}

func TestAscendingRowsAreWrittenOnce(t *testing.T) {
	state := mustOpen(t, newTestEngine(t, vfs.NewMem()), logged)
	defer state.Close()
	const count, size = 20_000, 1000
	total := loadRows(t, state, count, size, func(dst []byte, n int) []byte { return fmt.Appendf(dst, "%08d", n) }).Total()
	if total.TableBytesIngested < count*size || total.TableBytesCompacted > count*size/100 {
		t.Errorf("%d bytes were ingested, and %d compacted", total.TableBytesIngested, total.TableBytesCompacted)
	}
}

// BenchmarkLoad restores one of four tasks on the default budget, with the compactions that follow.
func BenchmarkLoad(b *testing.B) {
	for _, rows := range []struct{ count, size int }{{750_000, 50}, {275_000, 1000}} {
		for _, order := range []string{"numbered", "random"} {
			b.Run(fmt.Sprint(rows.size, "/", order), func(b *testing.B) {
				engine := NewEngine(Config{CacheBytes: 100 << 20})
				defer engine.Close()
				began := cpuTime()
				for b.Loop() {
					state, err := engine.Open(b.TempDir(), []Spec{logged}, 15<<20)
					if err != nil {
						b.Fatal(err)
					}
					total := loadRows(b, state, rows.count, rows.size, func(dst []byte, n int) []byte {
						if order == "random" {
							n = rand.IntN(4 * rows.count)
						}
						return strconv.AppendInt(append(dst, "key-"...), int64(4*n), 10)
					}).Total()
					b.ReportMetric(float64(total.TableBytesCompacted)/float64(total.TableBytesIngested), "rewrites")
					if err := state.Close(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(cpuTime()-began)/float64(b.N*rows.count), "cpu-ns/row")
			})
		}
	}
}

func cpuTime() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return usage.Utime.Nano() + usage.Stime.Nano()
}
