// Package avro reads and writes Go values as Avro, with or without a schema
// registry.
//
// A serde has one schema, given with [Schema] or derived from the Go type. It
// writes under that schema, and resolves data written under any other against it
// as the Avro specification defines. Equal values give equal bytes.
//
//	Avro                     Go
//	boolean                  bool
//	int                      int32, int64 or int
//	long                     int64 or int
//	float, double            float32, float64
//	string, enum             string
//	bytes                    []byte
//	fixed                    [N]byte or []byte
//	array, map               slice, map with string keys
//	record                   struct or map[string]any
//	union of null and T      *T
//	other unions             struct with a pointer field for each branch
//	decimal, big-decimal     *big.Rat
//	uuid                     uuid.UUID
//	date, timestamps         time.Time
//	time-millis, time-micros time.Duration
//	duration                 Duration
//
// The types of Kafka Connect and Debezium, such as io.debezium.time.Timestamp, are
// read into time.Time, time.Duration, *big.Rat and uuid.UUID too.
//
// A struct field's tag `avro:"name"` names its Avro field or its union branch,
// and `avro:"-"` leaves it out. With no tag, the Go name is matched without
// regard to case and underscores. Every schema field needs a Go field, and the
// reverse. An `any` takes every type; it holds a union of several types as a
// map[string]any with one entry, keyed by the branch.
package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/base/nulls"
	"github.com/millrace/millrace/internal/codec/avro"
	"github.com/millrace/millrace/internal/codec/schemareg"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/registry"
)

// Duration is Avro's duration: a struct of Months, Days and Milliseconds, each a
// uint32.
type Duration = avro.Duration

// Option configures [New] and [Plain].
type Option struct{ apply func(*config) }

type config struct {
	schema     *string
	name       string
	references []*schemareg.Schema
	length     bytesLength
}

// Schema gives the schema as JSON text, which may have comments. Without it the schema is derived from the
// Go type. There a pointer is nullable with the default null, a time.Time is a
// timestamp-micros, a tag such as `avro:"day,date"` or
// `avro:"price,decimal(12,2)"` picks a logical type, and `default:"none"` gives
// a default (as it stands for a string, else as JSON). A *big.Rat is nullable with
// `default:"null"`.
func Schema(text string) Option { return Option{func(c *config) { c.schema = &text }} }

// Name gives a derived schema's record its full name, such as "com.shop.Order".
// Without it the record is named after the Go type, and reads records of any name.
func Name(fullName string) Option { return Option{func(c *config) { c.name = fullName }} }

// Reference gives a named type that the schema uses, and the subject it is
// registered under. List a reference after those it needs.
func Reference(subject, text string) Option {
	return Option{func(c *config) { c.references = append(c.references, &schemareg.Schema{Subject: subject, Text: text}) }}
}

// BytesLength tells [New] whether a value whose whole schema is "bytes" has Avro's
// length in front. Confluent's serializers leave it out. By default plain bytes have
// none, and a decimal has one. Changelogs and repartition topics always have it.
func BytesLength(present bool) Option {
	length := never
	if present {
		length = always
	}
	return Option{func(c *config) { c.length = length }}
}

// New returns a serde for Avro with a schema registry header. It sends no
// request. If T does not fit the schema, the error names the field.
func New[T any](client *registry.Client, options ...Option) (serde.Serde[T], error) {
	users, stored, err := bindBoth[T](options)
	if err != nil {
		return nil, err
	}
	format := withBytesLength(users.format(), users.length)
	format.Internal = new(stored.format())
	return schemareg.NewSerde((*schemareg.Client)(client), format)
}

// Plain returns a serde for Avro with no header. The bytes do not say which
// schema wrote them, so the schema can never change; [New] allows that.
func Plain[T any](options ...Option) (serde.Serde[T], error) {
	users, stored, err := bindBoth[T](options)
	if err != nil {
		return nil, err
	}
	return schemareg.Unframed(users.schema.Label(), users.codec(), stored.codec()), nil
}

// SchemaOf returns the schema that is derived from T, for registering it ahead
// of time or sharing it with other languages.
func SchemaOf[T any](options ...Option) (string, error) {
	b, err := bind[T](options, false)
	if err != nil {
		return "", err
	}
	return b.source.Text, nil
}

type binding[T any] struct {
	source *schemareg.Schema
	schema *avro.Schema
	encode schemareg.EncodeFunc[T]
	length bytesLength
	// stored says that the binding is for changelogs and repartition topics.
	stored bool
}

