package schemareg

import (
	"encoding/json/jsontext"
	"fmt"

	"github.com/millrace/millrace/serde"
)

// Codec writes and reads under one schema.
type Codec[T any] struct {
	Encode EncodeFunc[T]
	Decode DecodeFunc[T]
}

// Unframed makes a serde with no header and no registry. It has one codec for users'
// topics, and one for changelogs and repartition topics.
func Unframed[T any](record string, users, internal Codec[T]) serde.Serde[T] {
	return &unframed[T]{record, users, internal}
}

type unframed[T any] struct {
	record          string
	users, internal Codec[T]
}

func (s *unframed[T]) codecAt(c serde.Context) Codec[T] {
	if c.Internal {
		return s.internal
	}
	return s.users
}

func (s *unframed[T]) Encode(c serde.Context, dst []byte, v T) ([]byte, error) {
	data, err := s.codecAt(c).Encode(dst, v)
	if err != nil {
		return dst, fmt.Errorf("encode %s: %w", s.record, err)
	}
	return data, nil
}

func (s *unframed[T]) Decode(c serde.Context, data []byte) (T, error) {
	v, err := s.codecAt(c).Decode(c, data)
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
