package bytestore

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
)

// Row is a key with its value and timestamp.
type Row struct {
	Key, Value []byte
	Time       int64
}

// mappedKeyGrowth bounds how much longer a changelog key is than its local key.
const mappedKeyGrowth = 16

// Store is one ordered map of bytes.
type Store struct {
	Spec
	// Position is how much of the changelog the store reflects. Its owner sets
	// it before each Commit.
	Position Position
	// MaxRecordBytes refuses writes that the changelog would. Zero is no limit.
	MaxRecordBytes int
	// Changes tells other goroutines which keys have been committed.
	Changes ChangeFeed

	state    *State
	id       uint16
	memory   tree[Row] // nil when the store is on disk
	pending  pending
	scratch  []byte
	keyIndex KeyIndex
	indexBuf []byte
}

func newStore(state *State, spec Spec) *Store {
	s := &Store{Spec: spec, state: state, pending: newPending()}
	s.keyIndex, _ = spec.Keys.(KeyIndex)
	if spec.InMemory {
		s.memory = newMemory()
	}
	return s
}

// Put copies a row into the log of uncommitted writes. A nil value is empty.
func (s *Store) Put(key, value []byte, time int64) error {
	if value == nil {
		value = []byte{}
	}
	return s.checkedWrite(key, value, time)
}

// Delete logs the removal of a key, at the given time.
func (s *Store) Delete(key []byte, time int64) error { return s.checkedWrite(key, nil, time) }

func (s *Store) checkedWrite(key, value []byte, time int64) error {
	if size := record.WireSize(key, value, nil) + mappedKeyGrowth; s.MaxRecordBytes > 0 && size > s.MaxRecordBytes {
		return &record.TooLargeError{Topic: s.Changelog, Size: size, Limit: s.MaxRecordBytes}
	}
	if time > record.MaxTime {
		return fmt.Errorf("store %q cannot keep the timestamp %d ms, which is after the year 2262: check the timestamp's unit",
			s.Name, time)
	}
	s.write(key, value, max(time, 0))
	return nil
}

// Restore logs a record read from the changelog.
func (s *Store) Restore(r *record.Raw) error {
	key := r.Key
	if key == nil {
		return fmt.Errorf("the record at offset %d has no key, so store %q did not write it", r.Offset, s.Name)
	}
	if s.Keys != nil {
		var err error
		s.scratch, err = s.Keys.FromChangelog(s.scratch[:0], key)
		if err != nil {
			return fmt.Errorf("the key at offset %d does not fit store %q: %w", r.Offset, s.Name, err)
		}
		key = s.scratch
	}
	s.write(key, r.Value, r.Time)
	return nil
}

func (s *Store) write(key, value []byte, time int64) {
	if key == nil {
		key = []byte{}
	}
	arena := &s.state.arena
	key, value = arena.Copy(key), arena.Copy(value)
	s.log(Write{Store: s, Key: key, Value: value, Time: time})
	if s.keyIndex == nil {
		return
	}
	if indexKey := s.keyIndex.IndexKey(s.indexBuf[:0], key); indexKey != nil {
		s.indexBuf = indexKey
		s.log(Write{Store: s, Key: arena.Copy(indexKey), Value: value, Time: time, Derived: true})
	}
}

func (s *Store) log(w Write) {
	state := s.state
	s.pending.writes = append(s.pending.writes, int32(len(state.log)))
	if len(state.log) == cap(state.log) { // Append would grow it by a quarter, and copy far more.
		state.log = slices.Grow(state.log, len(state.log))
	}
	state.log = append(state.log, w)
	state.logBytes += writeOverhead + len(w.Key) + len(w.Value)
}

// Get returns a key's row, uncommitted writes included. The row is read-only,
// and valid until the store's next Get.
func (s *Store) Get(key []byte) (Row, bool, error) {
	if w := s.pending.find(s.state.log, key); w != nil {
		return Row{Key: key, Value: w.Value, Time: w.Time}, w.Value != nil, nil
	}
	if s.memory != nil {
		return s.GetCommitted(key, nil)
	}
	return s.state.disk.getOwn(s.id, key, &s.scratch)
}

// GetCommitted returns a key's committed row, which is read-only and may live in
// *scratch. Any goroutine may call it while the state is open.
func (s *Store) GetCommitted(key []byte, scratch *[]byte) (Row, bool, error) {
	if s.memory != nil {
		row, ok := s.memory.Get(Row{Key: key})
		return row, ok, nil
	}
	return s.state.disk.get(s.id, key, scratch)
}

func (s *Store) applyInMemory(w *Write) {
	if w.Value == nil {
		s.memory.Delete(Row{Key: w.Key})
		return
	}
	// A row of its own, or it would keep a whole arena chunk alive.
	both := append(append(make([]byte, 0, len(w.Key)+len(w.Value)), w.Key...), w.Value...)
	s.memory.Set(Row{Key: both[:len(w.Key):len(w.Key)], Value: both[len(w.Key):], Time: w.Time})
}
