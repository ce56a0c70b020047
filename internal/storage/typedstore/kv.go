// Package typedstore is the write-back layer: typed, decoded values above a store's
// bytes. A hot key is encoded and forwarded once a commit, not once a record.
package typedstore

import (
	"fmt"
	"iter"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// Scope is what the stores of one task share.
type Scope struct {
	// Time is the timestamp of the work in hand.
	Time int64
	// WriteThrough makes every write go straight to bytes and downstream, with no
	// decoded value kept, so that the task can undo it.
	WriteThrough bool
	// UnrecoverableWrites grows whenever something changes that the task could not undo.
	UnrecoverableWrites uint64
}

// Stamped is a stored value with its timestamp.
type Stamped[V any] struct {
	Value V
	Time  int64
}

// Listener receives a store's changes.
type Listener[K, V any] struct {
	Emit func(record.Change[K, V]) error
	// Each forwards every update, not just each key's last before a flush.
	Each bool
	// Old fills in the old value of each change.
	Old bool
}

// KV is a typed key-value store with a write-back cache. It exports no field,
// because the public state.KeyValue is defined as this struct.
type KV[K, V any] struct {
	listener Listener[K, V]
	keys     Codec[K]
	values   Codec[V]
	bytes    *bytestore.Store
	scope    *Scope
	entries  map[string]*Entry[K, V]
	// dirty is in order of latest write. Rewritten entries leave nil behind.
	dirty      []*Entry[K, V]
	dirtyCount int
	spilled    int // dirty[:spilled] is already in bytes
	size       int
	keyBuf     []byte
	valueBuf   []byte
	// expiry is nil unless rows have a time to live.
	expiry        Expiry
	skipTransient bool
}

// Expiry follows the age of a store's rows. Keys are encoded.
type Expiry interface {
	// Written is told of each change to a row, before it is forwarded.
	Written(key string, present bool, time int64) error
	// Expired reports whether reads must pass over a row that is not yet removed.
	Expired(key string, time int64) (bool, error)
}

// Entry is a row opened for editing.
type Entry[K, V any] struct {
	// Value may be changed in place, if Save follows.
	Value   V
	Time    int64
	Present bool

	decoded bool // Value is current
	hasOld  bool
	unborn  bool  // bytes are known to have no such row
	used    bool  // since the last sweep
	slot    int32 // one more than the index in dirty; zero when clean
	size    int32 // of the value's bytes, when last seen
	key     K     // only if the type is flat
	raw     string
	old     V
	encoded []byte // current bytes, kept only for types that are copied through them
	headers []serde.Header
}

// NewKV returns a typed view of bytes.
func NewKV[K, V any](bytes *bytestore.Store, scope *Scope, keys Codec[K], values Codec[V]) *KV[K, V] {
	return &KV[K, V]{bytes: bytes, scope: scope, keys: keys, values: values, entries: map[string]*Entry[K, V]{}}
}

// Listen sends the store's changes to l. Call it before the store is used. Once
// Each is set, it stays set.
func (s *KV[K, V]) Listen(l Listener[K, V]) {
	l.Each = l.Each || s.listener.Each
	s.listener = l
}

// Expire puts the store's rows under an expiry. Call it before the store is used.
func (s *KV[K, V]) Expire(e Expiry) { s.expiry = e }

// SkipTransientRows spares the changelog the tombstone of a row that Edit found
// absent, and that is removed again before it is written.
func (s *KV[K, V]) SkipTransientRows() { s.skipTransient = true }

// DecodeKey is the inverse of EncodeKey.
func (s *KV[K, V]) DecodeKey(data []byte) (K, error) {
	key, err := s.keys.Decode(data)
	return key, s.describe("decode a key", err)
}

// EncodeKey returns the bytes by which a key is ordered.
func (s *KV[K, V]) EncodeKey(key K) ([]byte, error) {
	data, err := s.keys.Encode(nil, key)
	return data, s.describe("encode a key", err)
}

// CopyValue returns a value that the store may own.
func (s *KV[K, V]) CopyValue(value V) (V, error) {
	value, err := s.values.Copy(value)
	return value, s.describe("copy a value", err)
}

// Scope returns the scope of the store's task.
func (s *KV[K, V]) Scope() *Scope { return s.scope }

func (s *KV[K, V]) describe(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %q: %s: %w", s.bytes.Name, what, err)
}

// entry finds or makes a key's entry. Without load, a new one is left absent.
func (s *KV[K, V]) entry(key K, load bool) (*Entry[K, V], error) {
	var err error
	s.keyBuf, err = s.keys.Encode(s.keyBuf[:0], key)
	if err != nil {
		return nil, s.describe("encode a key", err)
	}
	if e := s.entries[string(s.keyBuf)]; e != nil {
		e.used = true
		return e, nil
	}
	e := &Entry[K, V]{raw: string(s.keyBuf), decoded: true}
	if s.keys.flat && s.listener.Emit != nil {
		// Never the caller's strings, which may be slices of a much longer one.
		e.key = key
		if text, ok := any(&e.key).(*string); ok && *text == e.raw {
			*text = e.raw // One copy is one cache miss fewer at each flush.
		} else {
			e.key, err = s.keys.Decode(s.keyBuf)
			if err != nil {
				return nil, s.describe("decode a key", err)
			}
		}
	}
	if load {
		if err := s.load(e); err != nil {
			return nil, err
		}
	}
	if !s.scope.WriteThrough {
		s.entries[e.raw] = e
		s.size += footprint(e)
	}
	return e, nil
}

func (s *KV[K, V]) load(e *Entry[K, V]) error {
	row, found, err := s.bytes.Get(s.keyBuf)
	if err != nil || !found {
		e.unborn = true
		return err
	}
	e.Time = row.Time
	e.Present = true
	e.size = int32(len(row.Value))
	if s.values.clone == nil {
		e.encoded = append([]byte{}, row.Value...)
		e.decoded = false
		return nil
	}
	e.Value, err = s.values.Decode(row.Value)
	return s.describe("decode a stored value", err)
}

// copyOf returns an entry's value for someone else to keep.
func (s *KV[K, V]) copyOf(e *Entry[K, V]) (V, error) {
	if s.values.clone != nil {
		return s.values.clone(e.Value), nil
	}
	data, err := s.encode(e)
	if err != nil {
		return e.Value, err
	}
	value, err := s.values.Decode(data)
	return value, s.describe("decode a stored value", err)
}

func (s *KV[K, V]) encode(e *Entry[K, V]) (data []byte, err error) {
	if e.encoded != nil {
		return e.encoded, nil
	}
	s.valueBuf, err = s.values.Encode(s.valueBuf[:0], e.Value)
	if err != nil {
		return nil, s.describe("encode a value", err)
	}
	if s.values.clone == nil {
		e.encoded = append([]byte{}, s.valueBuf...)
	}
	return s.valueBuf, nil
}

// Get returns a copy of a key's value.
func (s *KV[K, V]) Get(key K) (row Stamped[V], found bool, err error) {
	e, err := s.entry(key, true)
	if err != nil || !e.Present {
		return row, false, err
	}
	if s.expiry != nil {
		if expired, err := s.expiry.Expired(e.raw, e.Time); err != nil || expired {
			return row, false, err
		}
	}
	row.Time = e.Time
	row.Value, err = s.copyOf(e)
	return row, err == nil, err
}

// Edit opens a key's row for Save or Remove, with no copy made.
func (s *KV[K, V]) Edit(key K) (*Entry[K, V], error) {
	e, err := s.open(key, true)
	if err == nil && !e.decoded {
		e.Value, err = s.values.Decode(e.encoded)
		e.decoded = err == nil
		err = s.describe("decode a stored value", err)
	}
	return e, err
}

func (s *KV[K, V]) open(key K, load bool) (*Entry[K, V], error) {
	s.scope.UnrecoverableWrites++
	e, err := s.entry(key, load || s.listener.Old)
	if err != nil || !s.listener.Old || e.slot != 0 && !s.listener.Each {
		return e, err
	}
	e.hasOld = e.Present
	if e.hasOld {
		e.old, err = s.copyOf(e)
	}
	return e, err
}

// Save gives an edited row its new value, which now belongs to the store.
func (s *KV[K, V]) Save(e *Entry[K, V], value V, time int64, headers []serde.Header) error {
	e.Value = value
	e.Present = true
	e.decoded = true
	e.encoded = nil
	return s.changed(e, time, headers)
}

// Remove deletes an edited row.
func (s *KV[K, V]) Remove(e *Entry[K, V], time int64, headers []serde.Header) error {
	e.Value = *new(V)
	e.Present = false
	e.decoded = true
	e.encoded = nil
	return s.changed(e, time, headers)
}

// Put stores a copy of value, without reading the old one unless the listener needs it.
func (s *KV[K, V]) Put(key K, value V, time int64, headers []serde.Header) error {
	// Copied first: a row opened unread and then not written would look absent.
	var data []byte
	var err error
	if s.values.clone != nil {
		value = s.values.clone(value)
	} else {
		data, err = s.values.Encode(nil, value)
		if err != nil {
			return s.describe("encode a value", err)
		}
	}
	e, err := s.open(key, false)
	if err != nil {
		return err
	}
	if data == nil {
		return s.Save(e, value, time, headers)
	}
	e.Value = *new(V)
	e.Present = true
	e.decoded = false
	e.encoded = data
	return s.changed(e, time, headers)
}

// Delete removes a key.
func (s *KV[K, V]) Delete(key K, time int64, headers []serde.Header) error {
	e, err := s.open(key, false)
	if err != nil {
		return err
	}
	return s.Remove(e, time, headers)
}

// Scan yields copies of the rows in a span of encoded keys, as they were when
// the loop began.
func (s *KV[K, V]) Scan(span bytestore.Span) iter.Seq2[record.Record[K, V], error] {
	return func(yield func(record.Record[K, V], error) bool) {
		if err := s.spill(); err != nil {
			yield(record.Record[K, V]{}, err)
			return
		}
		for row, err := range s.bytes.Scan(span) {
			r := record.Record[K, V]{Time: row.Time}
			if err == nil && s.expiry != nil {
				var expired bool
				expired, err = s.expiry.Expired(string(row.Key), row.Time)
				if expired {
					continue
				}
			}
			if err == nil {
				r.Key, err = s.keys.Decode(row.Key)
				if err == nil {
					r.Value, err = s.values.Decode(row.Value)
				}
				err = s.describe("decode a stored row", err)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}
