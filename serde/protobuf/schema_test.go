package protobuf

import (
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/millrace/millrace/internal/codec/protoschema"
	"github.com/millrace/millrace/internal/codec/schemareg"
	"github.com/millrace/millrace/serde"
)

// FuzzSchema varies the schema, since a registry supplies it.
func FuzzSchema(f *testing.F) {
	c, err := newCodec[*structpb.Struct]()
	if err != nil {
		f.Fatal(err)
	}
	own, err := describe(c.message.Descriptor().ParentFile(), protoschema.DropDefaultJSONNames, map[string]*schemareg.Schema{})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(own.Text, []byte{0})
	f.Add(`syntax = "proto3"; package google; message protobuf { map<string, int32> m = 1; message Struct {} }`, []byte{4, 0, 0})
	f.Add("\"\\\xa7", []byte{0})
	f.Add("\"\\\ufffd", []byte{0})
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		schema := &schemareg.Schema{Text: text}
		decode, err := c.decoderFor(schema)
		if err != nil {
			return
		}
		_, _ = decode(serde.Context{}, data)
		_ = same(own, schema)
		encode, err := c.encoderFor(schema)
		if err != nil {
			return
		}
		data, err = encode(nil, &structpb.Struct{})
		if err == nil {
			_, err = decode(serde.Context{}, data)
		}
		if err != nil {
			t.Fatalf("the schema's own indexes fail: %v", err)
		}
	})
}
