package debezium

import (
	"cmp"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/codec/connect"
)

// column is a node of a schema as Connect's JSON converter writes it. Nil stands for no schema.
type column struct {
	Field      string            `json:"field"`
	Name       string            `json:"name"`
	Parameters map[string]string `json:"parameters"`
	Fields     []*column         `json:"fields"`
	Items      *column           `json:"items"`
	Values     *column           `json:"values"`
}

// typeAt returns the meaning of the value at a place in the payload.
func (c *column) typeAt(place jsontext.Pointer) (connect.Type, error) {
	for token := range place.Tokens() {
		if c == nil {
			break
		}
		if i := slices.IndexFunc(c.Fields, func(f *column) bool { return f != nil && f.Field == token }); i >= 0 {
			c = c.Fields[i]
		} else {
			c = cmp.Or(c.Items, c.Values)
		}
	}
	if c == nil {
		return connect.Type{}, nil
	}
	return connect.Lookup(c.Name, c.Parameters["scale"])
}

// withColumnTypes adds the conversion of times and decimals, after any of the user's own.
func withColumnTypes(options json.Options, schema *column) json.Options {
	unmarshalers, _ := json.GetOption(options, json.WithUnmarshalers)
	marshalers, _ := json.GetOption(options, json.WithMarshalers)
	return json.JoinOptions(options,
		json.WithUnmarshalers(json.JoinUnmarshalers(unmarshalers,
			byType(schema, readTime), byType(schema, readDuration), byType(schema, schema.readRat), refuseDecimalAsString(schema))),
		json.WithMarshalers(json.JoinMarshalers(marshalers, json.MarshalFunc(writeDuration), json.MarshalFunc(writeDecimal))))
}

// byType hands read a value with its meaning, and its text: a string's content, or else the JSON.
func byType[T any](schema *column, read func(meaning connect.Type, kind jsontext.Kind, text string) (T, error)) *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, v *T) error {
		if decoder.PeekKind() == 'n' {
			return errors.ErrUnsupported // The default takes over.
		}
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		meaning, err := schema.typeAt(decoder.StackPointer())
		if err != nil {
			return err
		}
		kind := value.Kind()
		if kind == '"' {
			value, _ = jsontext.AppendUnquote(nil, value) // The decoder has checked it.
		}
		*v, err = read(meaning, kind, string(value))
		return err
	})
}

var errNoUnit = errors.New("no schema says which unit the number counts: set the converter's schemas.enable, or read it as an int64")

func count(meaning connect.Type, want connect.Kind, text string) (int64, error) {
	switch meaning.Kind {
	case want:
		return strconv.ParseInt(text, 10, 64)
	case 0:
		return 0, errNoUnit
	}
	return 0, errors.New("the schema gives the column another meaning: " +
		"use time.Time for dates and timestamps, time.Duration for times and intervals, and *big.Rat for decimals")
}

func readTime(meaning connect.Type, kind jsontext.Kind, text string) (time.Time, error) {
	if kind == '"' {
		if len(text) == len("2025-05-01Z") { // An IsoDate needs no schema to be known.
			meaning.Kind = connect.DateText
		}
		return meaning.ParseTime(text)
	}
	n, err := count(meaning, connect.Timestamp, text)
	if err != nil {
		return time.Time{}, err
	}
	return meaning.Time(n)
}

func readDuration(meaning connect.Type, kind jsontext.Kind, text string) (time.Duration, error) {
	if kind == '"' {
		if d, err := time.ParseDuration(text); err == nil { // As writeDuration gives it.
			return d, nil
		}
		return connect.Type{Kind: connect.TimeText}.ParseTimeOfDay(text)
	}
	n, err := count(meaning, connect.Span, text)
	if err != nil {
		return 0, err
	}
	return meaning.Duration(n)
}

func (c *column) readRat(meaning connect.Type, kind jsontext.Kind, text string) (rat big.Rat, _ error) {
	value, err := c.readDecimal(meaning, kind, text)
	if err == nil {
		rat.Set(value)
	}
	return rat, err
}

// readDecimal takes each of decimal.handling.mode's forms, and the converter's decimal.format=NUMERIC.
func (c *column) readDecimal(meaning connect.Type, kind jsontext.Kind, text string) (*big.Rat, error) {
	if kind == '{' { // A VariableScaleDecimal.
		var parts struct {
			Scale *int32 `json:"scale"`
			Value []byte `json:"value"`
		}
		if json.Unmarshal([]byte(text), &parts) != nil || parts.Scale == nil || parts.Value == nil {
			return nil, fmt.Errorf(`%.80s is not a decimal's "scale" and "value"`, text)
		}
		return connect.ReadDecimal(parts.Value, int64(*parts.Scale))
	}
	unscaled, err := base64.StdEncoding.DecodeString(text)
	switch {
	case kind != '"':
	case meaning.Kind == connect.Decimal && err != nil:
		return nil, fmt.Errorf("the decimal %.80q is not in base64", text)
	case meaning.Kind == connect.Decimal:
		return connect.ReadDecimal(unscaled, int64(meaning.Scale))
	case c == nil && err == nil: // "1000" is base64 too.
		return nil, fmt.Errorf("%.80q may be a decimal in base64, and no schema gives its scale: "+
			"set the converter's schemas.enable or decimal.format=NUMERIC, or read it as a string", text)
	}
	return connect.ParseDecimal(text)
}

// refuseDecimalAsString keeps base64 from passing for an amount.
func refuseDecimalAsString(schema *column) *json.Unmarshalers {
	if schema == nil {
		return nil
	}
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *string) error {
		if meaning, _ := schema.typeAt(decoder.StackPointer()); meaning.Kind == connect.Decimal && decoder.PeekKind() == '"' {
			return errors.New("the column is a decimal in base64: read it into a *big.Rat")
		}
		return errors.ErrUnsupported // The default takes over.
	})
}

// writeDuration and writeDecimal give forms that can be read back with no schema.
func writeDuration(d time.Duration) ([]byte, error) { return strconv.AppendQuote(nil, d.String()), nil }

func writeDecimal(d *big.Rat) ([]byte, error) {
	places, exact := d.FloatPrec()
	if !exact {
		return nil, fmt.Errorf("%.80s is no decimal: round it first", d.RatString())
	}
	return []byte(d.FloatString(places)), nil
}
