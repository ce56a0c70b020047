package bytestore

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestASmallShareCoversItsMemtablesAndItsWriteBuffer(t *testing.T) {
	for _, share := range []int{256 << 10, 512 << 10, 1 << 20} {
		s := shapeFor(nil, share)
		if used := memtablesHeld*s.memtable + s.writeBuffer; used > share {
			t.Errorf("a database has %d bytes, where its share is %d", used, share)
		}
	}
}

func TestOpenDatabasesTakeTheirFixedMemoryFromABoundedPartOfTheBlockCache(t *testing.T) {
	const cacheBytes, share, rows, others = 8 << 20, 256 << 10, 10_000, 50
	engine := NewEngine(Config{CacheBytes: cacheBytes, FS: vfs.NewMem()})
	t.Cleanup(engine.Close)
	open := func(number int) *State {
		state, err := engine.Open(fmt.Sprint(number), []Spec{{Name: "rows"}}, share)
		must(t, err)
		return state
	}
	reader := open(0)
	t.Cleanup(func() { must(t, reader.Close()) })
	store := reader.Stores()[0]
	for i := range rows {
		must(t, store.Put(fmt.Append(nil, i), make([]byte, 1000), 1))
	}
	must(t, reader.Commit())
	must(t, reader.disk.(*writeBuffer).flushAndWait())
	fillCache := func() int64 {
		for i := range rows {
			_, _, err := store.Get(fmt.Append(nil, i))
			must(t, err)
		}
		return engine.blocks.Size()
	}

	var idle []*State
	for number := 1; number <= others; number++ {
		idle = append(idle, open(number))
	}
	// Together the databases have more fixed memory than the whole cache.
	const room = cacheBytes - cacheBytes/fixedShare
	if cached := fillCache(); cached > room || cached < room/2 {
		t.Errorf("the cache holds %d bytes of blocks, where the open databases should leave nearly %d", cached, room)
	}
	for _, state := range idle {
		must(t, state.Close())
	}
	if cached := fillCache(); cached <= room {
		t.Errorf("the cache holds only %d bytes of blocks after the other databases have closed", cached)
	}
}

func TestAStateKeepsNoCopyOfItsWritesOnceAllAreCommitted(t *testing.T) {
	engine := NewEngine(Config{CacheBytes: 1 << 20, FS: vfs.NewMem()})
	t.Cleanup(engine.Close)
	state, err := engine.Open("task", []Spec{{Name: "rows"}}, 1<<20)
	must(t, err)
	t.Cleanup(func() { must(t, state.Close()) })
	must(t, state.Stores()[0].Put([]byte("key"), make([]byte, 100), 1))
	logged := weak.Make(&state.Log()[0].Value[0])
	must(t, state.Commit())

	runtime.GC()
	if logged.Value() != nil {
		t.Error("the log's copy of a committed value is still alive")
	}
}
