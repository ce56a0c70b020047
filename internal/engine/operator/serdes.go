package operator

import (
	"reflect"

	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// The options that name a step's serdes. Their values are checked by [SerdeOption].
const (
	KeySerde   Setting[any] = "KeySerde"
	ValueSerde Setting[any] = "ValueSerde"
)

// Use registers the serde for a type that no step or topic gives one.
func Use[T any](b *Builder, s serde.Serde[T]) {
	if b.serdes == nil {
		b.serdes = map[reflect.Type]any{}
	}
	b.serdes[reflect.TypeFor[T]()] = s
}

// SerdeOption returns the serde that an option gives the step, or else upstream's,
// which may be nil.
func SerdeOption[T any](s *Step, option Setting[any], upstream serde.Serde[T]) serde.Serde[T] {
	given, set := option.Get(s)
	if !set {
		return upstream
	}
	own, ok := given.(serde.Serde[T])
	if !ok {
		s.Fail("%s is a %T, which is no serde for %v: pass one for that type", option, given, reflect.TypeFor[T]())
		return upstream
	}
	return own
}

// SerdeRef holds a serde that is settled in Build.
type SerdeRef[T any] struct{ serde.Serde[T] }

// RequireSerde returns a slot that holds known or, if that is nil, the registered or
// built-in serde of its type. What says which data it is for, such as "keys".
func RequireSerde[T any](s *Step, what string, known serde.Serde[T]) *SerdeRef[T] {
	slot := &SerdeRef[T]{known}
	s.AtBuild(func() {
		if slot.Serde == nil {
			slot.Serde = Default[T](s.Builder)
		}
		if t := reflect.TypeFor[T](); slot.Serde == nil {
			s.Fail("no serde for its %s, of type %v: register one, as in b.Use(serde.JSON[%v]()), or pass KeySerde or ValueSerde",
				what, t, t)
		}
		s.Node.Encodings = append(s.Node.Encodings, topology.Encoding{
			What: what, Data: reflect.TypeFor[T](), Serde: reflect.TypeOf(slot.Serde), Instance: slot.Serde,
		})
	})
	return slot
}

// Default returns the registered or built-in serde for a type, or nil. Call it
// no earlier than Build.
func Default[T any](b *Builder) serde.Serde[T] {
	for _, candidate := range []any{
		b.serdes[reflect.TypeFor[T]()],
		serde.String(), serde.Bytes(), serde.Bool(), serde.UUID(),
		serde.Int(), serde.Int16(), serde.Int32(), serde.Int64(), serde.Float32(), serde.Float64(),
	} {
		if s, ok := candidate.(serde.Serde[T]); ok {
			return s
		}
	}
	return nil
}

// SameSerde reports whether two serdes are known to write the same bytes.
func SameSerde[T any](a, b serde.Serde[T]) bool {
	if reflect.ValueOf(a).Kind() == reflect.Pointer {
		return any(a) == any(b) // What it points to may be in use.
	}
	return reflect.DeepEqual(a, b)
}

// blank stands in for values that cross a topic but are never looked at.
type blank[T any] struct{}

func (blank[T]) Encode(_ serde.Context, dst []byte, _ T) ([]byte, error) { return dst, nil }

func (blank[T]) Decode(serde.Context, []byte) (zero T, err error) { return zero, nil }
