// Package jsonschema reads and writes JSON with a schema registry header, and
// checks it against a JSON Schema.
//
// Values are converted as by [serde.JSON]. For JSON with no header, use that.
package jsonschema

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/codec/schemareg"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/registry"
)

const (
	maxDepth = 256
	// maxDigits bounds a number's length and exponent. The validator computes
	// exactly, so 1e999999 would cost it a million digits.
	maxDigits = 1000
)

// Option configures [New].
type Option struct{ apply func(*config) }

type config struct {
	references []*schemareg.Schema
	json       []json.Options
}

// Reference gives a schema that a "$ref" calls name, and the subject it is
// registered under. List a reference after those it needs. No "$ref" is ever
// loaded from a file or the network.
func Reference(name, subject, text string) Option {
	return Option{func(c *config) {
		reference := &schemareg.Schema{Name: name, Subject: subject, Text: text}
		for _, earlier := range c.references {
			if strings.Contains(text, earlier.Name) {
				reference.References = append(reference.References, earlier)
			}
		}
		c.references = append(c.references, reference)
	}}
}

// JSONOptions sets the options for converting values, as [serde.JSON] takes them.
func JSONOptions(options ...json.Options) Option {
	return Option{func(c *config) { c.json = append(c.json, options...) }}
}

// New returns a serde that checks what it writes and what it reads against
// schema, so a missing required member is an error and not a zero. A schema with
// no "$schema" is draft 7. Its "title", or else T's name, is the record's name in
// subjects. New sends no request.
func New[T any](client *registry.Client, schema string, options ...Option) (serde.Serde[T], error) {
	var c config
	for _, option := range options {
		if option.apply != nil {
			option.apply(&c)
		}
	}
	source := &schemareg.Schema{Text: schema, References: c.references}
	compiled, err := compile(source)
	if err != nil {
		return nil, fmt.Errorf("make a JSON Schema serde for %s: %w", reflect.TypeFor[T](), err)
	}
	own := checked[T]{compiled, serde.JSON[T](c.json...), serde.JSON[T](withISOTimes(json.JoinOptions(c.json...)))}
	return schemareg.NewSerde((*schemareg.Client)(client), schemareg.Format[T]{
		Type:   sr.TypeJSON,
		Record: cmp.Or(compiled.Title, reflect.TypeFor[T]().Name(), "Record"),
		Schema: source,
		Encode: own.encode,
		EncoderFor: func(other *schemareg.Schema) (schemareg.EncodeFunc[T], error) {
			theirs, err := compile(other)
			return checked[T]{schema: theirs, json: own.json}.encode, err
		},
		DecoderFor: func(*schemareg.Schema) (schemareg.DecodeFunc[T], error) { return own.decode, nil },
	})
}

// noLoader replaces the validator's own, which reads files.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("give it with jsonschema.Reference")
}

func compile(source *schemareg.Schema) (*validator.Schema, error) {
	const base = "registry:///"
	compiler := validator.NewCompiler()
	compiler.DefaultDraft(validator.Draft7)
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(compilePattern)
	registerTimeFormats(compiler)
	added := map[string]bool{}
	for queue := []*schemareg.Schema{source}; len(queue) > 0; queue = queue[1:] {
		location := queue[0].Name
		if !strings.Contains(location, ":") {
			location = base + strings.TrimPrefix(location, "/")
		}
		if added[location] {
			continue
		}
		added[location] = true
		document, err := parse([]byte(queue[0].Text))
		if err == nil {
			err = compiler.AddResource(location, document)
		}
		if err != nil {
			return nil, fmt.Errorf("invalid JSON Schema: %w", err)
		}
		queue = append(queue, queue[0].References...)
	}
	compiled, err := compiler.Compile(base)
	if err != nil {
		return nil, fmt.Errorf("invalid JSON Schema: %w", err)
	}
	return compiled, nil
}

// parse checks the limits before it builds the document. Broken Unicode matters only
// in a member that is read, which the conversion finds out.
func parse(data []byte) (any, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true))
	for {
		token, err := decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF) && decoder.InputOffset() == 0:
			return nil, errors.New("the JSON is empty")
		case errors.Is(err, io.EOF):
			return validator.UnmarshalJSON(bytes.NewReader(data))
		case err != nil:
			return nil, err
		case decoder.StackDepth() > maxDepth:
			return nil, fmt.Errorf("the JSON nests deeper than the limit of %d", maxDepth)
		case token.Kind() == '0' && isHuge(token.String()):
			return nil, fmt.Errorf("a number's length or exponent is over the limit of %d", maxDigits)
		}
	}
}

func isHuge(number string) bool {
	exponent := 0
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(number[i+1:]) // Out of range gives the nearest int.
	}
	return len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits
}

type checked[T any] struct {
	schema *validator.Schema
	json   serde.Serde[T]
	// isoTimes reads what json refuses for the form of its times.
	isoTimes serde.Serde[T]
}

func (c checked[T]) check(data []byte) error {
	document, err := parse(data)
	if err != nil {
		return err
	}
	if err := validate(c.schema, document); err != nil {
		return fmt.Errorf("the JSON does not meet its schema: %.1000w", err)
	}
	return nil
}

func (c checked[T]) encode(dst []byte, v T) ([]byte, error) {
	data, err := c.json.Encode(serde.Context{}, dst, v)
	if err != nil {
		return dst, err
	}
	return data, c.check(data[len(dst):])
}

func (c checked[T]) decode(at serde.Context, data []byte) (zero T, _ error) {
	if err := c.check(data); err != nil {
		return zero, err
	}
	v, err := c.json.Decode(at, data)
	if refusal, ok := errors.AsType[*json.SemanticError](err); ok && refusal.GoType == reflect.TypeFor[time.Time]() {
		return c.isoTimes.Decode(at, data)
	}
	return v, err
}
