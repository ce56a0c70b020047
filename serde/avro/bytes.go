package avro

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/codec/avro"
	"github.com/millrace/millrace/internal/codec/schemareg"
	"github.com/millrace/millrace/serde"
)

// bytesLength says whether a value whose whole schema is "bytes" has a length in front.
// Avro gives it one, and Confluent's serializers leave it out. Nothing in the data tells which.
type bytesLength int

const (
	// byType leaves it out of plain bytes. A decimal keeps it: read as digits, the length in
	// the topics that we have written would change every amount in silence.
	byType bytesLength = iota
	always
	never
)

// of returns whether a schema is "bytes", and whether its values go without a length.
func (l bytesLength) of(schema *schemareg.Schema) (isBytes, bare bool) {
	parsed, err := avro.Parse(schema.Texts()...)
	if err != nil || parsed.Kind != avro.Bytes {
		return false, false
	}
	return true, l == never || l == byType && !parsed.IsDecimal()
}

// withBytesLength applies the choice to the format of users' topics.
func withBytesLength[T any](plain schemareg.Format[T], length bytesLength) schemareg.Format[T] {
	encoder := func(schema *schemareg.Schema, encode schemareg.EncodeFunc[T]) schemareg.EncodeFunc[T] {
		if _, bare := length.of(schema); bare {
			return withoutLength(encode)
		}
		return encode
	}
	format := plain
	format.Encode = encoder(plain.Schema, plain.Encode)
	format.EncoderFor = func(schema *schemareg.Schema) (schemareg.EncodeFunc[T], error) {
		encode, err := plain.EncoderFor(schema)
		return encoder(schema, encode), err
	}
	format.DecoderFor = func(schema *schemareg.Schema) (schemareg.DecodeFunc[T], error) {
		decode, err := plain.DecoderFor(schema)
		isBytes, bare := length.of(schema)
		if err != nil || !isBytes {
			return decode, err
		}
		return func(c serde.Context, data []byte) (zero T, _ error) {
			if bare {
				return decode(c, append(binary.AppendVarint(nil, int64(len(data))), data...))
			}
			if claimed, size := binary.Varint(data); claimed != int64(len(data)-size) {
				return zero, fmt.Errorf("the %d bytes do not start with their length: "+
					"if Confluent's serializer wrote them, use avro.BytesLength(false)", len(data))
			}
			return decode(c, data)
		}, nil
	}
	return format
}

func withoutLength[T any](encode schemareg.EncodeFunc[T]) schemareg.EncodeFunc[T] {
	return func(dst []byte, v T) ([]byte, error) {
		data, err := encode(dst, v)
		if err != nil {
			return dst, err
		}
		_, size := binary.Varint(data[len(dst):])
		return slices.Delete(data, len(dst), len(dst)+size), nil
	}
}
