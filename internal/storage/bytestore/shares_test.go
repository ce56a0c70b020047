package bytestore

import (
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestWriteSharesStayWithinTheirTotalAsFailoversAddDatabases(t *testing.T) {
	const total = 64 << 20
	for name, shapeOf := range map[string]func(int) shape{
		"plain":   func(share int) shape { return shapeFor(nil, share) },
		"indexed": func(share int) shape { return shape{memtable: share / 3, writeBuffer: share / 8} },
	} {
		for _, counts := range [][]int{{8}, {1, 8}, {1, 2, 3, 4, 6, 12}} {
			shares := writeShares{total: total}
			var open []shape
			for _, count := range counts {
				for len(open) < count {
					open = append(open, shares.join(shapeOf(total/count)))
				}
				used := 0
				for _, s := range open {
					used += memtablesHeld*s.memtable + shares.writeBuffer(s)
				}
				if used > total || used < total*3/4 {
					t.Errorf("%s, growing by %v: %d databases have %d of %d bytes", name, counts, count, used, total)
				}
			}
		}
	}
}

func TestAnIdleDatabaseGivesItsWriteBufferBackWhenOthersOpen(t *testing.T) {
	const total, rows = 12 << 20, 5000
	engine := NewEngine(Config{CacheBytes: 2 * total, WriteBytes: total, FS: vfs.NewMem()})
	t.Cleanup(engine.Close)
	open := func(number, share int) *State {
		state, err := engine.Open(fmt.Sprint(number), []Spec{{Name: "rows"}}, share)
		must(t, err)
		t.Cleanup(func() { must(t, state.Close()) })
		return state
	}
	first := open(0, total)
	for i := range rows {
		must(t, first.Stores()[0].Put(fmt.Append(nil, i), make([]byte, 1000), 1))
	}
	must(t, first.Commit())
	buffer := &first.disk.(*writeBuffer).table
	before := buffer.size()
	for number := 1; number < 4; number++ {
		open(number, total/4)
	}
	must(t, first.FlushEvery(time.Now(), time.Hour))

	if before <= total/4 || buffer.size() > total/4 {
		t.Errorf("the write buffer went from %d to %d bytes, where a share is %d", before, buffer.size(), total/4)
	}
	for i := range rows {
		if _, found, err := first.Stores()[0].Get(fmt.Append(nil, i)); !found || err != nil {
			t.Fatalf("row %d is gone: %v", i, err)
		}
	}
}
