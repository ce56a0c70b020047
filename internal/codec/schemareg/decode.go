package schemareg

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/base/spelling"
	"github.com/millrace/millrace/serde"
)

// origin identifies a writer's schema. An id alone does not: the topic's subject decides its context.
type origin struct {
	place
	id schemaID
}

// miss is the registry's verdict on an unknown id, which stands in for requests until a time.
type miss struct {
	err   error
	until time.Time
}

// missLifetime is short, since the id may only be new to the replica that was asked.
const missLifetime = time.Second

func (s *framed[T]) Decode(c serde.Context, data []byte) (T, error) {
	header := idHeader(c)
	if header == nil {
		return s.decodePrefixed(c, data)
	}
	v, err := s.decodeByHeader(c, header, data)
	if err != nil && !serde.IsRetryable(err) && len(data) >= HeaderSize && data[0] == 0 {
		// A program that wrote the value anew may have passed on its input's header.
		if v, errPrefixed := s.decodePrefixed(c, data); errPrefixed == nil || serde.IsRetryable(errPrefixed) {
			return v, errPrefixed
		}
	}
	return v, err
}

func (s *framed[T]) decodePrefixed(c serde.Context, data []byte) (zero T, _ error) {
	id, err := prefixID(data)
	if err != nil {
		return zero, nameApicurio(c, err)
	}
	v, err := s.decodeUnder(c, id, data[HeaderSize:])
	if err != nil {
		return zero, nameApicurio(c, err)
	}
	if !c.IsKey {
		return v, nil
	}
	if err := s.checkReadKeyID(c, id.number); err != nil {
		return zero, err
	}
	if watch := spelling.From(c.Context()); watch != nil {
		return v, watch.Note(c.Topic, "schema id", "with its schema id in front")
	}
	return v, nil
}

func (s *framed[T]) decodeByHeader(c serde.Context, header, data []byte) (zero T, _ error) {
	id, indexes, err := headerID(header)
	if err != nil {
		return zero, err
	}
	if len(indexes) > 0 { // Protobuf's, which otherwise start the data.
		data = slices.Concat(indexes, data)
	}
	v, err := s.decodeUnder(c, id, data)
	if err != nil {
		return zero, err
	}
	if watch := spelling.From(c.Context()); c.IsKey && watch != nil {
		return v, watch.Note(c.Topic, "schema id", "with the schema id "+id.String()+" in a header")
	}
	return v, nil
}

func (s *framed[T]) decodeUnder(c serde.Context, id schemaID, data []byte) (zero T, _ error) {
	from := origin{place{c.Topic, c.IsKey, c.Internal}, id}
	decode, ok := s.decoders.get(from)
	if !ok {
		var err error
		decode, err = s.fetchDecoder(c, from)
		if err != nil {
			return zero, err
		}
		s.decoders.put(from, decode, s.cacheSize)
	}
	v, err := decode(c, data)
	if err != nil {
		return zero, fmt.Errorf("decode %s written with schema id %v: %w", s.format.Record, id, err)
	}
	return v, nil
}

// fetchDecoder asks about an unknown id twice, and from then on once in each missLifetime.
func (s *framed[T]) fetchDecoder(c serde.Context, from origin) (DecodeFunc[T], error) {
	last, missed := s.misses.get(from)
	if time.Now().Before(last.until) {
		return nil, last.err
	}
	decode, err := s.newDecoder(c, from.id)
	if _, unknown := errors.AsType[unknownIDError](err); unknown {
		next := miss{err: err}
		if missed {
			next.until = time.Now().Add(missLifetime)
		}
		s.misses.put(from, next, s.cacheSize)
	}
	return decode, err
}

// newDecoder gives a final verdict on a known id as a decoder that fails. An id's schema
// never changes, so that is kept like any other.
func (s *framed[T]) newDecoder(c serde.Context, id schemaID) (DecodeFunc[T], error) {
	schema, err := s.byID(c.Context(), id, s.subject(c), s.format.Type)
	if _, unknown := errors.AsType[unknownIDError](err); unknown {
		return nil, err
	}
	if err == nil && !c.Internal { // Our own rows were written with no rule run.
		err = s.checkReadRules(c, schema)
	}
	if serde.IsRetryable(err) {
		return nil, err
	}
	if err != nil {
		return failing[T](err), nil
	}
	whole, err := s.withReferences(c.Context(), schema.Subject, schema.Schema, map[sr.SchemaReference]*Schema{})
	if err != nil {
		return nil, fmt.Errorf("schema id %v: %w", id, err)
	}
	decode, err := s.formatAt(c).DecoderFor(whole)
	if err != nil {
		return failing[T](err), nil
	}
	return decode, nil
}

func failing[T any](err error) DecodeFunc[T] {
	return func(serde.Context, []byte) (zero T, _ error) { return zero, err }
}

// checkReadRules lets a migration rule pass only if the reader has the writer's own schema.
func (s *framed[T]) checkReadRules(c serde.Context, writer registered) error {
	if err := s.policy.checkRules(writer, onRead); err != nil {
		return err
	}
	refusal := s.policy.checkRules(writer, onDowngrade)
	if refusal == nil {
		return nil
	}
	finder := publisher{s.connection, s.format.Type, false, s.format.Same, map[*Schema]int{}}
	own, err := finder.publishWhole(c.Context(), writer.Subject, s.format.Schema)
	switch {
	case serde.IsRetryable(err):
		return err
	case err == nil && own.Schema.Schema == writer.Schema.Schema:
		return nil
	}
	return refusal
}
