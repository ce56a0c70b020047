// Package bytestore keeps the bytes of one task's stores.
//
// Committed rows live in Pebble or in memory. Uncommitted writes live in a log
// beside them, which reads see through. Commit moves the log into the committed
// rows together with the changelog positions, so what is on disk is always an
// exact prefix of the changelogs, and an abort has only the log to drop.
//
// The shells open and close states. The engine and the typed stores read and write them.
package bytestore

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
)

// Spec describes one store.
type Spec struct {
	Name     string
	InMemory bool
	// Changelog is the changelog topic, or empty if the store has none.
	Changelog string
	// Keys is nil when the store's keys are its changelog's keys.
	Keys KeyMapping
}

// KeyMapping converts between a store's key order and its changelog's key bytes.
type KeyMapping interface {
	// ToChangelog appends the changelog key for a local key.
	ToChangelog(dst, local []byte) []byte
	// FromChangelog appends the local key for a changelog key.
	FromChangelog(dst, logged []byte) ([]byte, error)
}

// KeyIndex is a [KeyMapping] whose rows can be read in a second order. Each write
// is repeated under an index key, which the changelog never sees.
type KeyIndex interface {
	// HasIndex reports whether the second order is in use.
	HasIndex() bool
	// IndexKey appends the index key for a local key, or returns nil for none.
	IndexKey(dst, local []byte) []byte
}

// Write is one uncommitted write. A nil Value deletes the key.
type Write struct {
	Store      *Store
	Key, Value []byte
	Time       int64
	// Derived marks a write that the changelog never sees, such as that of an index row.
	Derived bool
	kind    writeKind
	// fresh says that the store did not have the key.
	fresh bool
	// previous and sameBucket are the log indexes of the last write before it with
	// its key, and in its key's hash bucket, once indexed.
	previous, sameBucket int32
	hash                 uint32
}

type writeKind uint8

const (
	// rowWrite puts or deletes a row. It is the only kind that reads see before it is committed.
	rowWrite writeKind = iota
	// changelogDelete is a tombstone that leaves the store as it is.
	changelogDelete
	// spanDrop removes the rows from Key up to Value.
	spanDrop
)

func (w *Write) span() Span { return Span{From: w.Key, To: w.Value} }

// writeOverhead estimates the memory of a write beyond its bytes.
const writeOverhead = 96

const keptWrites = 256

// State is the stores of one task. One goroutine at a time may use it, except
// where a method says otherwise.
type State struct {
	// Checkpoint is saved with the next Commit.
	Checkpoint Checkpoint

	disk      database // nil when no store is on disk
	stores    []*Store
	log       []Write
	logBytes  int
	arena     record.Arena
	flushedAt time.Time
	unflushed bool
}

// Checkpoint is what lets the next owner of a directory decide whether to trust it.
type Checkpoint struct {
	Cluster string `json:"cluster"`
	// Epoch is the application's reset epoch.
	Epoch string `json:"epoch"`
	// Inputs holds the input offsets that the state reflects, for stores with
	// no changelog.
	Inputs map[string]Position `json:"inputs,omitempty"`
}

// Position is a place in one partition of one incarnation of a topic.
type Position struct {
	TopicID string `json:"topicId"`
	// Offset is the first offset that is not yet reflected.
	Offset int64 `json:"offset"`
	// LeaderEpoch is that of the record before Offset, if it is known.
	LeaderEpoch record.LeaderEpoch `json:"leaderEpoch,omitzero"`
	// CaughtUp is the last wall time, in Unix milliseconds, at which no older
	// record was left unread. Compaction may since have removed tombstones.
	CaughtUp int64 `json:"caughtUp"`
}

// Stores returns the stores in the order of their specs.
func (s *State) Stores() []*Store { return s.stores }

// Log returns the uncommitted writes, oldest first.
func (s *State) Log() []Write { return s.log }

// LogBytes estimates the memory that uncommitted writes hold.
func (s *State) LogBytes() int { return s.logBytes }

