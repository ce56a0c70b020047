package typedstore

import (
	"unsafe"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// AnyEntry is a cached row, or one opened for editing, without its key and values.
// It exists only as the first field of an [Entry].
type AnyEntry struct {
	Time    int64
	Present bool

	decoded bool // the value is current
	loaded  bool // the value is as it was read from the store
	hasOld  bool
	unborn  bool  // bytes are known to have no such row
	used    bool  // since the last sweep
	slot    int32 // one more than the index in dirty; zero when clean
	size    int32 // of the value's bytes, when last seen
	raw     string
	encoded []byte // current bytes, kept only for types that are copied through them
	headers []serde.Header
}

// RowKey returns the key of the entry's row in its store.
func (e *AnyEntry) RowKey() string { return e.raw }

// Entry is the whole of a row, in one allocation.
type Entry[K, V any] struct {
	AnyEntry
	// Value may be changed in place, if Save follows.
	Value V
	key   K // only if the type is flat
	old   V
}

// entryOf returns the entry that e is the first field of. A pointer back to it would
// make every cached row larger.
func entryOf[K, V any](e *AnyEntry) *Entry[K, V] { return (*Entry[K, V])(unsafe.Pointer(e)) }

// EntryType stands for an Entry[K, V] in code that is not generic.
type EntryType struct {
	Key, Value *record.Type

	size   int
	new    func() *AnyEntry
	fields func(*AnyEntry) (key, value, old any)
}

// EntryTypeOf returns the EntryType of a store's rows.
//
//go:noinline
func EntryTypeOf[K, V any]() *EntryType {
	return &EntryType{
		Key:   record.TypeOf[K](),
		Value: record.TypeOf[V](),
		size:  int(unsafe.Sizeof(Entry[K, V]{})),
		new:   func() *AnyEntry { return &new(Entry[K, V]).AnyEntry },
		fields: func(e *AnyEntry) (key, value, old any) {
			whole := entryOf[K, V](e)
			return &whole.key, &whole.Value, &whole.old
		},
	}
}
