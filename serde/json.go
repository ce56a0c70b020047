package serde

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/millrace/millrace/internal/base/jsonplan"
	"github.com/millrace/millrace/internal/base/nulls"
	"github.com/millrace/millrace/internal/base/spelling"
)

// JSON stores a value as JSON, by the rules of encoding/json/v2 and the given
// options. Map keys are sorted, so equal values give equal bytes. Unknown
// members are ignored, and member names are matched case-sensitively. A
// time.Duration is a count of nanoseconds.
//
// In an input topic the text null is a null, and so deletes a table's row, unless
// T has a value that is written as null, as a pointer does.
//
// A number in an `any` is a float64, which rounds integers of more than 15 digits.
// [ExactNumbers] keeps them.
//
// Only exported fields are stored. An accumulator must keep all of its state in
// them, or it loses the rest whenever it is read back from its store.
//
// It is several times faster with no options and a T that has no maps, interfaces
// or marshaling methods other than those of time.Time. The results are the same.
func JSON[T any](options ...json.Options) Serde[T] {
	defaults := json.JoinOptions(json.Deterministic(true), jsonv1.FormatDurationAsNano(true))
	s := &jsonSerde[T]{options: json.JoinOptions(defaults, json.JoinOptions(options...))}
	if len(options) == 0 {
		s.plan = jsonplan.For(reflect.TypeFor[T]())
	}
	return s
}

// ExactNumbers is an option for [JSON] that reads a number in an `any` as an
// encoding/json Number, which keeps every digit. It sets the option
// json.WithUnmarshalers, of which the last one counts.
func ExactNumbers() json.Options {
	return json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, v *any) error {
		if decoder.PeekKind() != '0' {
			return errors.ErrUnsupported // The default takes over.
		}
		number, err := decoder.ReadValue()
		*v = jsonv1.Number(number)
		return err
	}))
}

type jsonSerde[T any] struct {
	options json.Options
	// plan is nil if json/v2 has to do all the work.
	plan *jsonplan.Plan
}

func (s *jsonSerde[T]) Encode(_ Context, dst []byte, v T) ([]byte, error) {
	if s.plan != nil {
		if data, ok := s.plan.Encode(dst, unsafe.Pointer(&v)); ok {
			return data, nil
		}
	}
	copied := v // This moves to the heap, so that v need not.
	data, err := json.Marshal(&copied, s.options)
	if err != nil {
		return dst, fmt.Errorf("encode %T as JSON: %w", copied, err)
	}
	return append(dst, data...), nil
}

func (s *jsonSerde[T]) Decode(c Context, data []byte) (T, error) {
	var v, zero T
	if isJSONNull(data) && nulls.Allowed(c.Context()) && !s.holdsNull() {
		return zero, nulls.ErrTombstone
	}
	if s.plan == nil || !s.plan.Decode(data, unsafe.Pointer(&v)) {
		decoded := new(T)
		if err := unmarshal(data, decoded, s.options); err != nil {
			return zero, fmt.Errorf("decode JSON into %T: %w", zero, err)
		}
		v = *decoded
	}
	if c.IsKey && !c.Internal {
		if watch := spelling.From(c.Context()); watch != nil && !watch.IsPlainJSON(data) {
			return v, s.noteSpelling(c, watch, data, v)
		}
	}
	return v, nil
}

func (s *jsonSerde[T]) noteSpelling(c Context, watch *spelling.Watch, data []byte, key T) error {
	own, err := s.Encode(c, nil, key)
	if err != nil {
		return err
	}
	return watch.NoteJSON(c.Topic, data, own)
}

func isJSONNull(data []byte) bool {
	isObject := len(data) > 0 && data[0] == '{'
	return !isObject && string(bytes.TrimSpace(data)) == "null"
}

// holdsNull reports whether a T that is read from null is written as null again.
func (s *jsonSerde[T]) holdsNull() bool {
	var v T
	if json.Unmarshal([]byte("null"), &v, s.options) != nil {
		return false
	}
	data, err := json.Marshal(&v, s.options)
	return err == nil && isJSONNull(data)
}

func unmarshal(data []byte, v any, options json.Options) error {
	err := json.Unmarshal(data, v, options)
	if err == nil {
		return nil
	}
	reflect.ValueOf(v).Elem().SetZero()
	return unmarshalFlawed(data, v, options, err)
}

// unmarshalFlawed reads a text that json.Unmarshal has refused, if its flaws cannot
// change the value: a byte order mark, or broken Unicode in a member that is never read.
func unmarshalFlawed(data []byte, v any, options json.Options, refusal error) error {
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	one, other := replaceBrokenStrings(text, "a"), replaceBrokenStrings(text, "b")
	if bytes.Equal(one, data) {
		return refusal
	}
	if err := json.Unmarshal(one, v, options); err != nil {
		return err
	}
	// The broken strings are never read if their replacements make no difference.
	again := reflect.New(reflect.TypeOf(v).Elem()).Interface()
	if json.Unmarshal(other, again, options) != nil || !reflect.DeepEqual(v, again) {
		return fmt.Errorf("%w; the option jsontext.AllowInvalidUTF8(true) reads that as U+FFFD", refusal)
	}
	return nil
}

// replaceBrokenStrings gives each string that is not valid Unicode a text of its own,
// which holds mark. It leaves the text as it is from the first other flaw on.
func replaceBrokenStrings(text []byte, mark string) (replaced []byte) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	copied := 0
	for {
		start := int(decoder.InputOffset())
		token, err := decoder.ReadToken()
		if err != nil {
			return append(replaced, text[copied:]...)
		}
		if token.Kind() != '"' || !strings.Contains(token.String(), "\ufffd") {
			continue
		}
		start += bytes.IndexByte(text[start:], '"')
		if end := int(decoder.InputOffset()); !jsontext.Value(text[start:end]).IsValid() {
			replaced = fmt.Appendf(append(replaced, text[copied:start]...), "\"\ufffd%s%d\"", mark, start)
			copied = end
		}
	}
}
