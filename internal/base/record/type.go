package record

import (
	"reflect"
	"time"

	"github.com/millrace/millrace/serde"
)

// Type stands for a key's or a value's type T in code that is not generic, and so is
// compiled once and not in each user's package. Such code holds a T as a *T in an any,
// which costs no allocation. A Type never changes, and any goroutine may use it.
type Type struct {
	Reflect reflect.Type
	// Flat says that assignment makes an independent copy.
	Flat   bool
	Assign func(to, from any)
	// Clear assigns the zero value.
	Clear func(to any)
	// Clone makes an independent copy. It is nil if only a serde can.
	Clone func(to, from any)
	// Primitive is the serde of the primitive that T is defined as, or nil.
	Primitive any

	newSerde func() *Serde
}

// TypeOf returns the Type of T.
//
//go:noinline
func TypeOf[T any]() *Type {
	t := &Type{
		Assign:    func(to, from any) { *to.(*T) = *from.(*T) },
		Clear:     func(to any) { *to.(*T) = *new(T) },
		Primitive: serde.Named[T](),
		newSerde:  newSerde[T],
	}
	type cloner interface{ Clone() T }
	if _, ok := any(*new(T)).(cloner); ok {
		t.Clone = func(to, from any) { *to.(*T) = any(*from.(*T)).(cloner).Clone() }
	}
	t.inspect((*T)(nil))
	return t
}

func (t *Type) inspect(pointer any) {
	t.Reflect = reflect.TypeOf(pointer).Elem()
	t.Flat = isFlat(t.Reflect)
	if t.Flat {
		t.Clone = t.Assign
	}
}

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

// New returns a pointer to a new zero value.
func (t *Type) New() any { return reflect.New(t.Reflect).Interface() }

// Box returns the T that a pointer holds.
func (t *Type) Box(from any) any { return reflect.ValueOf(from).Elem().Interface() }

// Unbox returns a pointer to a copy of value, which must be a T.
func (t *Type) Unbox(value any) any {
	pointer := reflect.New(t.Reflect)
	pointer.Elem().Set(reflect.ValueOf(value))
	return pointer.Interface()
}

// Accepts reports whether s is a serde.Serde[T].
func (t *Type) Accepts(s any) bool { return t.newSerde().Use(s) }

// Serde returns s, which is a serde.Serde[T], for use through pointers.
func (t *Type) Serde(s any) *Serde {
	erased := t.newSerde()
	if erased.Use(s) && s == any(serde.String()) {
		erased.inlineStrings()
	}
	return erased
}

// inlineStrings does the work of serde.String itself, until the next Use. Most keys are strings,
// and passing a context on to that serde, which has no use for one, costs as much as its work.
func (s *Serde) inlineStrings() {
	general := *s
	s.Use = func(other any) bool {
		*s = general
		return s.Use(other)
	}
	s.Encode = func(_ *serde.Context, dst []byte, from any) ([]byte, error) {
		if dst == nil {
			dst = []byte{}
		}
		return append(dst, *from.(*string)...), nil
	}
	s.Decode = func(_ *serde.Context, data []byte, to any) error {
		*to.(*string) = string(data)
		return nil
	}
}

// Serde is a serde.Serde[T] that takes a *T in the place of each T.
type Serde struct {
	// Use replaces the serde inside, and reports whether s is one of the right type.
	Use func(s any) bool
	// Encode appends to dst. Its result is never nil, which would be null.
	Encode func(c *serde.Context, dst []byte, from any) ([]byte, error)
	// Decode replaces the whole of *to, unless it fails.
	Decode func(c *serde.Context, data []byte, to any) error
}

// SerdeOf is [Type.Serde] for a caller that has no other need of the Type.
func SerdeOf[T any](s any) *Serde {
	erased := newSerde[T]()
	erased.Use(s)
	return erased
}

//go:noinline
func newSerde[T any]() *Serde {
	var typed serde.Serde[T]
	return &Serde{
		Use: func(s any) (ok bool) {
			typed, ok = s.(serde.Serde[T])
			return ok
		},
		Encode: func(c *serde.Context, dst []byte, from any) ([]byte, error) {
			data, err := typed.Encode(*c, dst, *from.(*T))
			if data == nil {
				data = []byte{}
			}
			return data, err
		},
		Decode: func(c *serde.Context, data []byte, to any) error {
			value, err := typed.Decode(*c, data)
			if err == nil {
				*to.(*T) = value
			}
			return err
		},
	}
}
