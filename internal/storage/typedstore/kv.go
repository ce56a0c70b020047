// Package typedstore is the write-back layer: typed, decoded values above a store's
// bytes. A hot key is encoded and forwarded once a commit, not once a record.
//
// The work is done by [AnyKV], [AnyWindows] and [AnyVersioned], which take keys and
// values as pointers (see [record.Type]). [KV], [Windows] and [Versioned] are thin typed
// views of them. Operators and package state may call it, on the goroutine of the
// store's task.
package typedstore

import (
	"fmt"
	"hash/maphash"
	"iter"
	"reflect"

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
	// CacheGrowth grows by the memory of each row that is cached, or is changed for the first time since a flush.
	CacheGrowth int
	// CommitFull says that the next commit has no room for work that can wait.
	CommitFull bool
	// UnreadableRow is set when the work in hand meets a stored row that it cannot decode. A processor may
	// then fail with an error of its own making, and that is still not the record's fault.
	UnreadableRow error

	weighedWrites uint64
}

// UnweighedWrites is UnrecoverableWrites without those to values whose growth a cache counts at each write.
func (s *Scope) UnweighedWrites() uint64 { return s.UnrecoverableWrites - s.weighedWrites }

// Stamped is a stored value with its timestamp.
type Stamped[V any] struct {
	Value V
	Time  int64
}

// Listener receives a store's changes.
type Listener struct {
	// Emit is given a change and its row's encoded key. It must have read all of the
	// change before it does anything that may use the store again.
	Emit func(key string, change *record.Ref) error
	// Each forwards every update, not just each key's last before a flush.
	Each bool
	// Old fills in the old value of each change.
	Old bool
}

// AnyKV is a key-value store with a write-back cache.
type AnyKV struct {
	listener     Listener
	entryType    *EntryType
	keys, values *AnyCodec
	// prefixSize is how many bytes come before the encoded key in a row's key.
	prefixSize int
	bytes      *bytestore.Store
	scope      *Scope
	entries    entryTable
	// dirty is in order of latest write. Rewritten entries leave nil behind.
	dirty      []*AnyEntry
	dirtyCount int
	spilled    int // dirty[:spilled] is already in bytes
	// size is the footprint of all entries, and dirtySize that of the dirty ones.
	size, dirtySize int
	// entrySize is the footprint of an entry apart from what its key and value refer to.
	entrySize int
	// expiry is nil unless rows have a time to live.
	expiry        Expiry
	skipTransient bool
	// weighsEachWrite says that a value refers to nothing but the strings at the offsets valueStrings of its entry.
	weighsEachWrite bool
	valueStrings    []uintptr
	// warmPaused counts the calls of Warm that are still to do nothing.
	warmPaused int

	// The rest is scratch space, which no call expects to find as it was left.
	keyBuf, valueBuf            []byte
	keyCopy, valueCopy, oldCopy any
	change                      record.Ref
	touched                     int
}

// Expiry follows the age of a store's rows. Keys are encoded.
type Expiry interface {
	// Written is told of each change to a row, before it is forwarded.
	Written(key string, present bool, time int64) error
	// Expired reports whether reads must pass over a row that is not yet removed.
	Expired(key string, time int64) (bool, error)
}

// NewAnyKV puts a cache over bytes. The codecs are those of the entries' key and value.
func NewAnyKV(bytes *bytestore.Store, scope *Scope, entryType *EntryType, keys, values *AnyCodec) *AnyKV {
	s := &AnyKV{
		bytes: bytes, scope: scope, entryType: entryType, entries: entryTable{seed: maphash.MakeSeed()},
		keys: keys.ReportTo(scope, bytes.Name), values: values.ReportTo(scope, bytes.Name),
		keyCopy: keys.Type.New(), valueCopy: values.Type.New(), oldCopy: values.Type.New(),
	}
	if entryType.Value.Flat {
		if offsets := stringOffsets(nil, entryType.Value.Reflect, entryType.valueOffset); len(offsets) <= mostStrings {
			s.weighsEachWrite = true
			s.valueStrings = offsets
		}
	}
	s.sizeEntries()
	return s
}

// Listen sends the store's changes to l. Call it before the store is used. Once
// Each is set, it stays set.
func (s *AnyKV) Listen(l Listener) {
	l.Each = l.Each || s.listener.Each
	s.listener = l
	s.sizeEntries()
}

// Expire puts the store's rows under an expiry. Call it before the store is used.
func (s *AnyKV) Expire(e Expiry) { s.expiry = e }

// SkipTransientRows spares the changelog the tombstone of a row that Edit found
// absent, and that is removed again before it is written.
func (s *AnyKV) SkipTransientRows() { s.skipTransient = true }

// CheckTypes implements [Store].
func (s *AnyKV) CheckTypes(key, value reflect.Type) error {
	return checkTypes(s.keys, s.values, key, value)
}

// EntryType returns the types that the store holds.
func (s *AnyKV) EntryType() *EntryType { return s.entryType }

// DecodeKey is the inverse of EncodeKey.
func (s *AnyKV) DecodeKey(data []byte, key any) error {
	return describe(s.bytes, "decode a key", s.keys.Decode(data, key))
}

