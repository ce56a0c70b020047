package debezium

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"sync"

	"github.com/millrace/millrace/internal/base/nulls"
	"github.com/millrace/millrace/internal/base/spelling"
	"github.com/millrace/millrace/serde"
)

// JSON returns a serde for events that Connect's JSON converter wrote, with or without
// its "schema" and "payload". Row is converted as by [serde.JSON], with the options.
//
// Without the schema nothing gives a number's unit or a decimal's scale. Such a column
// must then be read as it is written, or it is an error.
func JSON[Row any](options ...json.Options) serde.Serde[Row] {
	return &changes[Row]{events: newConnectJSON[envelope[Row]](options), rows: serde.JSON[Row](options...)}
}

// JSONKey returns a serde for the keys of those events: a struct of the primary key's
// columns. It writes them with no schema.
func JSONKey[K any](options ...json.Options) serde.Serde[K] { return newConnectJSON[K](options) }

// maxSchemas bounds the schemas that a serde remembers. A table has a new one at each change of its columns.
const maxSchemas = 64

// connectJSON reads what Connect's JSON converter writes. It is safe for concurrent use.
type connectJSON[T any] struct {
	options json.Options
	// stored is for the application's own topics, and bare for values with no schema.
	stored, bare serde.Serde[T]

	mu       sync.Mutex
	bySchema map[string]serde.Serde[T]
}

func newConnectJSON[T any](options []json.Options) *connectJSON[T] {
	joined := json.JoinOptions(options...)
	return &connectJSON[T]{
		options:  joined,
		stored:   serde.JSON[T](joined),
		bare:     serde.JSON[T](withColumnTypes(joined, nil)),
		bySchema: map[string]serde.Serde[T]{},
	}
}

// Converts returns the serde of the stored bytes, for the parts of the library that go by a serde's family.
func (s *connectJSON[T]) Converts() any { return s.stored }

func (s *connectJSON[T]) Encode(c serde.Context, dst []byte, v T) ([]byte, error) {
	if c.Internal {
		return s.stored.Encode(c, dst, v)
	}
	return s.bare.Encode(c, dst, v)
}

func (s *connectJSON[T]) Decode(c serde.Context, data []byte) (zero T, _ error) {
	if c.Internal {
		return s.stored.Decode(c, data)
	}
	var wrapper struct {
		Schema  jsontext.Value `json:"schema"`
		Payload jsontext.Value `json:"payload"`
	}
	if json.Unmarshal(data, &wrapper, jsontext.AllowInvalidUTF8(true)) != nil || wrapper.Schema == nil || wrapper.Payload == nil {
		return s.bare.Decode(c, data)
	}
	if wrapper.Payload.Kind() == 'n' {
		return zero, nulls.ErrTombstone
	}
	typed, err := s.forSchema(wrapper.Schema)
	if err != nil {
		return zero, err
	}
	v, err := typed.Decode(serde.Context{}, wrapper.Payload)
	if watch := spelling.From(c.Context()); err == nil && c.IsKey && watch != nil {
		// The schema is part of the bytes that were hashed, and it names the table.
		var own []byte
		own, err = s.bare.Encode(c, nil, v)
		if err == nil {
			err = watch.NoteWrapped(c.Topic, wrapper.Schema, data, own)
		}
	}
	return v, err
}

func (s *connectJSON[T]) forSchema(text []byte) (serde.Serde[T], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.bySchema[string(text)]; known != nil {
		return known, nil
	}
	var schema *column
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, fmt.Errorf("the value's schema is not Connect's: %w", err)
	}
	if len(s.bySchema) == maxSchemas {
		clear(s.bySchema)
	}
	typed := serde.JSON[T](withColumnTypes(s.options, schema))
	s.bySchema[string(text)] = typed
	return typed, nil
}
