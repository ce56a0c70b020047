package schemareg

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/serde"
)

// EncodeFunc appends what follows the header.
type EncodeFunc[T any] func(dst []byte, v T) ([]byte, error)

// DecodeFunc reads what follows the header.
type DecodeFunc[T any] func(c serde.Context, data []byte) (T, error)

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
	// Same, if set, finds Schema among a subject's versions, where the registry's
	// own comparison would miss it.
	Same func(own, theirs *Schema) bool
	// Internal, if set, is the format of changelogs and repartition topics. Those keep
	// their bytes and their schemas for good, whatever other clients need.
	Internal *Format[T]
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
	decoders cache[origin, DecodeFunc[T]]
	misses   cache[origin, miss]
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

// formatAt is the format for the topic of a context.
func (s *framed[T]) formatAt(c serde.Context) *Format[T] {
	if c.Internal && s.format.Internal != nil {
		return s.format.Internal
	}
	return &s.format
}

func (s *framed[T]) newWriter(c serde.Context) (writer[T], error) {
	subject := s.subject(c)
	if subject == "" {
		return writer[T]{}, fmt.Errorf("the subject strategy gave topic %q an empty subject", c.Topic)
	}
	if err := s.checkLatestRules(c, subject); err != nil {
		return writer[T]{}, err
	}
	format := s.formatAt(c)
	p := publisher{s.connection, format.Type, c.Internal || s.policy.Mode == AutoRegister, format.Same, map[*Schema]int{}}
	keyID, err := s.keyID(c)
	switch {
	case err != nil:
		return writer[T]{}, err
	case keyID != 0:
		return s.pinnedKeyWriter(c, p, subject, keyID)
	case s.policy.Mode == UseLatest && !c.Internal:
		return s.latestWriter(c, subject)
	}
	own, err := s.publishOwn(c, p, subject)
	if err == nil {
		err = s.policy.checkRules(own, onWrite)
	}
	if err != nil || format.Encode != nil {
		return writer[T]{own.ID, format.Encode}, err
	}
	served, err := s.byID(c.Context(), schemaID{number: own.ID}, subject, format.Type)
	if err != nil {
		return writer[T]{}, err
	}
	return s.foreignWriter(c, served)
}

// checkLatestRules comes before anything is registered. A rule is often added as a new
// version of the same text, and a look-up would find the old version, which lacks it.
func (s *framed[T]) checkLatestRules(c serde.Context, subject string) error {
	if c.Internal || s.policy.IgnoreAllRules {
		return nil
	}
	latest, err := s.latest(c.Context(), subject)
	switch {
	case isNotFound(err):
		return nil
	case err != nil:
		return classify(err, fmt.Sprintf("fetch the latest schema of subject %q", subject))
	}
	return s.policy.checkRules(latest, onWrite)
}

func (s *framed[T]) publishOwn(c serde.Context, p publisher, subject string) (registered, error) {
	own := s.formatAt(c).Schema
	found, err := s.findOwn(c, p, subject)
	if err != nil {
		return found, err
	}
	if found.ID != 0 {
		return found, s.checkWrittenKeyID(c, subject, found.ID)
	}
	request, err := p.request(c.Context(), subject, own)
	if err != nil {
		return found, err
	}
	return s.publishChecked(c, p, subject, request)
}

// findOwn is for a format that compares schemas itself. It first asks for the form that
// stores register, since keys may have been written under that on any topic.
func (s *framed[T]) findOwn(c serde.Context, p publisher, subject string) (registered, error) {
	if stored := s.formatAt(serde.Context{Internal: true}).Schema; p.same != nil && len(stored.References) == 0 {
		found, err := s.lookUp(c.Context(), subject, sr.Schema{Schema: stored.Text, Type: p.kind})
		if err == nil {
			return found, nil
		}
		if !isNotFound(err) {
			return found, classify(err, fmt.Sprintf("look up the schema under subject %q", subject))
		}
	}
	return p.findSame(c.Context(), subject, s.formatAt(c).Schema)
}

func (s *framed[T]) latestWriter(c serde.Context, subject string) (writer[T], error) {
	latest, err := s.latest(c.Context(), subject)
	if err != nil {
		return writer[T]{}, classify(err, fmt.Sprintf("fetch the latest schema of subject %q", subject))
	}
	if err := checkType(latest.Schema, schemaID{number: latest.ID}, s.format.Type); err != nil {
		return writer[T]{}, err
	}
	if err := s.checkWrittenKeyID(c, subject, latest.ID); err != nil {
		return writer[T]{}, err
	}
	return s.foreignWriter(c, latest)
}

// foreignWriter writes under a schema from the registry.
func (s *framed[T]) foreignWriter(c serde.Context, schema registered) (writer[T], error) {
	if err := s.policy.checkRules(schema, onWrite); err != nil {
		return writer[T]{}, err
	}
	whole, err := s.withReferences(c.Context(), schema.Subject, schema.Schema, map[sr.SchemaReference]*Schema{})
	if err != nil {
		return writer[T]{}, err
	}
	encode, err := s.formatAt(c).EncoderFor(whole)
	if err != nil {
		return writer[T]{}, fmt.Errorf("write %s under schema id %d: %w", s.format.Record, schema.ID, err)
	}
	return writer[T]{schema.ID, encode}, nil
}
