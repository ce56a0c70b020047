package bytestore

import (
	"bytes"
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
	return s.checkedWrite(key, notNil(value), time, false)
}

// PutNew is Put for a key that the store is known not to have. If the row is deleted soon, Pebble sees neither write.
// Were the caller wrong, that delete would bring the earlier row back.
func (s *Store) PutNew(key, value []byte, time int64) error {
	return s.checkedWrite(key, notNil(value), time, true)
}

func notNil(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

// Delete logs the removal of a key, at the given time.
func (s *Store) Delete(key []byte, time int64) error { return s.checkedWrite(key, nil, time, false) }

// LogDelete logs a tombstone for the changelog alone. The store keeps the row until [Store.DropSpan] removes it.
func (s *Store) LogDelete(key []byte, time int64) error {
	if err := s.check(key, nil, time); err != nil {
		return err
	}
	s.log(Write{Store: s, Key: s.state.arena.Copy(notNil(key)), Time: max(time, 0), kind: changelogDelete})
	return nil
}

// DropSpan logs the removal of a span's rows from the store alone, at a cost that does not grow with those in Pebble.
// Index rows go only if they are in the span. Reads may find the rows, or older values of them, for some commits
// more, so the caller must not read them again. Rows that are written later stay.
func (s *Store) DropSpan(span Span) {
	if span.To != nil && bytes.Compare(span.From, span.To) >= 0 {
		return
	}
	arena := &s.state.arena
	s.log(Write{Store: s, Key: arena.Copy(span.From), Value: arena.Copy(span.To), Derived: true, kind: spanDrop})
}

func (s *Store) checkedWrite(key, value []byte, time int64, fresh bool) error {
	if err := s.check(key, value, time); err != nil {
		return err
	}
	s.logRow(key, value, max(time, 0), fresh)
	return nil
}

// check refuses a write that the changelog would.
func (s *Store) check(key, value []byte, time int64) error {
	if size := record.WireSize(key, value, nil) + mappedKeyGrowth; s.MaxRecordBytes > 0 && size > s.MaxRecordBytes {
		return &record.TooLargeError{Topic: s.Changelog, Size: size, Limit: s.MaxRecordBytes}
	}
	if time > record.MaxTime {
		return fmt.Errorf("store %q cannot keep the timestamp %d ms, which is after the year 2262: check the timestamp's unit",
			s.Name, time)
	}
	return nil
}

// Restore logs a record read from the changelog.
func (s *Store) Restore(r *record.Raw) error {
	key, err := s.localKey(r)
	if err != nil {
		return err
	}
	s.write(key, r.Value, r.Time)
	return nil
}

// write logs a row that needs no check.
func (s *Store) write(key, value []byte, time int64) { s.logRow(key, value, time, false) }

func (s *Store) logRow(key, value []byte, time int64, fresh bool) {
	arena := &s.state.arena
	key, value = arena.Copy(notNil(key)), arena.Copy(value)
	s.log(Write{Store: s, Key: key, Value: value, Time: time, fresh: fresh})
	if s.keyIndex == nil {
		return
	}
	if indexKey := s.keyIndex.IndexKey(s.indexBuf[:0], key); indexKey != nil {
		s.indexBuf = indexKey
		s.log(Write{Store: s, Key: arena.Copy(indexKey), Value: value, Time: time, Derived: true, fresh: fresh})
	}
}

func (s *Store) log(w Write) {
	state := s.state
	if w.kind == rowWrite {
		s.pending.writes = append(s.pending.writes, int32(len(state.log)))
	}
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
	switch {
	case w.kind == changelogDelete:
	case w.kind == spanDrop:
		s.dropFromMemory(w.span())
	case w.Value == nil:
		s.memory.Delete(Row{Key: w.Key})
	default:
		// A row of its own, or it would keep a whole arena chunk alive.
		both := append(append(make([]byte, 0, len(w.Key)+len(w.Value)), w.Key...), w.Value...)
		s.memory.Set(Row{Key: both[:len(w.Key):len(w.Key)], Value: both[len(w.Key):], Time: w.Time})
	}
}

func (s *Store) dropFromMemory(span Span) {
	var keys [][]byte
	s.memory.Ascend(Row{Key: span.From}, func(row Row) bool {
		inSpan := span.To == nil || bytes.Compare(row.Key, span.To) < 0
		if inSpan {
			keys = append(keys, row.Key)
		}
		return inSpan
	})
	for _, key := range keys {
		s.memory.Delete(Row{Key: key})
	}
}