// Err returns the disk failure that has made the state unusable, if any.
func (s *State) Err() error {
	if s.disk == nil {
		return nil
	}
	return s.disk.err()
}

// Undo drops the uncommitted writes from index mark of the log onwards.
func (s *State) Undo(mark int) {
	for i := len(s.log) - 1; i >= mark; i-- {
		w := &s.log[i]
		if w.kind == rowWrite {
			w.Store.pending.forget(w)
		}
		s.logBytes -= writeOverhead + len(w.Key) + len(w.Value)
	}
	clear(s.log[mark:])
	s.log = s.log[:mark]
}

// Discard drops every uncommitted write.
func (s *State) Discard() {
	clear(s.log)
	s.forgetLog()
}

func (s *State) forgetLog() {
	for _, store := range s.stores {
		store.pending.reset()
	}
	s.log = s.log[:0]
	s.logBytes = 0
}

// Commit makes the uncommitted writes part of the committed rows, atomically
// with each store's Position and the Checkpoint.
func (s *State) Commit() error { return s.CommitFirst(len(s.log)) }

// CommitFirst is Commit for the first count writes. The rest move up the log.
func (s *State) CommitFirst(count int) error {
	if s.disk != nil {
		if err := s.disk.apply(s.log[:count], s.manifest()); err != nil {
			return err
		}
		s.unflushed = true
	}
	for i := range count {
		if w := &s.log[i]; w.Store.memory != nil {
			w.Store.applyInMemory(w)
		}
	}
	for _, store := range s.stores {
		store.Changes.publish(store, s.log[:count])
	}
	all := s.log
	s.forgetLog()
	for _, w := range all[count:] {
		w.Store.log(w)
	}
	clear(all[len(s.log):])
	if len(s.log) == 0 { // Or an idle task would keep its last chunk, which no budget counts.
		s.arena = record.Arena{}
	}
	if len(all) < cap(all)/8 && cap(all) > keptWrites { // Or each task would keep room for its largest burst.
		s.log = slices.Clone(s.log)
		for _, store := range s.stores {
			store.pending.buckets = nil
		}
	}
	return nil
}

// Clear empties one store and rewinds its position. Nothing may be uncommitted.
func (s *State) Clear(store *Store) error {
	store.Position = Position{}
	if store.memory != nil {
		store.memory.Clear()
		return nil
	}
	s.unflushed = true
	return s.disk.drop([]uint16{store.id}, s.manifest())
}

// FlushEvery starts writing recent commits to disk if the last such write is
// older than interval. That bounds the changelog tail replayed after a crash.
func (s *State) FlushEvery(now time.Time, interval time.Duration) error {
	if s.disk == nil {
		return nil
	}
	if !s.unflushed || now.Sub(s.flushedAt) < interval {
		return s.disk.fitShare() // An idle state has no commit at which to give memory back.
	}
	s.flushedAt = now
	s.unflushed = false
	return s.disk.startFlush()
}

// SetLoading says whether many rows are being written and none read, as in a restore.
func (s *State) SetLoading(loading bool) {
	if s.disk != nil {
		s.disk.setLoading(loading)
	}
}

// DiskBytes returns the size of the state's files.
func (s *State) DiskBytes() int64 {
	if s.disk == nil || s.disk.err() != nil {
		return 0
	}
	return s.disk.size()
}

// Close writes committed rows to disk and releases the directory.
func (s *State) Close() error {
	if s.disk == nil {
		return nil
	}
	return s.disk.close()
}

func (s *State) manifest() manifest {
	m := manifest{Format: FormatVersion, Checkpoint: s.Checkpoint, Stores: map[string]storeEntry{}}
	m.Checkpoint.Inputs = maps.Clone(s.Checkpoint.Inputs)
	for _, store := range s.stores {
		if store.memory == nil {
			m.Stores[store.Name] = storeEntry{ID: store.id, Changelog: store.Changelog, Position: store.Position}
		}
	}
	return m
}
