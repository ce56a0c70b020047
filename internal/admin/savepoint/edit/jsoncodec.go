package edit

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/millrace/millrace/serde"
)

// jsonCodec converts between a serde's bytes and the JSON of its Go type. It works by
// reflection, so that a topology compiles nothing for a store that is never exported.
type jsonCodec struct {
	what             string
	data             reflect.Type
	context          reflect.Value
	encoder, decoder reflect.Value
}

func (s *Store) jsonCodec(what string) jsonCodec {
	encoding := s.Encoding(what + "s")
	instance := reflect.ValueOf(encoding.Instance)
	return jsonCodec{
		what: what, data: encoding.Data, context: reflect.ValueOf(s.Context(what == "key")),
		encoder: instance.MethodByName("Encode"), decoder: instance.MethodByName("Decode"),
	}
}

func (c jsonCodec) encode(value reflect.Value) ([]byte, error) {
	results := c.encoder.Call([]reflect.Value{c.context, reflect.ValueOf([]byte{}), value})
	err, _ := results[1].Interface().(error)
	return append([]byte{}, results[0].Bytes()...), err
}

func (c jsonCodec) decode(data []byte) (reflect.Value, error) {
	results := c.decoder.Call([]reflect.Value{c.context, reflect.ValueOf(data)})
	err, _ := results[1].Interface().(error)
	return results[0], err
}

func (c jsonCodec) parse(text jsontext.Value) (reflect.Value, error) {
	if nullable := []reflect.Kind{reflect.Pointer, reflect.Interface}; text.Kind() == 'n' && !slices.Contains(nullable, c.data.Kind()) {
		return reflect.Value{}, fmt.Errorf(`null is no %v: give one, or delete a row with "deleted": true`, c.data)
	}
	value := reflect.New(c.data)
	return value.Elem(), json.Unmarshal(text, value.Interface(), json.RejectUnknownMembers(true), refuseNulls)
}

// refuseNulls keeps a null from being read as a zero or as empty text.
var refuseNulls = json.WithUnmarshalers(json.UnmarshalFromFunc(func(d *jsontext.Decoder, into any) error {
	if kind := reflect.TypeOf(into).Elem().Kind(); d.PeekKind() == 'n' && (kind <= reflect.Float64 || kind == reflect.String) {
		return errors.New("it cannot be null: give a value")
	}
	return errors.ErrUnsupported
}))

// toJSON returns nil for bytes that JSON would not give back.
func (c jsonCodec) toJSON(data []byte) (jsontext.Value, error) {
	value, err := c.decode(data)
	if serde.IsRetryable(err) {
		return nil, err
	} else if err != nil {
		return nil, nil
	}
	text, err := json.Marshal(value.Interface(), json.Deterministic(true))
	if err != nil || !c.survives(value, text) {
		return nil, nil
	}
	return text, nil
}

func (c jsonCodec) survives(value reflect.Value, text jsontext.Value) bool {
	back, err := c.parse(text)
	if err != nil || reflect.DeepEqual(back.Interface(), value.Interface()) {
		return err == nil
	}
	before, beforeErr := c.encode(value)
	after, afterErr := c.encode(back)
	return beforeErr == nil && afterErr == nil && bytes.Equal(before, after)
}

// fromJSON takes a line's two ways to give a key or a value.
func (c jsonCodec) fromJSON(text jsontext.Value, data []byte) ([]byte, error) {
	var err error
	switch {
	case (text == nil) == (data == nil):
		return nil, fmt.Errorf(`give one of "%[1]s" and "%[1]sBytes"`, c.what)
	case data != nil:
		_, err = c.decode(data)
	default:
		var value reflect.Value
		value, err = c.parse(text)
		if err == nil {
			data, err = c.encode(value)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the %s: %w", c.what, err)
	}
	return data, nil
}
