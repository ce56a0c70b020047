package protobuf

import (
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/millrace/millrace/internal/codec/schemareg"
)

// FuzzSchema varies the schema, since a registry supplies it.
func FuzzSchema(f *testing.F) {
	c, err := newCodec[*structpb.Struct]()
	if err != nil {
		f.Fatal(err)
	}
	own, err := describe(c.message.Descriptor().ParentFile(), map[string]*schemareg.Schema{})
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
		_, _ = decode(data)
		encode, err := c.encoderFor(schema)
		if err != nil {
			return
		}
		data, err = encode(nil, &structpb.Struct{})
		if err == nil {
			_, err = decode(data)
		}
		if err != nil {
			t.Fatalf("the schema's own indexes fail: %v", err)
		}
	})
}
