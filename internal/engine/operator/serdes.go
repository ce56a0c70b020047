package operator

import (
	"reflect"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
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

// AnySerdeOption returns the serde of type t that an option gives the step, or else
// upstream's, which may be nil.
func AnySerdeOption(s *Step, option Setting[any], t *record.Type, upstream any) any {
	given, set := option.Get(s)
	if !set {
		return upstream
	}
	if !t.Accepts(given) {
		s.Fail("%s is a %T, which is no serde for %v: pass one for that type", option, given, t.Reflect)
		return upstream
	}
	return given
}

// Inherit returns a serde if it also serves type t, and otherwise nil.
func Inherit(t *record.Type, known any) any {
	if t.Accepts(known) {
		return known
	}
	return nil
}

// AnySerdeRef holds a serde that is settled in Build.
type AnySerdeRef struct {
	Type  *record.Type
	Serde any
}

// RequireAnySerde returns a slot that holds known or, if that is nil, the registered or
// built-in serde of type t, or else, for values, that of an input topic. What says which data it is for, such as "keys".
func RequireAnySerde(s *Step, what string, t *record.Type, known any) *AnySerdeRef {
	slot := &AnySerdeRef{Type: t, Serde: known}
	s.AtBuild(func() {
		if slot.Serde == nil {
			slot.Serde = s.Builder.defaultSerde(t)
		}
		if slot.Serde == nil && !strings.HasSuffix(what, "keys") { // Which bytes keys have decides where they go.
			slot.Serde = s.Builder.inputSerde(t)
		}
		if slot.Serde == nil {
			s.Fail("no serde for its %s, of type %v: register one, as in b.Use(serde.JSON[%v]()), or pass KeySerde or ValueSerde",
				what, t.Reflect, t.Reflect)
		}
		s.Node.Encodings = append(s.Node.Encodings, topology.Encoding{
			What: what, Data: t.Reflect, Serde: reflect.TypeOf(record.Unconverted(slot.Serde)), Instance: slot.Serde,
		})
	})
	return slot
}

// defaultSerde returns the registered or built-in serde for a type, or nil.
func (b *Builder) defaultSerde(t *record.Type) any {
	for _, candidate := range []any{b.serdes[t.Reflect], t.Primitive, serde.UUID()} {
		if t.Accepts(candidate) {
			return candidate
		}
	}
	return nil
}

// inputSerde returns the serde that the input topics have for values of a type, if they agree on one.
func (b *Builder) inputSerde(t *record.Type) (found any) {
	for _, candidate := range b.inputSerdes {
		if !t.Accepts(candidate) {
			continue
		}
		if found != nil && !SameSerde(found, candidate) {
			return nil
		}
		found = candidate
	}
	return found
}

// SameSerde reports whether two serdes are known to write the same bytes.
func SameSerde(a, b any) bool {
	if reflect.ValueOf(a).Kind() == reflect.Pointer {
		return a == b // What it points to may be in use.
	}
	return reflect.DeepEqual(a, b)
}

// blank stands in for the serde of values that cross a repartition topic but are never
// looked at. They are written as no bytes, unless a later step asks for them.
type blank struct{ wanted *AnySerdeRef }

// topicSerde prepares the serde of a topic's keys or values for use in one task.
func topicSerde(t *record.Type, s any) *record.Serde {
	b, isBlank := s.(*blank)
	switch {
	case !isBlank:
		return t.Serde(s)
	case b.wanted != nil:
		return t.Serde(b.wanted.Serde)
	}
	return &record.Serde{
		Encode: func(_ *serde.Context, dst []byte, _ any) ([]byte, error) {
			if dst == nil {
				return []byte{}, nil
			}
			return dst, nil
		},
		Decode: func(*serde.Context, []byte, any) error { return nil },
	}
}
