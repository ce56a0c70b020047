package admin

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"time"

	"github.com/millrace/millrace/internal/admin/savepoint/edit"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// SavedStore is a typed view of one store of an [Editor].
type SavedStore[K, V any] struct {
	rows      *edit.Store
	partition int32
	encodeKey func(K) (edit.Key, error)
	decodeKey func(edit.Key) (K, error)
	values    serde.Serde[V]
}

// SavedRow is one row of a [SavedStore].
type SavedRow[K, V any] struct {
	Key       K
	Value     V
	Time      time.Time
	Partition int32
}

func serdeOf[T any](s *edit.Store, what string) (serde.Serde[T], error) {
	encoding := s.Encoding(what)
	if typed, ok := encoding.Instance.(serde.Serde[T]); ok {
		return typed, nil
	}
	return nil, fmt.Errorf("the %s of store %q are of type %v, and not %v: correct the type argument",
		what, s.Name, encoding.Data, reflect.TypeFor[T]())
}

func view[K, V any](rows *edit.Store, keys serde.Serde[K], values serde.Serde[V]) *SavedStore[K, V] {
	c := rows.Context(true)
	return &SavedStore[K, V]{
		rows: rows, partition: edit.Anywhere, values: values,
		encodeKey: func(key K) (encoded edit.Key, err error) {
			encoded.Bytes, err = keys.Encode(c, nil, key)
			return encoded, err
		},
		decodeKey: func(key edit.Key) (K, error) { return keys.Decode(c, key.Bytes) },
	}
}

func declared[K, V any](e *Editor, name string, sameValues bool) (*SavedStore[K, V], error) {
	rows, err := e.core.Declared(name, sameValues)
	if err != nil {
		return nil, err
	}
	keys, keysErr := serdeOf[K](rows, "keys")
	values, valuesErr := serdeOf[V](rows, "values")
	if err := errors.Join(keysErr, valuesErr); err != nil {
		return nil, err
	}
	return view(rows, keys, values), nil
}

// Store opens a key-value store with the topology's serdes.
func (e *Editor) Store[K, V any](name string) (*SavedStore[K, V], error) {
	s, err := declared[K, V](e, name, true)
	if err == nil && s.rows.Windowed() {
		return nil, fmt.Errorf("store %q is a %s store: open it with WindowStore", name, s.rows.Kind)
	}
	return s, err
}

// WindowStore opens a window or session store with the topology's serdes. A window
// goes by its start alone.
func (e *Editor) WindowStore[K, V any](name string) (*SavedStore[streams.Windowed[K], V], error) {
	inner, err := declared[K, V](e, name, true)
	if err != nil {
		return nil, err
	}
	if !inner.rows.Windowed() {
		return nil, fmt.Errorf("store %q has no windows: open it with Store", name)
	}
	return &SavedStore[streams.Windowed[K], V]{
		rows: inner.rows, partition: edit.Anywhere, values: inner.values,
		encodeKey: func(key streams.Windowed[K]) (edit.Key, error) {
			encoded, err := inner.encodeKey(key.Key)
			encoded.Start = key.Start.UnixMilli()
			encoded.End = key.End.UnixMilli()
			return encoded, err
		},
		decodeKey: func(key edit.Key) (streams.Windowed[K], error) {
			decoded, err := inner.decodeKey(key)
			return streams.Windowed[K]{Key: decoded, Start: time.UnixMilli(key.Start).UTC(), End: time.UnixMilli(key.End).UTC()}, err
		},
	}, nil
}

var errNilSerde = errors.New("a serde or a function is nil: pass one")

// OldStore opens a key-value store that the topology lacks or has changed, with the
// serdes that wrote it. Use it to fill a store that has another name or other keys.
func (e *Editor) OldStore[K, V any](name string, keys serde.Serde[K], values serde.Serde[V]) (*SavedStore[K, V], error) {
	rows, err := e.core.Saved(name)
	switch {
	case err != nil:
		return nil, err
	case keys == nil || values == nil:
		return nil, errNilSerde
	case rows.Windowed():
		return nil, fmt.Errorf("store %q is a %s store: read it in another editor, with the topology that made it", name, rows.Kind)
	}
	return view(rows, keys, values), nil
}

