package order

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// A follower's store has these rows, beside those of its timers, which start with 'k' or 't'.
//
//	's' ‖ key                          version ‖ blob position ‖ summary
//	'e' ‖ length of key ‖ key ‖ index  entry
//
// A torn commit under at-least-once can leave a summary without some of its entries: those that the
// commit went on to delete. Its output is whole, so a handler need only get past them.
const (
	summaryPrefix = 's'
	entryPrefix   = 'e'
)

// KeyState is what a follower keeps for one key: a summary, numbered entries, and a timer.
// It is valid for one call of the [Handler].
type KeyState struct {
	Key []byte
	// Summary is empty for a key that has no state.
	Summary []byte
	// Repeated says that the state already reflects the record in hand, as it may after a crash under at-least-once.
	Repeated bool

	follower *Follower
	// position is that of the last record which the state reflects.
	position []byte
}

func (f *Follower) summaryKey(key []byte) []byte {
	f.rowKey = append(append(f.rowKey[:0], summaryPrefix), key...)
	return f.rowKey
}

func (f *Follower) entryKey(key []byte, index int64) []byte {
	f.rowKey = binary.BigEndian.AppendUint64(appendSizedKey(append(f.rowKey[:0], entryPrefix), key), uint64(index))
	return f.rowKey
}

func (f *Follower) load(key []byte) (*KeyState, error) {
	state := &KeyState{Key: key, follower: f}
	row, found, err := f.rows.Get(f.summaryKey(key))
	if err != nil || !found {
		return state, err
	}
	state.position, state.Summary, err = f.parseSummary(bytes.Clone(row.Value))
	return state, err
}

func (f *Follower) parseSummary(rowValue []byte) (position, summary []byte, err error) {
	fields := NewReader(rowValue)
	if fields.Number() != version {
		return nil, nil, f.FormatError()
	}
	position = fields.Blob()
	if !fields.More() {
		return nil, nil, f.FormatError()
	}
	return position, fields.rest, nil
}

// Summaries yields that of every key. Each is valid until the next.
func (f *Follower) Summaries() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for row, err := range f.rows.Scan(bytestore.PrefixSpan([]byte{summaryPrefix})) {
			var summary []byte
			if err == nil {
				_, summary, err = f.parseSummary(row.Value)
			}
			if !yield(summary, err) || err != nil {
				return
			}
		}
	}
}

func (k *KeyState) advanceTo(position []byte) {
	k.Repeated = bytes.Compare(position, k.position) <= 0
	if !k.Repeated {
		k.position = position
	}
}

func (k *KeyState) now() int64 { return k.follower.Step.Scope().Time }

// Save replaces the summary, with one that is not empty.
func (k *KeyState) Save(summary []byte) error {
	f := k.follower
	rowValue := append(AppendBlob([]byte{version}, k.position), summary...)
	return f.rows.Put(f.summaryKey(k.Key), rowValue, k.now())
}

// Clear removes the summary and the timer, once the entries have been deleted.
func (k *KeyState) Clear() error {
	f := k.follower
	if len(k.Summary) == 0 {
		return nil
	}
	if err := f.rows.Delete(f.summaryKey(k.Key), k.now()); err != nil {
		return err
	}
	return f.timers.Remove(string(k.Key))
}

// SetTimer replaces the key's timer.
func (k *KeyState) SetTimer(time int64) error {
	return k.follower.timers.Set(string(k.Key), min(time, record.MaxTime))
}

// Entry returns a copy of an entry, with its time. It returns nil and zero for one that is not there.
func (k *KeyState) Entry(index int64) (entry []byte, time int64, err error) {
	f := k.follower
	row, found, err := f.rows.Get(f.entryKey(k.Key, index))
	if err != nil || !found {
		return nil, 0, err
	}
	return append([]byte{}, row.Value...), row.Time, nil
}

// UnusedIndex returns one that the key has never had, nor any above it. If indexes were used
// again, a torn commit could leave an old summary with new entries.
func (k *KeyState) UnusedIndex() int64 { return k.follower.unusedIndex.Get() }

// PutEntry adds or replaces an entry.
func (k *KeyState) PutEntry(index int64, entry []byte, time int64) error {
	k.follower.unusedIndex.Set(max(k.UnusedIndex(), index+1))
	return k.follower.rows.Put(k.follower.entryKey(k.Key, index), entry, time)
}

// DeleteEntry removes an entry.
func (k *KeyState) DeleteEntry(index int64) error {
	return k.follower.rows.Delete(k.follower.entryKey(k.Key, index), k.now())
}