// bindBoth binds T for users' topics, and again by the rules of [avro.MarkStored].
func bindBoth[T any](options []Option) (users, stored *binding[T], err error) {
	users, err = bind[T](options, false)
	if err != nil {
		return nil, nil, err
	}
	stored, err = bind[T](options, true)
	return users, stored, err
}

func bind[T any](options []Option, stored bool) (*binding[T], error) {
	var c config
	for _, option := range options {
		if option.apply != nil {
			option.apply(&c)
		}
	}
	b := &binding[T]{length: c.length, stored: stored}
	var err error
	b.source, b.schema, err = c.load(reflect.TypeFor[T]())
	if err == nil && stored {
		avro.MarkStored(b.schema)
	}
	if err == nil {
		err = avro.CheckDefaults(b.schema)
	}
	if err == nil {
		b.encode, err = encoder[T](b.schema, false)
	}
	if err != nil {
		return nil, fmt.Errorf("make an Avro serde for %s: %w", reflect.TypeFor[T](), err)
	}
	return b, nil
}

func (c config) load(t reflect.Type) (source *schemareg.Schema, schema *avro.Schema, err error) {
	switch {
	case c.schema == nil && len(c.references) > 0:
		return nil, nil, errors.New("avro.Reference needs avro.Schema")
	case c.schema == nil:
		text, derived, err := avro.Derive(t, c.name)
		return &schemareg.Schema{Text: text}, derived, err
	case c.name != "":
		return nil, nil, errors.New("avro.Name is for a derived schema: a given one names itself")
	}
	var parser avro.Parser
	sources := append(c.references, &schemareg.Schema{Text: *c.schema})
	for _, source = range sources {
		source.Text = avro.PlainJSON(source.Text) // Not every registry takes comments.
		var uses []int
		schema, uses, err = parser.Parse(source.Text)
		if err != nil {
			return nil, nil, err
		}
		source.Name = schema.Name
		for _, i := range uses {
			source.References = append(source.References, sources[i])
		}
	}
	return source, schema, nil
}

func encoder[T any](schema *avro.Schema, fillDefaults bool) (schemareg.EncodeFunc[T], error) {
	e, err := avro.NewEncoder(schema, reflect.TypeFor[T](), fillDefaults)
	// reflect needs the value on the heap.
	copies := sync.Pool{New: func() any { return new(T) }}
	return func(dst []byte, v T) ([]byte, error) {
		held, _ := copies.Get().(*T)
		*held = v
		data, err := e.Append(dst, reflect.ValueOf(held).Elem())
		*held = *new(T)
		copies.Put(held)
		return data, err
	}, err
}

func (b *binding[T]) format() schemareg.Format[T] {
	return schemareg.Format[T]{
		Type:       sr.TypeAvro,
		Record:     b.schema.Label(),
		Schema:     b.source,
		Encode:     b.encode,
		EncoderFor: b.encoderFor,
		DecoderFor: b.decoderFor,
	}
}

func (b *binding[T]) codec() schemareg.Codec[T] {
	return schemareg.Codec[T]{Encode: b.encode, Decode: b.decoder(b.schema)}
}

// parse reads a schema from the registry by the same rules as the binding's own.
func (b *binding[T]) parse(source *schemareg.Schema) (*avro.Schema, error) {
	schema, err := avro.Parse(source.Texts()...)
	if err == nil && b.stored {
		avro.MarkStored(schema)
	}
	return schema, err
}

func (b *binding[T]) encoderFor(source *schemareg.Schema) (schemareg.EncodeFunc[T], error) {
	schema, err := b.parse(source)
	if err != nil {
		return nil, err
	}
	if err := avro.SameMeaning(schema, b.schema); err != nil {
		return nil, err
	}
	return encoder[T](schema, true)
}

func (b *binding[T]) decoderFor(source *schemareg.Schema) (schemareg.DecodeFunc[T], error) {
	writer, err := b.parse(source)
	if err != nil {
		return nil, err
	}
	return b.decoder(writer), nil
}

func (b *binding[T]) decoder(writer *avro.Schema) schemareg.DecodeFunc[T] {
	d := avro.NewDecoder(writer, b.schema, reflect.TypeFor[T]())
	var null []byte
	if branch := writer.NullBranch(); branch >= 0 {
		null = binary.AppendVarint(nil, int64(branch))
	}
	return func(c serde.Context, data []byte) (T, error) {
		var v T
		err := d.Decode(data, reflect.ValueOf(&v).Elem())
		if err != nil && null != nil && bytes.Equal(data, null) && nulls.Allowed(c.Context()) {
			return v, nulls.ErrTombstone // The whole value is null, and T cannot be.
		}
		return v, err
	}
}