// DecodeStoredKey is DecodeKey for a key that was read from a store.
func (s *AnyKV) DecodeStoredKey(data []byte, key any) error {
	return describe(s.bytes, "decode a stored key", s.keys.DecodeStored(data, key))
}

// EncodeKey returns the bytes by which a key is ordered.
func (s *AnyKV) EncodeKey(key any) ([]byte, error) {
	data, err := s.keys.Encode(nil, key)
	return data, describe(s.bytes, "encode a key", err)
}

// CopyValue makes a value that the store may own.
func (s *AnyKV) CopyValue(to, from any) error {
	return describe(s.bytes, "copy a value", s.values.Copy(to, from))
}

func describe(store *bytestore.Store, what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %q: %s: %w", store.Name, what, err)
}

// entry finds or makes a key's entry. Without load, a new one is left absent.
func (s *AnyKV) entry(prefix []byte, key any, load bool) (*AnyEntry, error) {
	var err error
	s.keyBuf, err = s.keys.Encode(append(s.keyBuf[:0], prefix...), key)
	if err != nil {
		return nil, describe(s.bytes, "encode a key", err)
	}
	hash := s.entries.hash(s.keyBuf)
	if e := s.entries.find(s.keyBuf, hash); e != nil {
		e.used = true
		return e, nil
	}
	e := s.entryType.new()
	e.setRowKey(s.keyBuf)
	e.hash = hash
	e.decoded = true
	if s.keys.Type.Flat && s.listener.Emit != nil {
		if err := s.keepKey(e, key); err != nil {
			return nil, err
		}
	}
	if load {
		if err := s.load(e); err != nil {
			return nil, err
		}
	}
	if !s.scope.WriteThrough {
		s.entries.add(e)
		s.size += s.footprint(e)
		s.scope.CacheGrowth += s.footprint(e)
	}
	return e, nil
}

// keepKey gives a new entry its key. It never keeps the caller's strings, which may be
// slices of a much longer one.
func (s *AnyKV) keepKey(e *AnyEntry, key any) error {
	// Whoever keeps a key that lies in its entry keeps all of that alive, and no budget counts it.
	const largestShared = 256
	kept, _ := s.entryType.fields(e)
	if text, ok := key.(*string); ok && *text == e.raw[s.prefixSize:] && s.entryType.size <= largestShared {
		*kept.(*string) = e.raw[s.prefixSize:] // One copy is one cache miss fewer at each flush.
		return nil
	}
	return s.DecodeKey(s.keyBuf[s.prefixSize:], kept)
}

func (s *AnyKV) load(e *AnyEntry) error {
	row, found, err := s.bytes.Get(s.keyBuf)
	if err != nil || !found {
		e.unborn = true
		return err
	}
	e.Time = row.Time
	e.Present = true
	e.loaded = true
	e.size = int32(len(row.Value))
	if s.values.Type.Clone == nil {
		e.setEncoded(append([]byte{}, row.Value...))
		return nil
	}
	return s.decodeValue(e, row.Value, s.Value(e))
}

// decodeValue reads an entry's bytes. If the work in hand has just made them, an error may be that work's fault.
func (s *AnyKV) decodeValue(e *AnyEntry, data []byte, to any) error {
	if e.loaded {
		return describe(s.bytes, "decode a stored value", s.values.DecodeStored(data, to))
	}
	return describe(s.bytes, "decode a value just written", s.values.Decode(data, to))
}

// Value points to the value of an edited row. It may be changed in place, if Save follows.
func (s *AnyKV) Value(e *AnyEntry) any {
	_, value := s.entryType.fields(e)
	return value
}

// copyValue copies an entry's value for someone else to keep.
func (s *AnyKV) copyValue(to any, e *AnyEntry) error {
	if clone := s.values.Type.Clone; clone != nil {
		clone(to, s.Value(e))
		return nil
	}
	data, err := s.encode(e)
	if err != nil {
		return err
	}
	return s.decodeValue(e, data, to)
}

// lend points to a value that someone else may assign from, until the store is next used.
func (s *AnyKV) lend(e *AnyEntry) (any, error) {
	if s.values.Type.Flat {
		return s.Value(e), nil
	}
	return s.valueCopy, s.copyValue(s.valueCopy, e)
}

func (s *AnyKV) encode(e *AnyEntry) (data []byte, err error) {
	if kept := e.encoded(); kept != nil {
		return kept, nil
	}
	s.valueBuf, err = s.values.Encode(s.valueBuf[:0], s.Value(e))
	if err != nil {
		return nil, describe(s.bytes, "encode a value", err)
	}
	if s.values.Type.Clone == nil {
		e.needExtra().encoded = append([]byte{}, s.valueBuf...)
	}
	return s.valueBuf, nil
}

// Get finds a key's row. Assign from its value before the store is next used: what
// that gives is a copy.
func (s *AnyKV) Get(key any) (row Stamped[any], found bool, err error) { return s.get(nil, key) }

