package postgres

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// binaryEncoderFor returns an encoder for COPY's binary format, which costs the server a third less
// than text. It stores and refuses just what the text would. It is nil for all but the common types.
func binaryEncoderFor(b binding) encoder {
	c := b.column.typ
	switch {
	case b.column.enum || c.is(pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.JSONOID):
		return b.encode
	case c.is(pgtype.JSONBOID):
		const version = 1
		return func(buf []byte, v reflect.Value) ([]byte, error) { return b.encode(append(buf, version), v) }
	default:
		return binaryScalarEncoder(b.typ, c)
	}
}

// binaryScalarEncoder is for the built-in types whose binary form is not text.
func binaryScalarEncoder(t reflect.Type, c columnType) encoder {
	isInt := reflect.Zero(t).CanInt()
	switch {
	case t.Kind() == reflect.Pointer:
		return pointerEncoder(binaryScalarEncoder(t.Elem(), c))
	case isSQLNull(t):
		return sqlNullEncoder(binaryScalarEncoder(t.Field(0).Type, c))
	case reflect.PointerTo(t).Implements(valuerType):
		return nil
	case t.Kind() == reflect.Bool && c.is(pgtype.BoolOID):
		return encodeBinaryBool
	case isInt && c.is(pgtype.Int2OID):
		return binaryIntEncoder(2)
	case isInt && c.is(pgtype.Int4OID):
		return binaryIntEncoder(4)
	case isInt && c.is(pgtype.Int8OID):
		return binaryIntEncoder(8)
	case t.Kind() == reflect.Float64 && c.is(pgtype.Float8OID):
		return encodeBinaryFloat
	case isBytes(t) && c.is(pgtype.ByteaOID), isBytes(t) && t.Kind() == reflect.Array && t.Len() == 16 && c.is(pgtype.UUIDOID):
		return encodeBinaryBytes
	case t == timeType && c.is(pgtype.TimestamptzOID, pgtype.TimestampOID):
		return encodeBinaryTime
	default:
		return nil
	}
}

func encodeBinaryBool(buf []byte, v reflect.Value) ([]byte, error) {
	if v.Bool() {
		return append(buf, 1), nil
	}
	return append(buf, 0), nil
}

func binaryIntEncoder(size int) encoder {
	unusedBits := 64 - 8*size
	return func(buf []byte, v reflect.Value) ([]byte, error) {
		n := v.Int()
		if n<<unusedBits>>unusedBits != n {
			return nil, fmt.Errorf("%d is out of range for the column's type", n)
		}
		return binary.BigEndian.AppendUint64(buf, uint64(n<<unusedBits))[:len(buf)+size], nil
	}
}

func encodeBinaryFloat(buf []byte, v reflect.Value) ([]byte, error) {
	return binary.BigEndian.AppendUint64(buf, math.Float64bits(v.Float())), nil
}

func encodeBinaryBytes(buf []byte, v reflect.Value) ([]byte, error) {
	if v.Kind() == reflect.Slice && v.IsNil() {
		return nil, errNull
	}
	return append(buf, v.Bytes()...), nil
}

func encodeBinaryTime(buf []byte, v reflect.Value) ([]byte, error) {
	const epoch = 946_684_800 // PostgreSQL counts from the start of 2000.
	t := v.Addr().Interface().(*time.Time).UTC()
	if err := checkYear(t.Year()); err != nil {
		return nil, err
	}
	micros := (t.Unix()-epoch)*1e6 + int64(t.Nanosecond()/1000)
	return binary.BigEndian.AppendUint64(buf, uint64(micros)), nil
}
