package serde

import (
	"encoding/binary"
	"fmt"
	"math"
	"uuid"

	"github.com/millrace/millrace/internal/base/spelling"
)

// String stores a string's bytes as they are, with no length.
func String() Serde[string] { return stringSerde{} }

// Bytes stores a byte slice as it is. A nil slice is an empty value, not a null.
func Bytes() Serde[[]byte] { return bytesSerde{} }

// Int16 stores two big-endian bytes, like Java's Short.
func Int16() Serde[int16] { return integer[int16]{size: 2} }

// Int32 stores four big-endian bytes, like Java's Integer.
func Int32() Serde[int32] { return integer[int32]{size: 4} }

// Int64 stores eight big-endian bytes, like Java's Long.
func Int64() Serde[int64] { return integer[int64]{size: 8} }

// Int stores eight big-endian bytes on every platform, like Java's Long.
func Int() Serde[int] { return integer[int]{size: 8} }

// Float32 stores four big-endian IEEE 754 bytes, like Java's Float.
func Float32() Serde[float32] { return float32Serde{} }

// Float64 stores eight big-endian IEEE 754 bytes, like Java's Double. As in
// Java, every NaN is written as the same bytes.
func Float64() Serde[float64] { return float64Serde{} }

// Bool stores one byte, 1 or 0, like Java's Boolean.
func Bool() Serde[bool] { return boolSerde{} }

// UUID stores the 36-character text form, like Java's UUID serializer.
func UUID() Serde[uuid.UUID] { return uuidSerde{} }

func wrongSize(kind string, want int, data []byte) error {
	return fmt.Errorf("%s takes %d bytes, but the data has %d: check that the writer uses the same serde", kind, want, len(data))
}

type stringSerde struct{}

func (stringSerde) Encode(_ Context, dst []byte, v string) ([]byte, error) {
	return append(dst, v...), nil
}

func (stringSerde) Decode(_ Context, data []byte) (string, error) { return string(data), nil }

type bytesSerde struct{}

func (bytesSerde) Encode(_ Context, dst, v []byte) ([]byte, error) { return append(dst, v...), nil }

func (bytesSerde) Decode(_ Context, data []byte) ([]byte, error) {
	return append([]byte{}, data...), nil
}

type integer[T int16 | int32 | int64 | int] struct{ size int }

func (s integer[T]) Encode(_ Context, dst []byte, v T) ([]byte, error) {
	switch s.size {
	case 2:
		return binary.BigEndian.AppendUint16(dst, uint16(v)), nil
	case 4:
		return binary.BigEndian.AppendUint32(dst, uint32(v)), nil
	default:
		return binary.BigEndian.AppendUint64(dst, uint64(v)), nil
	}
}

func (s integer[T]) Decode(_ Context, data []byte) (T, error) {
	if len(data) != s.size {
		return 0, wrongSize(fmt.Sprintf("an %T", T(0)), s.size, data)
	}
	switch s.size {
	case 2:
		return T(int16(binary.BigEndian.Uint16(data))), nil
	case 4:
		return T(int32(binary.BigEndian.Uint32(data))), nil
	}
	wide := int64(binary.BigEndian.Uint64(data))
	if int64(T(wide)) != wide {
		return 0, fmt.Errorf("%d does not fit an int on this platform: use serde.Int64", wide)
	}
	return T(wide), nil
}

type float32Serde struct{}

func (float32Serde) Encode(_ Context, dst []byte, v float32) ([]byte, error) {
	return binary.BigEndian.AppendUint32(dst, math.Float32bits(v)), nil
}

func (float32Serde) Decode(_ Context, data []byte) (float32, error) {
	if len(data) != 4 {
		return 0, wrongSize("a float32", 4, data)
	}
	return math.Float32frombits(binary.BigEndian.Uint32(data)), nil
}

// javaNaN is what Double.doubleToLongBits returns for every NaN.
const javaNaN = 0x7ff8000000000000

type float64Serde struct{}

func (float64Serde) Encode(_ Context, dst []byte, v float64) ([]byte, error) {
	if math.IsNaN(v) {
		return binary.BigEndian.AppendUint64(dst, javaNaN), nil
	}
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(v)), nil
}

func (float64Serde) Decode(_ Context, data []byte) (float64, error) {
	if len(data) != 8 {
		return 0, wrongSize("a float64", 8, data)
	}
	return math.Float64frombits(binary.BigEndian.Uint64(data)), nil
}

type boolSerde struct{}

func (boolSerde) Encode(_ Context, dst []byte, v bool) ([]byte, error) {
	if v {
		return append(dst, 1), nil
	}
	return append(dst, 0), nil
}

func (boolSerde) Decode(_ Context, data []byte) (bool, error) {
	if len(data) != 1 {
		return false, wrongSize("a bool", 1, data)
	}
	if data[0] > 1 {
		return false, fmt.Errorf("a bool is the byte 0 or 1, but the data is %d: check that the writer uses the same serde", data[0])
	}
	return data[0] == 1, nil
}

const uuidTextSize = 36

type uuidSerde struct{}

func (uuidSerde) Encode(_ Context, dst []byte, v uuid.UUID) ([]byte, error) { return v.AppendText(dst) }

func (uuidSerde) Decode(c Context, data []byte) (uuid.UUID, error) {
	if len(data) != uuidTextSize {
		return uuid.UUID{}, wrongSize("a UUID's text", uuidTextSize, data)
	}
	id, err := uuid.Parse(string(data))
	if err != nil {
		return uuid.UUID{}, fmt.Errorf("%q is not a UUID: %w", data, err)
	}
	if watch := spelling.From(c.Context()); c.IsKey && watch != nil {
		return id, noteCase(watch, c.Topic, data)
	}
	return id, nil
}

// noteCase is for producers that write UUIDs in upper case, as Swift and SQL Server do.
func noteCase(watch *spelling.Watch, topic string, text []byte) error {
	for _, c := range text {
		switch {
		case c >= 'a':
			return watch.Note(topic, "case", "in lower case")
		case c >= 'A':
			return watch.Note(topic, "case", "in upper case")
		}
	}
	return nil
}

// OneSpelling marks the serdes under which no other bytes decode to an equal key.
// Sources and queries need not look out for those.
func (stringSerde) OneSpelling()  {}
func (bytesSerde) OneSpelling()   {}
func (integer[T]) OneSpelling()   {}
func (float32Serde) OneSpelling() {}
func (float64Serde) OneSpelling() {}
func (boolSerde) OneSpelling()    {}
