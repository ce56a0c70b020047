package bytestore

import (
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
)

const (
	// loadLogBytes is how much a [Loader] puts in the log of uncommitted writes before it is full.
	loadLogBytes = 2 << 20
	// smallestIngestion is the least that is worth files and syncs of its own, unless the memory holds no more.
	smallestIngestion = 1 << 20
)

// Loader writes changelog records to a state that has no other writer.
//
// It starts in bulk: the rows of stores on disk gather in a run, which a commit sorts and hands to Pebble as
// table files. They skip the log, the write buffer and the memtable, and compactions are held back. After
// [Loader.EndBulk], rows take the way of any other write. Either way, no read sees a row before its commit.
type Loader struct {
	state *State
	// bulk is nil when no store is on disk, and after EndBulk.
	bulk bulkTarget
	run  run
	// limit is the size of a full run.
	limit    int
	indexKey []byte
	// charged is the part of the run that the block cache has been shrunk by.
	charged int
	refund  func()
}

// bulkTarget is a database as a [Loader] sees it. It keeps Pebble's types out of State; see backends.go.
type bulkTarget interface {
	// runLimit returns how much of the database's share of memory a run may take now.
	runLimit() int
	reserveCache(bytes int) (refund func())
	ingestRun(*run, manifest) error
}

// NewLoader returns a loader, which must be closed. Nothing may be uncommitted.
func (s *State) NewLoader() *Loader {
	l := &Loader{state: s, refund: func() {}}
	if s.disk != nil {
		l.bulk = s.disk.(bulkTarget)
		l.limit = l.bulk.runLimit()
		s.SetLoading(true)
	}
	return l
}

// Add copies records of a store's changelog.
func (l *Loader) Add(store *Store, records []record.Raw) error {
	add := store.Restore
	if l.bulk != nil && !store.InMemory {
		add = func(r *record.Raw) error { return l.gather(store, r) }
	}
	for i := range records {
		if err := add(&records[i]); err != nil {
			return err
		}
	}
	l.charge()
	return nil
}

func (l *Loader) gather(store *Store, r *record.Raw) error {
	key, err := store.localKey(r)
	if err != nil {
		return err
	}
	l.run.add(store.id, key, r.Value, r.Time, false)
	if store.keyIndex == nil {
		return nil
	}
	if indexKey := store.keyIndex.IndexKey(l.indexKey[:0], key); indexKey != nil {
		l.indexKey = indexKey
		l.run.add(store.id, indexKey, r.Value, r.Time, true)
	}
	return nil
}

// localKey returns the key of a changelog record's row, which is valid until the store is next used.
func (s *Store) localKey(r *record.Raw) (_ []byte, err error) {
	if r.Key == nil {
		return nil, fmt.Errorf("the record at offset %d has no key, so store %q did not write it", r.Offset, s.Name)
	}
	if s.Keys == nil {
		return r.Key, nil
	}
	s.scratch, err = s.Keys.FromChangelog(s.scratch[:0], r.Key)
	if err != nil {
		return nil, fmt.Errorf("the key at offset %d does not fit store %q: %w", r.Offset, s.Name, err)
	}
	return s.scratch, nil
}

// charge counts the run against the block cache, as a memtable is.
func (l *Loader) charge() {
	if size := l.run.size(); size > l.charged {
		l.refund()
		l.charged = size + runChunkSize
		l.refund = l.bulk.reserveCache(l.charged)
	}
}

// Full reports whether the loader holds as much as it should before a commit.
func (l *Loader) Full() bool {
	return l.state.LogBytes() >= loadLogBytes || l.bulk != nil && l.run.size() >= l.limit
}

// InBulk reports whether larger commits are cheaper, so that the caller should wait until the loader is full.
func (l *Loader) InBulk() bool { return l.bulk != nil }

// Commit makes the added records part of the committed rows, atomically with each store's Position.
func (l *Loader) Commit() error {
	if l.bulk == nil {
		return l.state.Commit()
	}
	defer l.run.reset()
	if l.run.size() < min(smallestIngestion, l.limit) {
		l.moveRunToLog()
		return l.state.Commit()
	}
	if err := l.bulk.ingestRun(&l.run, l.state.manifest()); err != nil {
		return err
	}
	l.limit = l.bulk.runLimit()
	if l.state.LogBytes() == 0 {
		return nil
	}
	return l.state.Commit() // The log has only rows of stores in memory.
}

func (l *Loader) moveRunToLog() {
	stores := map[uint16]*Store{}
	for _, store := range l.state.stores {
		if !store.InMemory {
			stores[store.id] = store
		}
	}
	for id, row := range l.run.added() {
		stores[id].write(row.Key, row.Value, row.Time)
	}
}

// EndBulk frees the run, and lets compactions go on. Rows that are not committed are lost.
func (l *Loader) EndBulk() {
	if l.bulk == nil {
		return
	}
	l.bulk = nil
	l.run = run{}
	l.refund()
	l.state.SetLoading(false)
}

// Close drops the records that are not committed.
func (l *Loader) Close() {
	l.EndBulk()
	l.state.Discard()
}

// runLimit is the share of the write buffer, which a bulk load leaves idle.
func (b *writeBuffer) runLimit() int {
	return min(b.shares.writeBuffer(b.shape), largestRun)
}

func (b *writeBuffer) reserveCache(bytes int) func() { return b.blocks.Reserve(bytes) }

func (b *writeBuffer) ingestRun(r *run, m manifest) error {
	// What the write buffer holds is older than the run, and so is its manifest.
	if err := b.spill(); err != nil {
		return err
	}
	b.forgetKeys()
	return b.ingest(r.sorted(), r.size()/len(r.entries), m)
}
