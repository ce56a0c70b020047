package schemareg

import (
	"encoding/json/jsontext"
	"fmt"

	"github.com/millrace/millrace/serde"
)

// Unframed makes a serde of a format's functions, with no header and no registry.
func Unframed[T any](record string, encode EncodeFunc[T], decode DecodeFunc[T]) serde.Serde[T] {
	return &unframed[T]{record, encode, decode}
}

type unframed[T any] struct {
	record string
	encode EncodeFunc[T]
	decode DecodeFunc[T]
}

func (s *unframed[T]) Encode(_ serde.Context, dst []byte, v T) ([]byte, error) {
	data, err := s.encode(dst, v)
	if err != nil {
		return dst, fmt.Errorf("encode %s: %w", s.record, err)
	}
	return data, nil
}

func (s *unframed[T]) Decode(c serde.Context, data []byte) (T, error) {
	v, err := s.decode(c, data)
	if err != nil {
		var zero T
		switch {
		case looksLikeJSON(data) && jsontext.Value(data).IsValid():
			err = fmt.Errorf("%w; the data is plain JSON: read it with serde.JSON, or fix its writer", err)
		case len(data) >= HeaderSize && data[0] == 0 && data[1] == 0:
			err = fmt.Errorf("%w; if the data starts with a schema registry header, make the serde with New, not Plain", err)
		}
		return zero, fmt.Errorf("decode %s: %w", s.record, err)
	}
	return v, nil
}