func (s *AnyKV) get(prefix []byte, key any) (row Stamped[any], found bool, err error) {
	e, err := s.entry(prefix, key, true)
	if err != nil || !e.Present {
		return row, false, err
	}
	if s.expiry != nil {
		if expired, err := s.expiry.Expired(e.raw, e.Time); err != nil || expired {
			return row, false, err
		}
	}
	row.Time = e.Time
	row.Value, err = s.lend(e)
	return row, err == nil, err
}

// Edit opens a key's row for Save or Remove, with no copy made.
func (s *AnyKV) Edit(key any) (*AnyEntry, error) { return s.edit(nil, key) }

func (s *AnyKV) edit(prefix []byte, key any) (*AnyEntry, error) {
	e, err := s.open(prefix, key, true)
	if err == nil && !e.decoded {
		err = s.decodeValue(e, e.encoded(), s.Value(e))
		e.decoded = err == nil
	}
	return e, err
}

func (s *AnyKV) open(prefix []byte, key any, load bool) (*AnyEntry, error) {
	s.scope.UnrecoverableWrites++
	if s.weighsEachWrite {
		s.scope.weighedWrites++
	}
	e, err := s.entry(prefix, key, load || s.listener.Old)
	if err != nil || !s.listener.Old || e.slot != 0 && !s.listener.Each {
		return e, err
	}
	return e, s.keepOld(e)
}

// keepOld notes the value that the next change replaces, if there is one.
func (s *AnyKV) keepOld(e *AnyEntry) error {
	if !e.Present {
		if e.extra != nil {
			e.extra.hasOld = false
		}
		return nil
	}
	extra := e.needExtra()
	extra.hasOld = true
	if extra.old == nil {
		extra.old = s.values.Type.New()
	}
	return s.copyValue(extra.old, e)
}

// Save makes an edited row present, with what its [AnyKV.Value] now holds. That belongs to the store.
func (s *AnyKV) Save(e *AnyEntry, time int64, headers []serde.Header) error {
	e.Present = true
	e.setDecoded()
	// If weighing is slow, once a flush is enough for a hot key, whose growth the task estimates from its input.
	if e.slot == 0 || s.weighsEachWrite {
		s.expect(e, s.weighValue(e))
	}
	return s.changed(e, time, headers)
}

// Remove deletes an edited row.
func (s *AnyKV) Remove(e *AnyEntry, time int64, headers []serde.Header) error {
	s.values.Type.Clear(s.Value(e))
	e.Present = false
	e.setDecoded()
	return s.changed(e, time, headers)
}

// Put stores a copy of value, without reading the old one unless the listener needs it.
func (s *AnyKV) Put(key, value any, time int64, headers []serde.Header) error {
	return s.put(nil, key, value, time, headers)
}

func (s *AnyKV) put(prefix []byte, key, value any, time int64, headers []serde.Header) (err error) {
	// Copied first: a row opened unread and then not written would look absent.
	var data []byte
	values := s.values.Type
	switch {
	case values.Flat:
	case values.Clone != nil:
		values.Clone(s.valueCopy, value)
		value = s.valueCopy
	default:
		data, err = s.values.Encode(nil, value)
		if err != nil {
			return describe(s.bytes, "encode a value", err)
		}
	}
	e, err := s.open(prefix, key, false)
	if err != nil {
		return err
	}
	if data == nil {
		values.Assign(s.Value(e), value)
		if e.slot != 0 && !s.weighsEachWrite {
			s.expect(e, weigh(value))
		}
		return s.Save(e, time, headers)
	}
	values.Clear(s.Value(e))
	e.Present = true
	e.setEncoded(data)
	s.expect(e, len(data))
	return s.changed(e, time, headers)
}

// Delete removes a key.
func (s *AnyKV) Delete(key any, time int64, headers []serde.Header) error {
	return s.delete(nil, key, time, headers)
}

func (s *AnyKV) delete(prefix []byte, key any, time int64, headers []serde.Header) error {
	e, err := s.open(prefix, key, false)
	if err != nil {
		return err
	}
	return s.Remove(e, time, headers)
}

// Rows is an iterator over the bytes of rows, as they were when its loop began. An
// error is the last thing that it yields.
type Rows = iter.Seq2[bytestore.Row, error]

// Scan yields the rows in a span of encoded keys.
func (s *AnyKV) Scan(span bytestore.Span) Rows {
	return func(yield func(bytestore.Row, error) bool) {
		if err := s.spill(); err != nil {
			yield(bytestore.Row{}, err)
			return
		}
		for row, err := range s.bytes.Scan(span) {
			if err == nil && s.expiry != nil {
				var expired bool
				expired, err = s.expiry.Expired(string(row.Key), row.Time)
				if expired {
					continue
				}
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// Decode reads a scanned row into a key and a value.
func (s *AnyKV) Decode(row bytestore.Row, key, value any) error {
	return s.decode(row.Key, row.Value, key, value)
}

func (s *AnyKV) decode(keyData, valueData []byte, key, value any) error {
	err := s.keys.DecodeStored(keyData, key)
	if err == nil {
		err = s.values.DecodeStored(valueData, value)
	}
	return describe(s.bytes, "decode a stored row", err)
}
