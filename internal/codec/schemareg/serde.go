package schemareg

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/serde"
)

// HeaderSize is the size of the magic byte and the schema id.
const HeaderSize = 5

// EncodeFunc appends what follows the header.
type EncodeFunc[T any] func(dst []byte, v T) ([]byte, error)

// DecodeFunc reads what follows the header.
type DecodeFunc[T any] func(data []byte) (T, error)

// Format is what a serde needs to know of Avro, Protobuf or JSON Schema.
type Format[T any] struct {
	Type sr.SchemaType
	// Record is the full name of the record or message.
	Record string
	Schema *Schema
	// Encode writes under Schema, and EncoderFor under another. If Encode is
	// nil, EncoderFor gets the registry's own rendering of Schema.
	Encode     EncodeFunc[T]
	EncoderFor func(*Schema) (EncodeFunc[T], error)
	// DecoderFor reads what was written under the given schema.
	DecoderFor func(*Schema) (DecodeFunc[T], error)
}

// NewSerde frames a format in the Confluent wire format.
func NewSerde[T any](c *Client, format Format[T]) (serde.Serde[T], error) {
	if c == nil || c.conn == nil {
		return nil, errors.New("there is no schema registry client: make one with registry.New")
	}
	return &framed[T]{connection: c.conn, policy: c.policy, format: format}, nil
}

type framed[T any] struct {
	*connection
	policy   Policy
	format   Format[T]
	writers  cache[place, writer[T]]
	decoders cache[int, DecodeFunc[T]]
	// goodKeys holds the ids already accepted for keys on a topic.
	goodKeys cache[keyCheck, struct{}]
}

type place struct {
	topic           string
	isKey, internal bool
}

type writer[T any] struct {
	id     int
	encode EncodeFunc[T]
}

func (s *framed[T]) Encode(c serde.Context, dst []byte, v T) ([]byte, error) {
	at := place{c.Topic, c.IsKey, c.Internal}
	w, ok := s.writers.get(at)
	if !ok {
		var err error
		w, err = s.newWriter(c)
		if serde.IsRetryable(err) {
			return dst, err
		} else if err != nil {
			return dst, fatal.Mark(err) // Every record would fail alike.
		}
		s.writers.put(at, w, s.cacheSize)
	}
	data, err := w.encode(binary.BigEndian.AppendUint32(append(dst, 0), uint32(w.id)), v)
	if err != nil {
		return dst, fmt.Errorf("encode %s: %w", s.format.Record, err)
	}
	return data, nil
}

// TopicSubject is the subject of a topic's keys or values under the topic strategy.
func TopicSubject(c serde.Context) string {
	if c.IsKey {
		return c.Topic + "-key"
	}
	return c.Topic + "-value"
}

// subject gives an internal topic a subject of its own under every strategy, so
// that private state never changes a subject that other teams share.
func (s *framed[T]) subject(c serde.Context) string {
	switch {
	case c.Topic == "":
		return s.format.Record
	case c.Internal || s.policy.Subject == nil:
		return TopicSubject(c)
	}
	return s.policy.Subject(c, s.format.Record)
}

func (s *framed[T]) newWriter(c serde.Context) (writer[T], error) {
	subject := s.subject(c)
	if subject == "" {
		return writer[T]{}, fmt.Errorf("the subject strategy gave topic %q an empty subject", c.Topic)
	}
	p := publisher{s.connection, s.format.Type, c.Internal || s.policy.Mode == AutoRegister, map[*Schema]int{}}
	keyID, err := s.keyID(c)
	switch {
	case err != nil:
		return writer[T]{}, err
	case keyID != 0:
		return s.pinnedKeyWriter(c, p, subject, keyID)
	case s.policy.Mode == UseLatest && !c.Internal:
		return s.latestWriter(c, subject)
	}
	request, err := p.request(c.Context(), s.format.Schema)
	if err != nil {
		return writer[T]{}, err
	}
	id, err := s.publishChecked(c, p, subject, request)
	if err != nil || s.format.Encode != nil {
		return writer[T]{id, s.format.Encode}, err
	}
	schema, err := s.byID(c.Context(), id, s.format.Type)
	if err != nil {
		return writer[T]{}, err
	}
	return s.foreignWriter(c, id, schema)
}

