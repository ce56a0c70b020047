package bytestore

import (
	"hash/maphash"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// combiner keeps the latest commits in a hash table in front of Pebble. A key that
// changes in every commit then reaches Pebble once a flush, and in a sorted batch,
// which if large becomes a file without passing through a memtable. The batch
// carries the manifest, so the disk still holds an exact prefix.
type combiner struct {
	*disk
	// mu lets any goroutine get. Only the state's own changes the table.
	mu    sync.RWMutex
	table table
	key   []byte
	// manifest describes the table, and is nil when there is nothing to spill.
	manifest *manifest
	commits  int
	// resting counts the commits that skip the table, because scans keep emptying it.
	resting int

	// The table's memory is charged to the block cache, as a memtable's is.
	blocks  *pebble.Cache
	charged int
	refund  func()
}

const restingCommits = 100

func newCombiner(d *disk, blocks *pebble.Cache, limit int) *combiner {
	return &combiner{disk: d, blocks: blocks, table: table{limit: limit, seed: maphash.MakeSeed()}, refund: func() {}}
}

func (c *combiner) get(store uint16, key []byte, scratch *[]byte) (Row, bool, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.find(store, key, scratch, c.disk.get)
}

func (c *combiner) getOwn(store uint16, key []byte, scratch *[]byte) (Row, bool, error) {
	return c.find(store, key, scratch, c.seek)
}

func (c *combiner) find(store uint16, key []byte, scratch *[]byte, onDisk func(key []byte) ([]byte, error)) (Row, bool, error) {
	*scratch = diskKey((*scratch)[:0], store, key)
	err := c.err()
	stamped, found := c.table.get(*scratch)
	if found {
		stamped = append((*scratch)[:0], stamped...)
	} else if err == nil {
		stamped, err = onDisk(*scratch)
	}
	if err != nil || len(stamped) == 0 {
		return Row{}, false, err
	}
	*scratch = stamped
	return diskRow(key, stamped), true, nil
}

func (c *combiner) apply(log []Write, m manifest) error {
	c.closeSeeker()
	if c.resting > 0 {
		c.resting--
		return c.commitLog(c.db.NewBatch(), log, m)
	}
	c.mu.Lock()
	taken := 0
	for taken < len(log) && c.take(&log[taken]) {
		taken++
	}
	c.mu.Unlock()
	c.manifest = &m
	c.commits += 1
	if taken < len(log) {
		return c.spill(log[taken:])
	}
	c.charge()
	return c.err()
}

// take adds a write, unless the table is full.
func (c *combiner) take(w *Write) bool {
	if w.Store.InMemory {
		return true
	}
	c.key = diskKey(c.key[:0], w.Store.id, w.Key)
	value, ok := c.table.set(c.key, stampedSize(w))
	if ok {
		stamp(value, w)
	}
	return ok
}

func (c *combiner) charge() {
	if size := c.table.size(); size != c.charged {
		c.refund()
		c.refund = c.blocks.Reserve(size)
		c.charged = size
	}
}

// spill moves the table to Pebble, together with the rest of the last commit.
func (c *combiner) spill(rest []Write) error {
	if c.manifest == nil {
		return nil
	}
	size := len(c.table.data) + manifestRoom
	for i := range rest {
		size += rowHeader + len(rest[i].Key) + stampedSize(&rest[i])
	}
	batch := c.db.NewBatchWithSize(size)
	for _, r := range c.table.sorted() {
		key, value := c.table.row(r.slot)
		op := reserve(batch, len(key), len(value))
		copy(op.Key, key)
		copy(op.Value, value)
		if err := op.Finish(); err != nil {
			return c.fail(err)
		}
	}
	if err := c.commitLog(batch, rest, *c.manifest); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.table.reset()
	c.manifest = nil
	c.commits = 0
	c.charge()
	return nil
}

func (c *combiner) scan(store uint16, span Span) (rowCursor, error) {
	if c.table.rows > 0 {
		if c.commits == 1 {
			c.resting = restingCommits
		}
		if err := c.spill(nil); err != nil {
			return nil, err
		}
	}
	return c.disk.scan(store, span)
}

func (c *combiner) drop(stores []uint16, m manifest) error {
	if err := c.spill(nil); err != nil {
		return err
	}
	return c.disk.drop(stores, m)
}

func (c *combiner) startFlush() error {
	if err := c.spill(nil); err != nil {
		return err
	}
	return c.disk.startFlush()
}

func (c *combiner) close() error {
	if c.err() == nil {
		_ = c.spill(nil) // A failure sticks, and closing reports it.
	}
	c.refund()
	c.refund = func() {}
	return c.disk.close()
}