// Transform converts every value of a store from the serde that wrote it to the
// topology's. For a window or session store, K is the key inside. If f returns
// [streams.ErrTombstone] the row is deleted, and after another error nothing has changed.
func (e *Editor) Transform[K, Old, New any](name string, old serde.Serde[Old], f func(K, Old) (New, error)) error {
	s, err := declared[K, New](e, name, false)
	if err != nil {
		return err
	}
	if old == nil || f == nil {
		return errNilSerde
	}
	c := s.rows.Context(false)
	return s.rows.Transform(func(row edit.Row) ([]byte, error) {
		key, keyErr := s.decodeKey(row.Key)
		value, err := old.Decode(c, row.Value)
		if err := errors.Join(keyErr, err); err != nil {
			return nil, err
		}
		fresh, err := f(key, value)
		if errors.Is(err, streams.ErrTombstone) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return s.encodeValue(fresh)
	})
}

func (s *SavedStore[K, V]) encodeValue(value V) ([]byte, error) {
	data, err := s.values.Encode(s.rows.Context(false), nil, value)
	if data == nil {
		data = []byte{}
	}
	return data, err
}

// In returns a view of one partition. It is needed only where a key's hash does not
// tell its partition: under a custom partitioner, or for a key that each task has.
func (s *SavedStore[K, V]) In(partition int32) *SavedStore[K, V] {
	narrow := *s
	narrow.partition = partition
	return &narrow
}

// Get returns a key's value, and whether it has one.
func (s *SavedStore[K, V]) Get(key K) (value V, found bool, err error) {
	encoded, err := s.encodeKey(key)
	if err != nil {
		return value, false, err
	}
	row, found, err := s.rows.Get(s.partition, encoded)
	if found {
		value, err = s.values.Decode(s.rows.Context(false), row.Value)
	}
	return value, found && err == nil, err
}

var errStopped = errors.New("stopped")

// Scan yields the rows in order of partition and encoded key, and ends at the first
// error. The loop may change the store.
func (s *SavedStore[K, V]) Scan() iter.Seq2[SavedRow[K, V], error] {
	return func(yield func(SavedRow[K, V], error) bool) {
		err := s.rows.Each(s.partition, func(row edit.Row) error {
			key, keyErr := s.decodeKey(row.Key)
			value, err := s.values.Decode(s.rows.Context(false), row.Value)
			if err := errors.Join(keyErr, err); err != nil {
				return fmt.Errorf("the key %.40q of store %q: %w", row.Key.Bytes, s.rows.Name, err)
			}
			if !yield(SavedRow[K, V]{Key: key, Value: value, Time: time.UnixMilli(row.Time).UTC(), Partition: row.Partition}, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(SavedRow[K, V]{}, err)
		}
	}
}

// Put sets a key's value. The row keeps its timestamp. A new one gets the savepoint's
// stream time, its window's start, or its session's end.
func (s *SavedStore[K, V]) Put(key K, value V) error { return s.put(key, value, record.NoTime) }

// PutAt is [SavedStore.Put] with a timestamp for the row.
func (s *SavedStore[K, V]) PutAt(key K, value V, at time.Time) error {
	if at.UnixMilli() < 0 {
		return fmt.Errorf("the time %v is before 1970: give a later one, or use Put", at)
	}
	return s.put(key, value, at.UnixMilli())
}

func (s *SavedStore[K, V]) put(key K, value V, at int64) error {
	data, err := s.encodeValue(value)
	if err != nil {
		return err
	}
	return s.set(key, data, at)
}

// Delete removes a key's row, if it has one.
func (s *SavedStore[K, V]) Delete(key K) error { return s.set(key, nil, record.NoTime) }

func (s *SavedStore[K, V]) set(key K, value []byte, at int64) error {
	encoded, err := s.encodeKey(key)
	if err != nil {
		return err
	}
	return s.rows.Set(edit.Row{Key: encoded, Value: value, Time: at, Partition: s.partition})
}
