package serde

import (
	"reflect"
	"unsafe"
)

// Convert returns a serde for T that has the bytes of a serde for U. After reading,
// from turns the U into a T; before writing, to turns the T into a U. An error from
// either is the serde's. For keys, equal values of T must give equal values of U.
func Convert[T, U any](inner Serde[U], from func(U) (T, error), to func(T) (U, error)) Serde[T] {
	if inner == nil || from == nil || to == nil {
		return nil // Build reports the topic or the step that lacks a serde.
	}
	return &converted[T, U]{inner, from, to}
}

type converted[T, U any] struct {
	inner Serde[U]
	from  func(U) (T, error)
	to    func(T) (U, error)
}

func (s *converted[T, U]) Encode(c Context, dst []byte, v T) ([]byte, error) {
	held, err := s.to(v)
	if err != nil {
		return dst, err
	}
	return s.inner.Encode(c, dst, held)
}

func (s *converted[T, U]) Decode(c Context, data []byte) (zero T, _ error) {
	held, err := s.inner.Decode(c, data)
	if err != nil {
		return zero, err
	}
	return s.from(held)
}

// Converts returns the serde whose bytes these are, for the parts of the library that go by a serde's family.
func (s *converted[T, U]) Converts() any { return s.inner }

// HashedBytes keeps the placement of a windowed key, which goes by part of its bytes.
func (s *converted[T, U]) HashedBytes(key []byte) []byte {
	if partly, ok := s.inner.(interface{ HashedBytes([]byte) []byte }); ok {
		return partly.HashedBytes(key)
	}
	return key
}

// Named returns the serde of the primitive that T is defined as. So `type UserID
// string` has the bytes of [String], and its keys lie where a string's would. Steps
// use it unasked.
//
// It returns nil, which Build reports, unless T is defined as a string, a []byte, a
// bool, an int, an int16, an int32, an int64, a float32 or a float64.
func Named[T any]() Serde[T] {
	switch t := reflect.TypeFor[T](); t.Kind() {
	case reflect.String:
		return as[T](String())
	case reflect.Bool:
		return as[T](Bool())
	case reflect.Int:
		return as[T](Int())
	case reflect.Int16:
		return as[T](Int16())
	case reflect.Int32:
		return as[T](Int32())
	case reflect.Int64:
		return as[T](Int64())
	case reflect.Float32:
		return as[T](Float32())
	case reflect.Float64:
		return as[T](Float64())
	case reflect.Slice:
		if t.Elem() == reflect.TypeFor[byte]() {
			return as[T](Bytes())
		}
	}
	return nil
}

func as[T, U any](primitive Serde[U]) Serde[T] {
	if same, ok := primitive.(Serde[T]); ok {
		return same
	}
	return named[T, U]{primitive}
}

// named is a value with no functions in it, so that two for one type count as the same
// serde. U is T's underlying type, which makes the casts sound; Go has no way to say so.
type named[T, U any] struct{ primitive Serde[U] }

func (s named[T, U]) Encode(c Context, dst []byte, v T) ([]byte, error) {
	return s.primitive.Encode(c, dst, *(*U)(unsafe.Pointer(&v))) //nolint:gosec // See the type.
}

func (s named[T, U]) Decode(c Context, data []byte) (T, error) {
	v, err := s.primitive.Decode(c, data)
	return *(*T)(unsafe.Pointer(&v)), err //nolint:gosec // See the type.
}

// OneSpelling marks a serde under which no other bytes decode to an equal key.
func (named[T, U]) OneSpelling() {}
