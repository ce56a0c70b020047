package avro

import (
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"time"
	"uuid"

	"github.com/millrace/millrace/internal/codec/connect"
)

// A writer can state a value's meaning in ways that the specification ignores: by a
// "connect.name", or by a logical type that is misplaced or breaks a rule. Such a
// meaning counts only for a Go type that needs one, such as time.Time. An `any` or a
// plain number keeps the raw value, as in Java.

// logicalMeanings gives the logical types of numbers in Connect's terms.
var logicalMeanings = map[string]connect.Type{
	"date":             {Kind: connect.Timestamp, Unit: connect.Day},
	"timestamp-millis": {Kind: connect.Timestamp, Unit: time.Millisecond},
	"timestamp-micros": {Kind: connect.Timestamp, Unit: time.Microsecond},
	"timestamp-nanos":  {Kind: connect.Timestamp, Unit: time.Nanosecond},
	"time-millis":      {Kind: connect.Span, Unit: time.Millisecond},
	"time-micros":      {Kind: connect.Span, Unit: time.Microsecond},
}

// parseStated reads the meaning that node gives s, unless s has one already.
func parseStated(s *Schema, node map[string]any) {
	name, _ := node["connect.name"].(string)
	s.fromConnect = s.fromConnect || name != ""
	if s.Logical != "" || s.stated.Kind != 0 {
		return
	}
	parameters, _ := node["connect.parameters"].(map[string]any)
	stated, err := connect.Lookup(name, fmt.Sprint(parameters["scale"]))
	if logical, _ := node["logicalType"].(string); stated.Kind == 0 && logical != "" {
		name = logical
		stated, err = invalidLogical(logical, node)
	}
	switch {
	case err != nil:
		s.unparsed = err
	case stated.Kind == 0:
	case !carries(s, stated.Kind):
		s.unparsed = fmt.Errorf("%.80s does not apply to that type", name)
	default:
		s.stated = stated
		s.statedName = name
	}
}

func invalidLogical(name string, node map[string]any) (connect.Type, error) {
	if name == "decimal" && node["scale"] != nil {
		return connect.DecimalOf(fmt.Sprint(node["scale"]))
	}
	if meaning, known := logicalMeanings[strings.TrimPrefix(name, "local-")]; known {
		return meaning, nil
	}
	return connect.Type{}, fmt.Errorf("the logical type %.80q is unknown or invalid", name)
}

// carries reports whether values of a kind are written as s.
func carries(s *Schema, kind connect.Kind) bool {
	switch kind {
	case connect.Timestamp, connect.Span:
		return s.Kind == Int || s.Kind == Long
	case connect.Decimal:
		return s.Kind == Bytes || s.Kind == Fixed
	case connect.VariableDecimal:
		return len(s.Fields) == 2 && s.Fields[0].Schema.Kind == Int && s.Fields[1].Schema.Kind == Bytes
	}
	return s.Kind == String
}

// statedType is the Go type of the stated meaning of s, or nil.
func statedType(s *Schema) reflect.Type {
	switch s.stated.Kind {
	case connect.Timestamp, connect.TimestampText, connect.DateText:
		return timeType
	case connect.Span, connect.TimeText:
		return timeOfDayType
	case connect.Decimal, connect.VariableDecimal:
		return decimalType
	case connect.UUID:
		return uuidType
	}
	return nil
}

// IsDecimal reports whether s is a decimal, by its logical type or by a stated meaning.
func (s *Schema) IsDecimal() bool {
	return logicalType(s) == decimalType || statedType(s) == decimalType
}

// meaningOf gives a logical type and a stated meaning in the same terms.
func meaningOf(s *Schema) connect.Type {
	switch s.Logical {
	case "":
		return s.stated
	case "decimal":
		return connect.Type{Kind: connect.Decimal, Scale: s.Scale}
	case "uuid":
		return connect.Type{Kind: connect.UUID}
	}
	return logicalMeanings[strings.TrimPrefix(s.Logical, "local-")]
}

// statedDecoder reads data that is written as w, and has the given meaning.
func statedDecoder(w *Schema, meaning connect.Type) decodeFunc {
	switch meaning.Kind {
	case connect.Timestamp:
		return fromInteger(w, meaning.Time)
	case connect.Span:
		return fromInteger(w, meaning.Duration)
	case connect.TimestampText, connect.DateText:
		return fromText(w, meaning.ParseTime)
	case connect.TimeText:
		return fromText(w, meaning.ParseTimeOfDay)
	case connect.Decimal:
		return fromBlob(w, func(data []byte) (*big.Rat, error) { return connect.ReadDecimal(data, int64(meaning.Scale)) })
	case connect.UUID:
		return fromBlob(w, func(data []byte) (uuid.UUID, error) { return readUUID(w, data) })
	}
	return decodeAs(func(in *reader) (*big.Rat, error) {
		scale, err := in.integer(Int)
		if err != nil {
			return nil, err
		}
		data, err := in.blob(w.Fields[1].Schema)
		if err != nil {
			return nil, err
		}
		return connect.ReadDecimal(data, scale)
	})
}

func fromInteger[T any](w *Schema, convert func(int64) (T, error)) decodeFunc {
	return decodeAs(func(in *reader) (value T, err error) {
		n, err := in.integer(w.Kind)
		if err != nil {
			return value, err
		}
		return convert(n)
	})
}

func fromText[T any](w *Schema, parse func(string) (T, error)) decodeFunc {
	return fromBlob(w, func(data []byte) (T, error) { return parse(string(data)) })
}

// statedEncoder writes a value of statedType(s).
func statedEncoder(s *Schema) encodeFunc {
	meaning := s.stated
	switch meaning.Kind {
	case connect.Timestamp:
		return encodeAs(timeWriter(s, meaning.Unit))
	case connect.Span:
		return encodeAs(func(w *writer, d time.Duration) error { return w.integer(s.Kind, int64(d/meaning.Unit)) })
	case connect.TimestampText:
		return encodeAs(func(w *writer, t time.Time) error { return w.blob(s, t.UTC().AppendFormat(nil, meaning.Layout())) })
	case connect.DateText:
		return encodeAs(func(w *writer, t time.Time) error { return w.blob(s, t.AppendFormat(nil, time.DateOnly+"Z")) })
	case connect.TimeText:
		return encodeAs(func(w *writer, d time.Duration) error {
			if err := checkTimeOfDay(d); err != nil {
				return err
			}
			return w.blob(s, time.Time{}.Add(d).AppendFormat(nil, meaning.Layout()))
		})
	case connect.UUID:
		return encodeAs(func(w *writer, id uuid.UUID) error { return w.scalar(stringCodec, id.String()) })
	}
	return encodeAs(func(w *writer, d *big.Rat) error { return writeDecimal(w, s, d) })
}
