package typedstore

import (
	"iter"
	"reflect"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// This file has the typed views, which users compile for each of their types. A view
// passes pointers to its own key and value fields, because the address of a parameter
// would cost an allocation. It exports no field, because the public stores of package
// state are defined as these structs.

// Codec is a serde bound to its place.
type Codec[T any] struct {
	Serde   serde.Serde[T]
	Context *serde.Context
	erased  *AnyCodec
}

// NewCodec binds a serde to a context.
func NewCodec[T any](s serde.Serde[T], c serde.Context) Codec[T] {
	erased := NewAnyCodec(record.TypeOf[T](), s, c)
	return Codec[T]{Serde: s, Context: &erased.context, erased: erased}
}

// Encode appends v's bytes to dst. The result is never nil, which would be null.
func (c *Codec[T]) Encode(dst []byte, v T) ([]byte, error) {
	data, err := c.Serde.Encode(*c.Context, dst, v)
	if data == nil {
		data = []byte{}
	}
	return data, err
}

// Decode reads a value that was stored, as [AnyCodec.DecodeStored] does.
func (c *Codec[T]) Decode(data []byte) (value T, err error) {
	defer c.erased.blameStore(&err)
	return c.Serde.Decode(*c.Context, data)
}

// Copy returns a value that shares no memory with v that could be changed.
func (c *Codec[T]) Copy(v T) (T, error) {
	if c.erased.Type.Flat {
		return v, nil
	}
	copied := new(v)
	err := c.erased.Copy(copied, copied)
	return *copied, err
}

// Typed returns a row that a store has found, or else only its time.
func Typed[V any](row Stamped[any], found bool, err error) (Stamped[V], bool, error) {
	if !found {
		return Stamped[V]{Time: row.Time}, false, err
	}
	return Stamped[V]{Value: *row.Value.(*V), Time: row.Time}, true, err
}

// mustHold panics if a view would have other types than its store.
func mustHold[K, V any](store Store) {
	if err := store.CheckTypes(reflect.TypeFor[K](), reflect.TypeFor[V]()); err != nil {
		panic(err)
	}
}

// KV is a typed view of an [AnyKV].
type KV[K, V any] struct {
	rows  *AnyKV
	key   K
	value V
}

// ViewKV returns a view of a store, which must have these types.
func ViewKV[K, V any](rows *AnyKV) *KV[K, V] {
	mustHold[K, V](rows)
	return &KV[K, V]{rows: rows}
}

// Any returns the store itself.
func (s *KV[K, V]) Any() *AnyKV { return s.rows }

// Scope returns the scope of the store's task.
func (s *KV[K, V]) Scope() *Scope { return s.rows.scope }

// EncodeKey returns the bytes by which a key is ordered.
func (s *KV[K, V]) EncodeKey(key K) ([]byte, error) {
	s.key = key
	return s.rows.EncodeKey(&s.key)
}

// Get returns a copy of a key's value.
func (s *KV[K, V]) Get(key K) (row Stamped[V], found bool, err error) {
	s.key = key
	return Typed[V](s.rows.Get(&s.key))
}

// Edit opens a key's row for Save or Remove, with no copy made.
func (s *KV[K, V]) Edit(key K) (*Entry[K, V], error) {
	s.key = key
	e, err := s.rows.Edit(&s.key)
	return entryOf[K, V](e), err
}

// Save gives an edited row its new value, which now belongs to the store.
func (s *KV[K, V]) Save(e *Entry[K, V], value V, time int64, headers []serde.Header) error {
	e.Value = value
	return s.rows.Save(&e.AnyEntry, time, headers)
}

// Remove deletes an edited row.
func (s *KV[K, V]) Remove(e *Entry[K, V], time int64, headers []serde.Header) error {
	return s.rows.Remove(&e.AnyEntry, time, headers)
}

// Put stores a copy of value.
func (s *KV[K, V]) Put(key K, value V, time int64, headers []serde.Header) error {
	s.key = key
	s.value = value
	return s.rows.Put(&s.key, &s.value, time, headers)
}

// Delete removes a key.
func (s *KV[K, V]) Delete(key K, time int64, headers []serde.Header) error {
	s.key = key
	return s.rows.Delete(&s.key, time, headers)
}

// Scan yields copies of the rows in a span of encoded keys, as they were when
// the loop began.
//
//go:noinline
func (s *KV[K, V]) Scan(span bytestore.Span) iter.Seq2[record.Record[K, V], error] {
	return func(yield func(record.Record[K, V], error) bool) {
		for row, err := range s.rows.Scan(span) {
			if err == nil {
				err = s.rows.Decode(row, &s.key, &s.value)
			}
			if err != nil {
				yield(record.Record[K, V]{}, err)
				return
			}
			if !yield(record.Record[K, V]{Key: s.key, Value: s.value, Time: row.Time}, nil) {
				return
			}
		}
	}
}

// Windows is a typed view of an [AnyWindows].
type Windows[K, V any] struct {
	windows *AnyWindows
	key     K
	value   V
}

// ViewWindows returns a view of a store, which must have these types.
func ViewWindows[K, V any](windows *AnyWindows) *Windows[K, V] {
	mustHold[K, V](windows)
	return &Windows[K, V]{windows: windows}
}

// Any returns the store itself.
func (s *Windows[K, V]) Any() *AnyWindows { return s.windows }

// Get returns a copy of a key's value in a window.
func (s *Windows[K, V]) Get(key K, w Window) (row Stamped[V], found bool, err error) {
	s.key = key
	return Typed[V](s.windows.Get(&s.key, w))
}

// Put stores a copy of value, unless the retention refuses it.
func (s *Windows[K, V]) Put(key K, w Window, value V) error {
	s.key = key
	s.value = value
	return s.windows.Put(&s.key, w, &s.value)
}

// Delete removes a key's row in a window.
func (s *Windows[K, V]) Delete(key K, w Window) error {
	s.key = key
	return s.windows.Delete(&s.key, w)
}

// ScanKey yields the rows of one key in a period, in order of time.
func (s *Windows[K, V]) ScanKey(key K, p Period) Rows {
	s.key = key
	return s.windows.ScanKey(&s.key, p)
}

// Decode returns a copy of a scanned row.
func (s *Windows[K, V]) Decode(row bytestore.Row) (key K, value V, err error) {
	if err := s.windows.Decode(row, &s.key, &s.value); err != nil {
		return key, value, err
	}
	return s.key, s.value, nil
}

// Versioned is a typed view of an [AnyVersioned].
type Versioned[K, V any] struct {
	versions *AnyVersioned
	key      K
	value    V
}

// ViewVersioned returns a view of a store, which must have these types.
func ViewVersioned[K, V any](versions *AnyVersioned) *Versioned[K, V] {
	mustHold[K, V](versions)
	return &Versioned[K, V]{versions: versions}
}

// Get returns a copy of the version of a key that held at a time.
func (s *Versioned[K, V]) Get(key K, asOf int64) (row Stamped[V], found bool, err error) {
	s.key = key
	return Typed[V](s.versions.Get(&s.key, asOf))
}

// Put writes a version, as [AnyVersioned.Put] does.
func (s *Versioned[K, V]) Put(key K, v Version[V]) (isLatest bool, err error) {
	s.key = key
	s.value = v.Value
	return s.versions.Put(&s.key, Version[any]{Stamped: Stamped[any]{Value: &s.value, Time: v.Time}, Deleted: v.Deleted})
}

// History yields copies of the versions of a key that held at any time from first
// to last, deletions included.
//
//go:noinline
func (s *Versioned[K, V]) History(key K, first, last int64, reverse bool) iter.Seq2[Version[V], error] {
	return func(yield func(Version[V], error) bool) {
		s.key = key
		for v, err := range s.versions.History(&s.key, first, last, reverse) {
			row, _, _ := Typed[V](v.Stamped, err == nil && !v.Deleted, nil)
			if !yield(Version[V]{Stamped: row, Deleted: v.Deleted}, err) {
				return
			}
		}
	}
}

// All yields a copy of the latest value of every key, in the order of the keys' bytes.
//
//go:noinline
func (s *Versioned[K, V]) All(reverse bool) iter.Seq2[record.Record[K, V], error] {
	return func(yield func(record.Record[K, V], error) bool) {
		for row, err := range s.versions.All(&s.key, reverse) {
			var r record.Record[K, V]
			if err == nil {
				r = record.Record[K, V]{Key: s.key, Value: *row.Value.(*V), Time: row.Time}
			}
			if !yield(r, err) {
				return
			}
		}
	}
}
