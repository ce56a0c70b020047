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
	// limit bounds the table between commits. The commit that passes it spills the table.
	limit int
	key   []byte
	// dropped holds the spans of Pebble's keys that the next spill deletes, before it writes the table.
	dropped []Span
	// manifest describes the table, and is nil when there is nothing to spill.
	manifest *manifest
	filters  keyFilters

	// The memory of the table, the filters and the database itself is charged to the block cache, as a memtable's is.
	blocks  *pebble.Cache
	charged int
	refund  func()
	// shares is nil once the database has closed. Its shape is what it took from them.
	shares *writeShares
	shape  shape
}

// filterShare is the part of the table's limit that the key filters may take beside it.
const filterShare = 3

func newWriteBuffer(d *disk, e *Engine, s shape) *writeBuffer {
	b := &writeBuffer{
		disk: d, table: table{seed: maphash.MakeSeed()}, filters: newKeyFilters(s.writeBuffer / filterShare),
		blocks: e.blocks, refund: func() {}, shares: &e.shares, shape: s, limit: s.writeBuffer,
	}
	b.charge()
	return b
}

// fitShare sizes the buffer to its share as that is now, and empties a table that has outgrown it.
func (b *writeBuffer) fitShare() error {
	if b.shares == nil {
		return nil
	}
	b.limit = b.shares.writeBuffer(b.shape)
	b.filters.fit(b.limit / filterShare)
	if b.table.size() > b.limit || len(b.table.chunks) > manyChunks || len(b.dropped) > manyDrops {
		return b.spill()
	}
	b.charge()
	return nil
}

// manyDrops bounds the dropped spans that wait for a spill.
const manyDrops = 1000

func (b *writeBuffer) get(store uint16, key []byte, scratch *[]byte) (Row, bool, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.find(store, key, scratch, b.disk.get)
}

func (b *writeBuffer) getOwn(store uint16, key []byte, scratch *[]byte) (Row, bool, error) {
	return b.find(store, key, scratch, func(key []byte) ([]byte, error) {
		if b.filters.excludes(key) {
			return nil, nil
		}
		stamped, err := b.seek(key)
		if err == nil && len(stamped) == 0 {
			err = b.filters.missed(b.disk, store)
		}
		return stamped, err
	})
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
	b.take(log)
	b.manifest = &m
	if err := b.fitShare(); err != nil {
		return err
	}
	return b.err()
}

// take puts a commit's writes in the table.
func (b *writeBuffer) take(log []Write) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range log {
		w := &log[i]
		switch {
		case w.Store.InMemory:
		case w.kind == rowWrite:
			b.key = diskKey(b.key[:0], w.Store.id, w.Key)
			stamp(b.table.set(b.key, stampedSize(w), w.fresh), w)
		case w.kind == spanDrop:
			b.dropSpan(w.Store.id, w.span())
		}
	}
}

func (b *writeBuffer) dropSpan(store uint16, span Span) {
	from, to := diskKey(nil, store, span.From), diskKey(nil, store+1, nil)
	if span.To != nil {
		to = diskKey(nil, store, span.To)
	}
	b.table.removeSpan(from, to)
	b.dropped = append(b.dropped, Span{From: from, To: to})
}

func (b *writeBuffer) charge() {
	if size := b.shape.fixed + b.table.size() + b.filters.size(); size != b.charged {
		b.refund()
		b.refund = b.blocks.Reserve(size)
		b.charged = size
	}
}

// spill moves the table to Pebble.
func (b *writeBuffer) spill() error {
	if b.manifest == nil {
		return nil
	}
	batch := b.db.NewBatchWithSize(b.table.chunkBytes + manifestRoom)
	if err := b.fill(batch); err != nil {
		return b.fail(err)
	}
	if err := b.commit(batch, *b.manifest); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.table.reset()
	b.dropped = nil
	b.manifest = nil
	b.charge()
	return nil
}

// fill puts all that the buffer holds in a batch, and its keys in the filters.
func (b *writeBuffer) fill(batch *pebble.Batch) error {
	for _, span := range b.dropped {
		if err := batch.DeleteRange(span.From, span.To, nil); err != nil {
			return err
		}
	}
	for _, r := range b.table.sorted() {
		key, value := b.table.row(r.slot)
		if len(value) > 0 {
			b.filters.written(key)
		} else if b.filters.excludes(key) {
			continue // The row was made and deleted between two spills.
		}
		op := reserve(batch, len(key), len(value))
		copy(op.Key, key)
		copy(op.Value, value)
		if err := op.Finish(); err != nil {
			return err
		}
	}
	return nil
}

// forgetKeys must come before any write to Pebble that is not a spill, and that adds rows.
func (b *writeBuffer) forgetKeys() { b.filters.forgetAll() }

func (b *writeBuffer) setLoading(loading bool) {
	b.forgetKeys()
	b.disk.setLoading(loading)
}

func (b *writeBuffer) drop(stores []uint16, m manifest) error {
	if err := b.spill(); err != nil {
		return err
	}
	b.forgetKeys()
	return b.disk.drop(stores, m)
}

func (b *writeBuffer) startFlush() error {
	if err := b.spill(); err != nil {
		return err
	}
	return b.disk.startFlush()
}

func (b *writeBuffer) close() error {
	if b.err() == nil {
		_ = b.spill() // A failure sticks, and closing reports it.
	}
	b.refund()
	b.refund = func() {}
	if b.shares != nil {
		b.shares.leave(b.shape)
		b.shares = nil
	}
	return b.disk.close()
}
