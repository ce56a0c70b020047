package bytestore

import (
	"hash/maphash"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// writeBuffer keeps the latest commits in a hash table in front of Pebble. A key that
// changes in every commit then reaches Pebble once a flush, and in a sorted batch,
// which if large becomes a file without passing through a memtable. The batch
// carries the manifest, so the disk still holds an exact prefix.
type writeBuffer struct {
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
	// shares is nil once the database has closed. Its shape is what it took from them.
	shares *writeShares
	shape  shape
}

const restingCommits = 100

func newWriteBuffer(d *disk, e *Engine, s shape) *writeBuffer {
	return &writeBuffer{
		disk: d, table: table{limit: s.writeBuffer, seed: maphash.MakeSeed()},
		blocks: e.blocks, refund: func() {}, shares: &e.shares, shape: s,
	}
}

// fitShare sizes the table to its share as that is now, and empties one that has outgrown it.
func (b *writeBuffer) fitShare() error {
	if b.shares == nil {
		return nil
	}
	b.table.limit = b.shares.writeBuffer(b.shape)
	if b.table.size() <= b.table.limit {
		return nil
	}
	if err := b.spill(nil); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.table = table{limit: b.table.limit, seed: b.table.seed}
	b.charge()
	return nil
}

func (b *writeBuffer) get(store uint16, key []byte, scratch *[]byte) (Row, bool, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.find(store, key, scratch, b.disk.get)
}

func (b *writeBuffer) getOwn(store uint16, key []byte, scratch *[]byte) (Row, bool, error) {
	return b.find(store, key, scratch, b.seek)
}

func (b *writeBuffer) find(store uint16, key []byte, scratch *[]byte, onDisk func(key []byte) ([]byte, error)) (Row, bool, error) {
	*scratch = diskKey((*scratch)[:0], store, key)
	err := b.err()
	stamped, found := b.table.get(*scratch)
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

func (b *writeBuffer) apply(log []Write, m manifest) error {
	b.closeSeeker()
	if err := b.fitShare(); err != nil {
		return err
	}
	if b.resting > 0 {
		b.resting--
		return b.commitLog(b.db.NewBatch(), log, m)
	}
	b.mu.Lock()
	taken := 0
	for taken < len(log) && b.take(&log[taken]) {
		taken++
	}
	b.mu.Unlock()
	b.manifest = &m
	b.commits += 1
	if taken < len(log) {
		return b.spill(log[taken:])
	}
	b.charge()
	return b.err()
}

// take adds a write, unless the table is full.
func (b *writeBuffer) take(w *Write) bool {
	if w.Store.InMemory {
		return true
	}
	b.key = diskKey(b.key[:0], w.Store.id, w.Key)
	value, ok := b.table.set(b.key, stampedSize(w))
	if ok {
		stamp(value, w)
	}
	return ok
}

func (b *writeBuffer) charge() {
	if size := b.table.size(); size != b.charged {
		b.refund()
		b.refund = b.blocks.Reserve(size)
		b.charged = size
	}
}

// spill moves the table to Pebble, together with the rest of the last commit.
func (b *writeBuffer) spill(rest []Write) error {
	if b.manifest == nil {
		return nil
	}
	size := len(b.table.data) + manifestRoom
	for i := range rest {
		size += rowHeader + len(rest[i].Key) + stampedSize(&rest[i])
	}
	batch := b.db.NewBatchWithSize(size)
	for _, r := range b.table.sorted() {
		key, value := b.table.row(r.slot)
		op := reserve(batch, len(key), len(value))
		copy(op.Key, key)
		copy(op.Value, value)
		if err := op.Finish(); err != nil {
			return b.fail(err)
		}
	}
	if err := b.commitLog(batch, rest, *b.manifest); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.table.reset()
	b.manifest = nil
	b.commits = 0
	b.charge()
	return nil
}

func (b *writeBuffer) scan(store uint16, span Span) (rowCursor, error) {
	if b.table.rows > 0 {
		if b.commits == 1 {
			b.resting = restingCommits
		}
		if err := b.spill(nil); err != nil {
			return nil, err
		}
	}
	return b.disk.scan(store, span)
}

func (b *writeBuffer) drop(stores []uint16, m manifest) error {
	if err := b.spill(nil); err != nil {
		return err
	}
	return b.disk.drop(stores, m)
}

func (b *writeBuffer) startFlush() error {
	if err := b.spill(nil); err != nil {
		return err
	}
	return b.disk.startFlush()
}

func (b *writeBuffer) close() error {
	if b.err() == nil {
		_ = b.spill(nil) // A failure sticks, and closing reports it.
	}
	b.refund()
	b.refund = func() {}
	if b.shares != nil {
		b.shares.leave(b.shape)
		b.shares = nil
	}
	return b.disk.close()
}
