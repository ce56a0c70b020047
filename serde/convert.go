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
	kind, primitive := primitiveOf(reflect.TypeFor[T]())
	if same, ok := primitive.(Serde[T]); ok || primitive == nil {
		return same
	}
	return named[T]{kind}
}

func primitiveOf(t reflect.Type) (reflect.Kind, any) {
	if t.Kind() == reflect.Slice && t.Elem() != reflect.TypeFor[byte]() {
		return reflect.Invalid, nil
	}
	return t.Kind(), map[reflect.Kind]any{
		reflect.String: String(), reflect.Slice: Bytes(), reflect.Bool: Bool(), reflect.Float32: Float32(), reflect.Float64: Float64(),
		reflect.Int: Int(), reflect.Int16: Int16(), reflect.Int32: Int32(), reflect.Int64: Int64(),
	}[t.Kind()]
}

// named holds no function, so that two for one type count as the same serde. Users compile
// it for every type of theirs, so the work is done by functions that are not generic.
type named[T any] struct{ kind reflect.Kind }

func (s named[T]) Encode(c Context, dst []byte, v T) ([]byte, error) {
	return encodeKind(s.kind, c, dst, unsafe.Pointer(&v))
}

func (s named[T]) Decode(c Context, data []byte) (v T, err error) {
	err = decodeKind(s.kind, c, data, unsafe.Pointer(&v))
	return v, err
}

// OneSpelling marks a serde under which no other bytes decode to an equal key.
func (named[T]) OneSpelling() {}

// encodeKind and decodeKind take a pointer to a value of the kind, which makes their casts sound.
func encodeKind(kind reflect.Kind, c Context, dst []byte, v unsafe.Pointer) ([]byte, error) {
	switch kind {
	case reflect.String:
		return String().Encode(c, dst, *(*string)(v))
	case reflect.Slice:
		return Bytes().Encode(c, dst, *(*[]byte)(v))
	case reflect.Bool:
		return Bool().Encode(c, dst, *(*bool)(v))
	case reflect.Float32:
		return Float32().Encode(c, dst, *(*float32)(v))
	case reflect.Float64:
		return Float64().Encode(c, dst, *(*float64)(v))
	case reflect.Int16:
		return Int16().Encode(c, dst, *(*int16)(v))
	case reflect.Int32:
		return Int32().Encode(c, dst, *(*int32)(v))
	case reflect.Int64:
		return Int64().Encode(c, dst, *(*int64)(v))
	}
	return Int().Encode(c, dst, *(*int)(v))
}

func decodeKind(kind reflect.Kind, c Context, data []byte, v unsafe.Pointer) (err error) {
	switch kind {
	case reflect.String:
		*(*string)(v), err = String().Decode(c, data)
	case reflect.Slice:
		*(*[]byte)(v), err = Bytes().Decode(c, data)
	case reflect.Bool:
		*(*bool)(v), err = Bool().Decode(c, data)
	case reflect.Float32:
		*(*float32)(v), err = Float32().Decode(c, data)
	case reflect.Float64:
		*(*float64)(v), err = Float64().Decode(c, data)
	case reflect.Int16:
		*(*int16)(v), err = Int16().Decode(c, data)
	case reflect.Int32:
		*(*int32)(v), err = Int32().Decode(c, data)
	case reflect.Int64:
		*(*int64)(v), err = Int64().Decode(c, data)
	default:
		*(*int)(v), err = Int().Decode(c, data)
	}
	return err
}
