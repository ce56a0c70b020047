package bytestore

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// fillable is a disk on which writes to some files fail while full is set.
type fillable struct {
	mem  *vfs.MemFS
	full atomic.Bool
}

func (f *fillable) fs(part string) vfs.FS {
	return errorfs.Wrap(f.mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if f.full.Load() && op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, part) {
			return syscall.ENOSPC
		}
		return nil
	}))
}

func wantDiskFull(t *testing.T, err error) {
	t.Helper()
	failure, ok := errors.AsType[*Error](err)
	if !ok || failure.Corrupt || failure.Dir != "task" || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		t.Fatalf("got %v, want a full disk in directory task", err)
	}
}

func TestFullDiskIsAnErrorAndLosesOnlyATail(t *testing.T) {
	for _, part := range []string{".sst", "MANIFEST"} {
		t.Run(part, func(t *testing.T) {
			t.Parallel()
			disk := &fillable{mem: vfs.NewCrashableMem()}
			defer disk.full.Store(false)
			state := mustOpen(t, newTestEngine(t, disk.fs(part)), logged)
			must(t, commitBatch(state, 1))
			must(t, pebbleOf(state).Flush())
			disk.full.Store(true)

			var err error
			for n := int64(2); err == nil; n++ {
				err = errors.Join(commitBatch(state, n), state.FlushEvery(time.Now(), 0))
				if n > 10_000 {
					t.Fatal("commits still succeed")
				}
			}
			wantDiskFull(t, err)
			wantDiskFull(t, state.Err())
			_, _, err = state.Stores()[0].GetCommitted([]byte("key-1"), new([]byte))
			wantDiskFull(t, err)
			wantDiskFull(t, state.Close())

			// The failed database may never have closed, and must not keep the directory.
			for _, fs := range []vfs.FS{disk.mem.CrashClone(vfs.CrashCloneCfg{}), disk.mem} {
				reopened := mustOpen(t, newTestEngine(t, fs), logged)
				defer reopened.Close()
				wantEqual(t, wantPrefix(t, reopened), 1)
			}
		})
	}
}

func TestOpenOnAFullDiskFailsAndWorksOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	disk := &fillable{mem: vfs.NewMem()}
	engine := newTestEngine(t, disk.fs(""))
	state := mustOpen(t, engine, logged)
	must(t, commitBatch(state, 1))
	must(t, state.Close())

	disk.full.Store(true)
	_, err := engine.Open("task", []Spec{logged}, testMemtable)
	wantDiskFull(t, err)

	disk.full.Store(false)
	state = mustOpen(t, engine, logged)
	defer state.Close()
	wantEqual(t, wantPrefix(t, state), 1)
}

func rewrite(t *testing.T, fs vfs.FS, path string, change func([]byte) []byte) {
	file, err := fs.Open(path)
	must(t, err)
	data, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close(), fs.Remove(path)))
	data = change(data)
	if data == nil {
		return
	}
	file, err = fs.Create(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = file.Write(data)
	must(t, errors.Join(err, file.Close()))
}

func TestDamagedFileIsReportedOrHarmless(t *testing.T) {
	healthy := vfs.NewCrashableMem()
	state := mustOpen(t, newTestEngine(t, healthy), logged)
	for n := int64(1); n <= 6; n++ {
		must(t, commitBatch(state, n))
		must(t, pebbleOf(state).Flush())
	}
	must(t, state.Close())
	names, err := healthy.List("task")
	must(t, err)

	flip := func(percent int) func([]byte) []byte {
		return func(data []byte) []byte {
			if len(data) > 0 {
				data[(len(data)-1)*percent/100] ^= 0x55
			}
			return data
		}
	}
	damages := map[string]func([]byte) []byte{
		"first byte": flip(0), "early byte": flip(20), "middle byte": flip(50), "late byte": flip(95), "last byte": flip(100),
		"cut":     func(data []byte) []byte { return data[:len(data)/2] },
		"emptied": func([]byte) []byte { return []byte{} },
		"deleted": func([]byte) []byte { return nil },
	}
	reported := 0
	for _, name := range names {
		for how, damage := range damages {
			fs := healthy.CrashClone(vfs.CrashCloneCfg{})
			if _, err := fs.Stat("task/" + name); err != nil {
				continue // The lock file is never synced.
			}
			rewrite(t, fs, "task/"+name, damage)
			engine := newTestEngine(t, fs)
			state, err := engine.Open("task", []Spec{logged}, testMemtable)
			if err == nil {
				_, err = readAll(state.Stores()[0])
				if err == nil {
					wantPrefix(t, state)
				}
				err = errors.Join(err, state.Close())
			}
			if err == nil {
				continue
			}
			reported++
			// Anything but Corrupt would stop the application at every start.
			if failure, ok := errors.AsType[*Error](err); !ok || !failure.Corrupt {
				t.Errorf("%s, %s: not reported as damage: %v", name, how, err)
			}
			must(t, engine.Remove("task"))
			must(t, mustOpen(t, engine, logged).Close())
		}
	}
	if reported < len(damages) {
		t.Errorf("only %d kinds of damage were noticed", reported)
	}
}

func TestADirectoryDeletedBeforeCloseCanBeOpenedAgain(t *testing.T) {
	fs := vfs.NewMem()
	engine := newTestEngine(t, fs)
	state := mustOpen(t, engine, logged)
	must(t, commitBatch(state, 1))
	must(t, fs.RemoveAll("task"))
	if failure, ok := errors.AsType[*Error](state.Close()); !ok || !failure.Corrupt {
		t.Fatalf("Close returned %v, want damage", failure)
	}
	state = mustOpen(t, engine, logged)
	defer state.Close()
	wantEqual(t, wantPrefix(t, state), 0)
}

// Pebble takes a manifest that ends after its first record, which lists tables but no
// sequence number. Their rows are then hidden at first, and later replace newer ones.
func TestAManifestCutAtAnyByteIsReportedOrHarmless(t *testing.T) {
	const batches = 3
	healthy := vfs.NewCrashableMem()
	for n := int64(1); n <= batches; n++ {
		state := mustOpen(t, newTestEngine(t, healthy), logged)
		must(t, commitBatch(state, n))
		must(t, state.Close())
	}
	names, err := healthy.List("task")
	must(t, err)
	slices.Sort(names)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "MANIFEST-") })
	manifest := "task/" + names[len(names)-1]
	info, err := healthy.Stat(manifest)
	must(t, err)
	for size := range info.Size() {
		fs := healthy.CrashClone(vfs.CrashCloneCfg{})
		rewrite(t, fs, manifest, func(data []byte) []byte { return data[:size] })
		state, err := newTestEngine(t, fs).Open("task", []Spec{logged}, testMemtable)
		if err != nil {
			if failure, ok := errors.AsType[*Error](err); strings.Contains(err.Error(), "ends before") && (!ok || !failure.Corrupt) {
				t.Errorf("cut to %d bytes, it is not reported as damage: %v", size, err)
			}
			continue
		}
		position, store := wantPrefix(t, state), state.Stores()[0]
		for i := range 200 { // These change no row, and use up sequence numbers.
			must(t, store.Delete(fmt.Append(nil, "absent-", i), 0))
		}
		must(t, state.Commit())
		must(t, state.FlushEvery(time.Now(), 0))
		wantRows(t, store, rowsAfter(position))
		must(t, state.Close())
	}
}
