package rank

import (
	"github.com/tidwall/btree"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// gap is the keys from one up to, but not including, another.
type gap struct{ from, to string }

// gapSet remembers ranges of a store's keys that hold no row. Each change of a score leaves a tombstone, which
// a scan must step over until Pebble has compacted it away. Scans keep out of the gaps, and so meet each tombstone once.
//
// It is a cache: forgetting a gap costs time, and changes no result. No two gaps touch.
type gapSet struct {
	tree *btree.BTreeG[gap]
	size int
	// added counts the calls of add, and kept those that were not undone. Undoing can bring back
	// a row that was deleted, so when the two differ no gap can be trusted.
	added int64
	kept  *task.Int64State
}

const (
	// gapOverhead estimates a gap's memory beyond its keys.
	gapOverhead = 64
	// keptGapBytes is never trimmed. Without it a full cache would lose, at each commit, the one gap that matters.
	keptGapBytes = 64 << 10
	// readAhead is how many rows a scan visits at the least, since opening it costs more than they do.
	readAhead = 16
)

func newGapSet(s *task.Step) *gapSet {
	g := &gapSet{
		tree: btree.NewBTreeGOptions(func(a, b gap) bool { return a.from < b.from }, btree.Options{NoLocks: true}),
		kept: s.LocalInt64(0),
	}
	s.Cache(g)
	return g
}

// successor returns the first key after key.
func successor(key []byte) string { return string(key) + "\x00" }

func (g gap) footprint() int { return gapOverhead + len(g.from) + len(g.to) }

func (g *gapSet) insert(empty gap) {
	if empty.from < empty.to {
		g.tree.Set(empty)
		g.size += empty.footprint()
	}
}

func (g *gapSet) remove(old gap) {
	g.tree.Delete(old)
	g.size -= old.footprint()
}

func (g *gapSet) forgetIfUndone() {
	if g.kept.Get() != g.added {
		g.tree.Clear()
		g.size = 0
		g.added = g.kept.Get()
	}
}

// reaching returns the gap that holds a key, or ends just before it.
func (g *gapSet) reaching(key string) (found gap, ok bool) {
	g.forgetIfUndone()
	g.tree.Descend(gap{from: key}, func(before gap) bool {
		found = before
		ok = before.to >= key
		return false
	})
	return found, ok
}

// add notes a gap that overlaps no other.
func (g *gapSet) add(empty gap) {
	if before, ok := g.reaching(empty.from); ok {
		g.remove(before)
		empty.from = before.from
	}
	if after, ok := g.tree.Get(gap{from: empty.to}); ok {
		g.remove(after)
		empty.to = after.to
	}
	g.insert(empty)
	g.added++
	g.kept.Set(g.added)
}

// written notes that a key has a row.
func (g *gapSet) written(key []byte) {
	if around, ok := g.reaching(string(key)); ok && around.to > string(key) {
		g.remove(around)
		g.insert(gap{around.from, string(key)})
		g.insert(gap{successor(key), around.to})
	}
}

// deleted notes that a key has lost its row. Only a gap that ends there grows: no scan may ever come near any other key.
func (g *gapSet) deleted(key []byte) {
	if before, ok := g.reaching(string(key)); ok && before.to == string(key) {
		g.add(gap{before.to, successor(key)})
	}
}

// first returns the first row of a store in a range. It is valid until the store's next Get.
func (g *gapSet) first(store *bytestore.Store, from, to string) (row bytestore.Row, found bool, err error) {
	for {
		if known, ok := g.reaching(from); ok {
			from = known.to
		}
		if from >= to {
			return row, false, nil
		}
		row, found, err = store.Get([]byte(from))
		if found || err != nil {
			return row, found, err
		}
		if err := g.explore(store, from, to); err != nil {
			return row, false, err
		}
	}
}

// explore scans from a key that is in no gap and has no row, and notes the gaps that it finds.
//
// Before a scan yields an uncommitted row, it has already stepped over the tombstones up to the next committed one.
// So it ends only at a committed row, or the same work would be done again.
func (g *gapSet) explore(store *bytestore.Store, from, to string) error {
	g.tree.Ascend(gap{from: from}, func(next gap) bool {
		to = min(to, next.from)
		return false
	})
	var scratch []byte
	visited := 0
	for row, err := range store.Scan(bytestore.Span{From: []byte(from), To: []byte(to)}) {
		if err != nil {
			return err
		}
		g.add(gap{from, string(row.Key)})
		from = successor(row.Key)
		visited++
		if visited < readAhead {
			continue
		}
		if _, committed, err := store.GetCommitted(row.Key, &scratch); committed || err != nil {
			return err
		}
	}
	g.add(gap{from, to})
	return nil
}

// Flush implements [typedstore.Cache].
func (g *gapSet) Flush() error { return nil }

// Dirty implements [typedstore.Cache].
func (g *gapSet) Dirty() (rows, bytes int) { return 0, 0 }

// Size implements [typedstore.Cache].
func (g *gapSet) Size() int { return g.size }

// Trim implements [typedstore.Cache]. The gaps of the oldest windows go first.
func (g *gapSet) Trim(size int) {
	for g.size > max(size, keptGapBytes) {
		oldest, _ := g.tree.Min()
		g.remove(oldest)
	}
}
