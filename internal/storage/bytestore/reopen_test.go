package bytestore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

var logged = Spec{Name: "counts", Changelog: "app-counts-changelog"}

// batchWrites gives the writes of the nth commit. Some outgrow a memtable.
func batchWrites(n int64, write func(key, value []byte)) {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	count := 1 + random.IntN(30)
	if n%17 == 0 {
		count = 400
	}
	for range count {
		key := fmt.Appendf(nil, "key-%d", random.IntN(300))
		if random.IntN(5) == 0 {
			write(key, nil)
		} else {
			write(key, append(fmt.Append(nil, random.Uint64()), bytes.Repeat([]byte{'x'}, 1000)...))
		}
	}
}

// commitBatch writes the nth batch, and makes n the store's position.
func commitBatch(state *State, n int64) (err error) {
	store := state.Stores()[0]
	batchWrites(n, func(key, value []byte) {
		if value == nil {
			err = errors.Join(err, store.Delete(key, n))
		} else {
			err = errors.Join(err, store.Put(key, value, n))
		}
	})
	store.Position = Position{Offset: n}
	state.Checkpoint.Epoch = fmt.Sprint(n)
	return errors.Join(err, state.Commit())
}

func rowsAfter(batches int64) rows {
	values, times := map[string][]byte{}, map[string]int64{}
	for n := int64(1); n <= batches; n++ {
		batchWrites(n, func(key, value []byte) {
			values[string(key)] = value
			times[string(key)] = n
		})
	}
	model := rows{}
	for key, value := range values {
		if value != nil {
			model[key] = rowText(value, times[key])
		}
	}
	return model
}

// wantPrefix checks that a state holds exactly the batches that its position claims.
func wantPrefix(t *testing.T, state *State) int64 {
	t.Helper()
	n := state.Stores()[0].Position.Offset
	wantRows(t, state.Stores()[0], rowsAfter(n))
	if n > 0 {
		wantEqual(t, state.Checkpoint.Epoch, fmt.Sprint(n))
	}
	return n
}

func TestCrashLeavesAnExactPrefixWithItsPosition(t *testing.T) {
	fs := vfs.NewCrashableMem()
	state := mustOpen(t, newTestEngine(t, fs), logged)
	defer state.Close()
	random := rand.New(rand.NewPCG(1, 2))
	var flushed int64
	lostTail := false
	for n := int64(1); n <= 60; n++ {
		must(t, commitBatch(state, n))
		must(t, state.Stores()[0].Put([]byte("uncommitted"), []byte("never on disk"), n))
		switch n % 20 {
		case 7:
			must(t, state.FlushEvery(time.Now(), 0))
		case 13:
			must(t, pebbleOf(state).Flush())
			flushed = n
		}
		state.Discard()
		if n%3 != 0 {
			continue
		}
		crashed := fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random})
		reopened := mustOpen(t, newTestEngine(t, crashed), logged)
		kept := wantPrefix(t, reopened)
		if kept < flushed || kept > n {
			t.Fatalf("a crash after batch %d kept %d batches; %d had been flushed", n, kept, flushed)
		}
		lostTail = lostTail || kept < n
		must(t, reopened.Close())
	}
	if !lostTail {
		t.Error("no crash lost a commit, so none was a test")
	}
}

func TestCloseKeepsWhatWasCommittedAndNothingElse(t *testing.T) {
	engine := newTestEngine(t, vfs.NewMem())
	state := mustOpen(t, engine, logged)
	must(t, commitBatch(state, 1))
	must(t, state.Stores()[0].Put([]byte("uncommitted"), nil, 0))
	must(t, state.Close())

	state = mustOpen(t, engine, logged)
	defer state.Close()
	wantEqual(t, wantPrefix(t, state), 1)
}

func TestStoresAreFoundByNameAndChangelog(t *testing.T) {
	engine := newTestEngine(t, vfs.NewMem())
	kept, removed, moved := Spec{Name: "kept", Changelog: "k"}, Spec{Name: "removed", Changelog: "r"}, Spec{Name: "moved", Changelog: "m"}
	state := mustOpen(t, engine, removed, moved, kept)
	for _, store := range state.Stores() {
		must(t, store.Put([]byte(store.Name), nil, 1))
		store.Position.Offset = 9
	}
	must(t, state.Commit())
	must(t, state.Close())

	moved.Changelog = "another"
	// The second round gives the freed ids to new stores.
	for _, specs := range [][]Spec{{kept, moved}, {kept, {Name: "new"}, removed, moved}} {
		state = mustOpen(t, engine, specs...)
		wantRows(t, state.Stores()[0], rows{"kept": `""@1`})
		wantEqual(t, state.Stores()[0].Position.Offset, 9)
		for _, store := range state.Stores()[1:] {
			wantRows(t, store, nil)
			wantEqual(t, store.Position, Position{})
		}
		must(t, state.Close())
	}
}

func TestClearEmptiesOneStoreAndRewindsIt(t *testing.T) {
	engine := newTestEngine(t, vfs.NewMem())
	state := mustOpen(t, engine, logged, Spec{Name: "other"})
	must(t, state.Stores()[1].Put([]byte("k"), []byte("v"), 1))
	must(t, commitBatch(state, 1))
	must(t, state.Clear(state.Stores()[0]))
	must(t, state.Close())

	state = mustOpen(t, engine, logged, Spec{Name: "other"})
	defer state.Close()
	wantEqual(t, wantPrefix(t, state), 0)
	wantRows(t, state.Stores()[1], rows{"k": `"v"@1`})
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	engine := newTestEngine(t, vfs.NewMem())
	state := mustOpen(t, engine, logged)
	// A later release may give the other members any shape.
	future := fmt.Appendf(nil, `{"format":%d,"stores":[1]}`, FormatVersion+1)
	must(t, pebbleOf(state).Set(diskKey(nil, manifestID, nil), future, pebble.NoSync))
	must(t, state.Close())

	for range 2 {
		_, err := engine.Open("task", []Spec{logged}, testMemtable)
		failure, ok := errors.AsType[*Error](err)
		if !errors.Is(err, ErrNewerFormat) || !ok || failure.Corrupt || !bytes.Contains([]byte(err.Error()), []byte("upgrade")) {
			t.Fatalf("got %v, want a refusal that says to upgrade", err)
		}
	}
}

// pebbleOf returns a state's database, with every commit in it.
func pebbleOf(s *State) *pebble.DB {
	c := s.disk.(*writeBuffer)
	_ = c.spill()
	return c.db
}
