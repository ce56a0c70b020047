package postgres

import (
	"database/sql/driver"
	"encoding"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// An encoder appends a value in a form that its column's type reads, or returns [errNull].
// The value must be addressable.
//
// That form is text, except in binary.go, so that the server judges what fits. The driver's
// own encoders cut 1.5 down to 1, and wrap a distant time round, without a word.
type encoder func(buf []byte, v reflect.Value) ([]byte, error)

var errNull = errors.New("null")

var (
	valuerType        = reflect.TypeFor[driver.Valuer]()
	textMarshalerType = reflect.TypeFor[encoding.TextMarshaler]()
	timeType          = reflect.TypeFor[time.Time]()
	durationType      = reflect.TypeFor[time.Duration]()
	ratType           = reflect.TypeFor[big.Rat]()
)

func (c columnType) is(oids ...uint32) bool { return slices.Contains(oids, c.oid) }

// encoderFor returns nil if a Go type does not suit a column. If exact, the
// encoder refuses a value that it cannot write in full, as a key needs.
func encoderFor(t reflect.Type, c columnType, exact bool) encoder {
	switch {
	case t.Kind() == reflect.Pointer:
		return pointerEncoder(encoderFor(t.Elem(), c, exact))
	case isSQLNull(t):
		return sqlNullEncoder(encoderFor(t.Field(0).Type, c, exact))
	case reflect.PointerTo(t).Implements(valuerType):
		return valuerEncoder(c, exact)
	case c.is(pgtype.JSONOID, pgtype.JSONBOID):
		return jsonEncoder(t)
	case t == timeType:
		return timeEncoder(c, exact)
	case t == durationType && c.is(pgtype.IntervalOID):
		return durationEncoder(exact)
	case t == ratType && c.is(pgtype.NumericOID):
		return encodeRat
	}
	if encode := kindEncoder(t, c, exact); encode != nil {
		return encode
	}
	if reflect.PointerTo(t).Implements(textMarshalerType) && takesText(c) {
		return textMarshalerEncoder(c)
	}
	return nil
}

func kindEncoder(t reflect.Type, c columnType, exact bool) encoder {
	zero := reflect.Zero(t)
	holdsIntegers := c.is(pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID)
	isList := t.Kind() == reflect.Slice || t.Kind() == reflect.Array
	switch {
	case t.Kind() == reflect.Bool && c.is(pgtype.BoolOID):
		return encodeBool
	case zero.CanInt() && holdsIntegers:
		return encodeInt
	case zero.CanUint() && holdsIntegers:
		return encodeUint
	case zero.CanFloat() && c.is(pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID):
		return floatEncoder(t.Bits(), c)
	case t.Kind() == reflect.String && takesText(c):
		return func(buf []byte, v reflect.Value) ([]byte, error) { return appendText(buf, v.String(), c) }
	case isBytes(t) && c.is(pgtype.ByteaOID):
		return hexEncoder(`\x`)
	case isBytes(t) && t.Kind() == reflect.Array && t.Len() == 16 && c.is(pgtype.UUIDOID):
		return hexEncoder("")
	case isList && c.element != 0:
		return arrayEncoder(encoderFor(t.Elem(), columnType{oid: c.element}, exact))
	default:
		return nil
	}
}

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

// takesText reports whether a string may go to a column. It may not if Go has a better
// type for the column, or if the server would cut it short or read it by its locale.
func takesText(c columnType) bool {
	const moneyOID = 790
	return c.element == 0 && !c.is(
		pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.ByteaOID,
		pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.NameOID, pgtype.QCharOID, moneyOID)
}

// suitableType names a column type that takes a Go type.
func suitableType(t reflect.Type) string {
	for _, candidate := range []struct {
		name string
		oid  uint32
	}{
		{"boolean", pgtype.BoolOID}, {"bigint", pgtype.Int8OID}, {"double precision", pgtype.Float8OID},
		{"timestamptz", pgtype.TimestamptzOID}, {"text", pgtype.TextOID}, {"bytea", pgtype.ByteaOID},
	} {
		if encoderFor(t, columnType{oid: candidate.oid}, false) != nil {
			return candidate.name
		}
		if encoderFor(t, columnType{element: candidate.oid}, false) != nil {
			return candidate.name + "[]"
		}
	}
	return "jsonb"
}

func pointerEncoder(element encoder) encoder {
	if element == nil {
		return nil
	}
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		if v.IsNil() {
			return nil, errNull
		}
		return element(buf, v.Elem())
	}
}

// isSQLNull reports whether a type is sql.NullString or of its kind, whose two fields are the value and Valid.
func isSQLNull(t reflect.Type) bool {
	return t.PkgPath() == "database/sql" && t.Kind() == reflect.Struct && reflect.PointerTo(t).Implements(valuerType)
}

func sqlNullEncoder(value encoder) encoder {
	if value == nil {
		return nil
	}
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		if !v.Field(1).Bool() {
			return nil, errNull
		}
		return value(buf, v.Field(0))
	}
}

// valuerEncoder learns the type of the value only from each call.
func valuerEncoder(c columnType, exact bool) encoder {
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		value, err := v.Addr().Interface().(driver.Valuer).Value()
		if err != nil {
			return nil, err
		}
		if data, ok := value.([]byte); value == nil || ok && data == nil {
			return nil, errNull
		}
		if !driver.IsValue(value) {
			return nil, fmt.Errorf("its Value method returned a %T, which is no driver.Value", value)
		}
		held := reflect.New(reflect.TypeOf(value)).Elem()
		held.Set(reflect.ValueOf(value))
		switch text, isString := value.(string); {
		case isString && c.is(pgtype.ByteaOID):
			return hexEncoder(`\x`)(buf, reflect.ValueOf([]byte(text)))
		case isString:
			return appendText(buf, text, c)
		case isBytes(held.Type()) && !c.is(pgtype.ByteaOID):
			return appendText(buf, string(held.Bytes()), c)
		}
		encode := encoderFor(held.Type(), c, exact)
		if encode == nil {
			return nil, fmt.Errorf("its Value method returned a %T, which does not suit the column's type", value)
		}
		return encode(buf, held)
	}
}

func textMarshalerEncoder(c columnType) encoder {
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		text, err := v.Addr().Interface().(encoding.TextMarshaler).MarshalText()
		if err != nil {
			return nil, err
		}
		return appendText(buf, string(text), c)
	}
}

func arrayEncoder(element encoder) encoder {
	if element == nil {
		return nil
	}
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		if v.Kind() == reflect.Slice && v.IsNil() {
			return nil, errNull
		}
		buf = append(buf, '{')
		var text []byte
		for i := range v.Len() {
			if i > 0 {
				buf = append(buf, ',')
			}
			var err error
			text, err = element(text[:0], v.Index(i))
			switch {
			case errors.Is(err, errNull):
				buf = append(buf, "NULL"...)
			case err != nil:
				return nil, fmt.Errorf("element %d: %w", i, err)
			default:
				buf = appendQuoted(buf, text)
			}
		}
		return append(buf, '}'), nil
	}
}

func appendQuoted(buf, text []byte) []byte {
	buf = append(buf, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			buf = append(buf, '\\')
		}
		buf = append(buf, c)
	}
	return append(buf, '"')
}