func (s *framed[T]) latestWriter(c serde.Context, subject string) (writer[T], error) {
	latest, err := s.api.SchemaByVersion(c.Context(), subject, latestVersion)
	if err != nil {
		return writer[T]{}, classify(err, fmt.Sprintf("fetch the latest schema of subject %q", subject))
	}
	if err := checkType(latest.Schema, latest.ID, s.format.Type); err != nil {
		return writer[T]{}, err
	}
	if err := s.checkWrittenKeyID(c, subject, latest.ID); err != nil {
		return writer[T]{}, err
	}
	return s.foreignWriter(c, latest.ID, latest.Schema)
}

// foreignWriter writes under a schema from the registry.
func (s *framed[T]) foreignWriter(c serde.Context, id int, schema sr.Schema) (writer[T], error) {
	whole, err := s.withReferences(c.Context(), schema, map[sr.SchemaReference]*Schema{})
	if err != nil {
		return writer[T]{}, err
	}
	encode, err := s.format.EncoderFor(whole)
	if err != nil {
		return writer[T]{}, fmt.Errorf("write %s under schema id %d: %w", s.format.Record, id, err)
	}
	return writer[T]{id, encode}, nil
}

func (s *framed[T]) Decode(c serde.Context, data []byte) (T, error) {
	var zero T
	id, err := schemaID(data)
	if err != nil {
		return zero, err
	}
	decode, ok := s.decoders.get(id)
	if !ok {
		decode, err = s.newDecoder(c, id)
		if err != nil {
			return zero, err
		}
		s.decoders.put(id, decode, s.cacheSize)
	}
	v, err := decode(data[HeaderSize:])
	if err != nil {
		return zero, fmt.Errorf("decode %s written with schema id %d: %w", s.format.Record, id, err)
	}
	if c.IsKey {
		if err := s.checkReadKeyID(c, id); err != nil {
			return zero, err
		}
	}
	return v, nil
}

func (s *framed[T]) newDecoder(c serde.Context, id int) (DecodeFunc[T], error) {
	schema, err := s.byID(c.Context(), id, s.format.Type)
	if err != nil {
		return nil, err
	}
	whole, err := s.withReferences(c.Context(), schema, map[sr.SchemaReference]*Schema{})
	if err != nil {
		return nil, fmt.Errorf("schema id %d: %w", id, err)
	}
	decode, err := s.format.DecoderFor(whole)
	if err != nil { // An id's schema never changes, so the verdict is kept too.
		return func([]byte) (zero T, _ error) { return zero, err }, nil
	}
	return decode, nil
}

func schemaID(data []byte) (int, error) {
	switch {
	case len(data) > 0 && data[0] != 0:
		if looksLikeJSON(data) {
			return 0, errors.New("the data looks like plain JSON, with no schema registry header: " +
				"read it with serde.JSON, or fix its writer")
		}
		return 0, fmt.Errorf("wrong magic byte 0x%02x: "+
			"data with a schema registry header starts with 0x00, so check the writer's serializer", data[0])
	case len(data) < HeaderSize:
		return 0, fmt.Errorf("the data is truncated: a schema registry header takes %d bytes, but there are %d", HeaderSize, len(data))
	}
	id := int32(binary.BigEndian.Uint32(data[1:]))
	if id < 0 {
		return 0, fmt.Errorf("unknown schema id %d: an id is never negative, so check the writer's serializer", id)
	}
	return int(id), nil
}

func looksLikeJSON(data []byte) bool {
	start := bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	return len(start) > 0 && bytes.ContainsAny(start[:1], `{["`)
}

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

func (s *unframed[T]) Decode(_ serde.Context, data []byte) (T, error) {
	v, err := s.decode(data)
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
