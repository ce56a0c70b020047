package bytestore

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func openShared(t *testing.T, inMemory bool) (*State, *Store) {
	t.Helper()
	engine := NewEngine(Config{CacheBytes: 1 << 20, FS: vfs.NewMem()})
	t.Cleanup(engine.Close)
	state, err := engine.Open("shared", []Spec{{Name: "other"}, {Name: "rows", InMemory: inMemory}}, 256<<10)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	return state, state.Stores()[1]
}

func commitRows(t *testing.T, state *State, store *Store, rows ...string) {
	t.Helper()
	for _, row := range rows {
		if key, value, present := strings.Cut(row, "="); present {
			store.write([]byte(key), []byte(value), 1)
		} else {
			store.write([]byte(key), nil, 1)
		}
	}
	if err := state.Commit(); err != nil {
		t.Fatal(err)
	}
}

func sharedRows(t *testing.T, store *Store, span Span) (rows []string) {
	for row, err := range store.ScanShared(span) {
		if err != nil {
			t.Error(err)
		}
		rows = append(rows, fmt.Sprintf("%s=%s", row.Key, row.Value))
	}
	return rows
}

func TestSharedScanSeesRecentCommitsAndNothingUncommitted(t *testing.T) {
	for _, inMemory := range []bool{false, true} {
		state, store := openShared(t, inMemory)
		commitRows(t, state, store, "a=1", "b=1", "d=1")
		commitRows(t, state, state.Stores()[0], "c=other")
		if err := state.disk.startFlush(); err != nil {
			t.Fatal(err)
		}
		commitRows(t, state, state.Stores()[0], "b=other")
		commitRows(t, state, store, "b", "c=", "d=2", "e=2")
		store.write([]byte("a"), []byte("uncommitted"), 1)
		if got, want := sharedRows(t, store, Span{}), []string{"a=1", "c=", "d=2", "e=2"}; !slices.Equal(got, want) {
			t.Errorf("in memory %v: got %q, want %q", inMemory, got, want)
		}
		span := Span{From: []byte("b"), To: []byte("e"), Reverse: true}
		if got, want := sharedRows(t, store, span), []string{"d=2", "c="}; !slices.Equal(got, want) {
			t.Errorf("in memory %v: got %q, want %q", inMemory, got, want)
		}
	}
}

func TestSharedScanMissesNoRowWhileTheStoreIsWritten(t *testing.T) {
	state, store := openShared(t, false)
	var committed atomic.Int64
	const rows = 1500
	var reader sync.WaitGroup
	reader.Go(func() {
		for least := int64(0); least < rows && !t.Failed(); {
			least = committed.Load()
			if got := len(sharedRows(t, store, Span{})); int64(got) < least {
				t.Errorf("a scan found %d rows after %d were committed", got, least)
			}
		}
	})
	for i := range rows {
		commitRows(t, state, store, fmt.Sprintf("%05d=%0400d", i, i))
		committed.Add(1)
	}
	reader.Wait()
}

func TestChangeFeedKeepsOnlyTheLatestKeys(t *testing.T) {
	state, store := openShared(t, true)
	commitRows(t, state, store, "unwatched=1")
	wakes := 0
	stop := store.Changes.Watch(func() { wakes++ })
	commitRows(t, state, state.Stores()[0], "other=1")
	commitRows(t, state, store, "a=1", "b")
	if key, kept := store.Changes.Key(1); key != "b" || !kept || store.Changes.End() != 2 || wakes != 1 {
		t.Fatalf("change 1 of %d is %q, %v, after %d wakes", store.Changes.End(), key, kept, wakes)
	}
	long := strings.Repeat("k", changeFeedBytes/2)
	commitRows(t, state, store, long+"1", long+"2")
	_, keptOlder := store.Changes.Key(2)
	if key, _ := store.Changes.Key(3); key != long+"2" || keptOlder {
		t.Errorf("the feed has a key of %d bytes, and the one before it: %v", len(key), keptOlder)
	}
	stop()
	commitRows(t, state, store, "c=1")
	if wakes != 2 {
		t.Errorf("%d wakes, want 2", wakes)
	}
}
