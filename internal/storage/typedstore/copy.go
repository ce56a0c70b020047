package typedstore

import (
	"reflect"
	"time"

	"github.com/millrace/millrace/serde"
)

// Codec is a serde bound to its place.
type Codec[T any] struct {
	Serde   serde.Serde[T]
	Context serde.Context
	// clone is nil when the type can be copied only through its bytes.
	clone func(T) T
	flat  bool
}

// NewCodec binds a serde to a context.
func NewCodec[T any](s serde.Serde[T], c serde.Context) Codec[T] {
	codec := Codec[T]{Serde: s, Context: c, flat: isFlat(reflect.TypeFor[T]())}
	type cloner interface{ Clone() T }
	if codec.flat {
		codec.clone = func(v T) T { return v }
	} else if _, ok := any(*new(T)).(cloner); ok {
		codec.clone = func(v T) T { return any(v).(cloner).Clone() }
	}
	return codec
}

// CopiesByBytes reports whether [Codec.Copy] needs a serde for a T.
func CopiesByBytes[T any]() bool { return NewCodec[T](nil, serde.Context{}).clone == nil }

// Encode appends v's bytes to dst. The result is never nil, which would be null.
func (c *Codec[T]) Encode(dst []byte, v T) ([]byte, error) {
	data, err := c.Serde.Encode(c.Context, dst, v)
	if data == nil {
		data = []byte{}
	}
	return data, err
}

// Decode reads a value.
func (c *Codec[T]) Decode(data []byte) (T, error) { return c.Serde.Decode(c.Context, data) }

// Copy returns a value that shares no memory with v that could be changed.
func (c *Codec[T]) Copy(v T) (T, error) {
	if c.clone != nil {
		return c.clone(v), nil
	}
	data, err := c.Encode(nil, v)
	if err != nil {
		return v, err
	}
	return c.Decode(data)
}

// isFlat reports whether assignment makes an independent copy of a value.
func isFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isFlat(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return true // Its location is immutable.
		}
		for field := range t.Fields() {
			if !isFlat(field.Type) {
				return false
			}
		}
		return true
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	default:
		return true
	}
}
