package typedstore

import (
	"unsafe"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// AnyEntry is a cached row, or one opened for editing, without its key and value.
// It exists only as the first field of an [Entry], and is void once it has been evicted.
type AnyEntry struct {
	raw string
	// shortKey holds the bytes of raw if they fit, which spares an allocation, and a cache miss in each look-up.
	shortKey [22]byte

	Present bool
	decoded bool // the value is current
	loaded  bool // the value is as it was read from the store
	unborn  bool // bytes are known to have no such row
	used    bool // since the last sweep
	evicted bool

	hash  uint32
	slot  int32 // one more than the index in dirty; zero when clean
	size  int32 // of the value's bytes, when last seen
	Time  int64
	extra *entryExtra
}

// entryExtra is what most entries never need.
type entryExtra struct {
	encoded []byte // current bytes, kept only for types that are copied through them
	headers []serde.Header
	old     any // points to the value that was last forwarded, if hasOld
	hasOld  bool
}

// RowKey returns the key of the entry's row in its store.
func (e *AnyEntry) RowKey() string { return e.raw }

// setRowKey is called once, so the string's bytes never change.
func (e *AnyEntry) setRowKey(key []byte) {
	if len(key) > len(e.shortKey) {
		e.raw = string(key)
		return
	}
	e.raw = unsafe.String(&e.shortKey[0], copy(e.shortKey[:], key))
}

func (e *AnyEntry) needExtra() *entryExtra {
	if e.extra == nil {
		e.extra = &entryExtra{}
	}
	return e.extra
}

// encoded returns the value's current bytes, or nil if they are not kept.
func (e *AnyEntry) encoded() []byte {
	if e.extra == nil {
		return nil
	}
	return e.extra.encoded
}

// setDecoded says that the value has changed, so that any bytes are out of date.
func (e *AnyEntry) setDecoded() {
	e.decoded = true
	if e.extra != nil {
		e.extra.encoded = nil
	}
}

// setEncoded says that bytes, which now belong to the entry, are its value.
func (e *AnyEntry) setEncoded(data []byte) {
	e.decoded = false
	e.needExtra().encoded = data
}

// stringAt returns the string that is so many bytes into the whole of an entry.
func stringAt(e *AnyEntry, offset uintptr) string {
	return *(*string)(unsafe.Add(unsafe.Pointer(e), offset))
}

// lastByte returns the last byte of the whole of an entry.
func lastByte(e *AnyEntry, t *EntryType) byte {
	return *(*byte)(unsafe.Add(unsafe.Pointer(e), t.size-1))
}

// Entry is the whole of a row, in one allocation.
type Entry[K, V any] struct {
	AnyEntry
	// Value may be changed in place, if Save follows.
	Value V
	key   K // only if the type is flat
}

// entryOf returns the entry that e is the first field of. A pointer back to it would
// make every cached row larger.
func entryOf[K, V any](e *AnyEntry) *Entry[K, V] { return (*Entry[K, V])(unsafe.Pointer(e)) }

// EntryType stands for an Entry[K, V] in code that is not generic.
type EntryType struct {
	Key, Value *record.Type

	size   int
	new    func() *AnyEntry
	fields func(*AnyEntry) (key, value any)
	// valueOffset is where Value is in an entry.
	valueOffset uintptr
}

// EntryTypeOf returns the EntryType of a store's rows.
//
//go:noinline
func EntryTypeOf[K, V any]() *EntryType {
	var entry *Entry[K, V]
	return &EntryType{
		Key:         record.TypeOf[K](),
		Value:       record.TypeOf[V](),
		size:        int(unsafe.Sizeof(*entry)),
		valueOffset: unsafe.Offsetof(entry.Value),
		new:         func() *AnyEntry { return &new(Entry[K, V]).AnyEntry },
		fields: func(e *AnyEntry) (key, value any) {
			whole := entryOf[K, V](e)
			return &whole.key, &whole.Value
		},
	}
}
