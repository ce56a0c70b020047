package protobuf_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/cmd/protoc-gen-go/testdata/imports"
	"google.golang.org/protobuf/cmd/protoc-gen-go/testdata/proto3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/protobuf"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

var events = serde.Context{Topic: "events"}

// firstID is the header of the first schema in a registry.
const firstID = "\x00\x00\x00\x00\x01"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || serde.IsRetryable(err) || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want a final error with %q", err, part)
	}
}

func wantBytes[T proto.Message](t *testing.T, s serde.Serde[T], message T, want string) {
	t.Helper()
	data := must(s.Encode(events, nil, message))
	if string(data) != want {
		t.Errorf("wrote % x, want % x", data, want)
	}
	got, err := s.Decode(events, data)
	clear(data) // The message must not alias its input.
	if err != nil || !proto.Equal(got, message) {
		t.Errorf("read %v, %v; want %v", got, err, message)
	}
}

func newSerde[T proto.Message](t testing.TB) serde.Serde[T] {
	return must(protobuf.New[T](testutil.NewRegistry(t).Client()))
}

func TestPlain(t *testing.T) {
	s := must(protobuf.Plain[*wrapperspb.BytesValue]())
	wantBytes(t, s, wrapperspb.Bytes([]byte("x")), "\x0a\x01x")
	wantBytes(t, s, wrapperspb.Bytes(nil), "")
	_, err := s.Encode(events, nil, nil)
	wantError(t, err, "tombstone")
	_, err = s.Decode(events, []byte(`{"value":"x"}`))
	wantError(t, err, "plain JSON")
	_, err = s.Decode(events, []byte(firstID+"\x00"))
	wantError(t, err, "schema registry header")
}

func TestOnlyGeneratedMessagesAreAccepted(t *testing.T) {
	_, err := protobuf.Plain[proto.Message]()
	wantError(t, err, "generated message")
	_, err = protobuf.Plain[*dynamicpb.Message]()
	wantError(t, err, "generated message")
}

func TestMapsAreOrderedAndUnknownFieldsKept(t *testing.T) {
	s := must(protobuf.Plain[*proto3.FieldTestMessage]())
	for range 20 {
		wantBytes(t, s, &proto3.FieldTestMessage{MapInt32Int64: map[int32]int64{2: 1, 1: 1}},
			"\xa2\x1f\x04\x08\x01\x10\x01\xa2\x1f\x04\x08\x02\x10\x01")
	}
	const unknown = "\xf8\x7f\x07"
	wantBytes(t, s, must(s.Decode(events, []byte(unknown))), unknown)
}

func TestMessageIndexes(t *testing.T) {
	// In wrappers.proto DoubleValue comes first, and StringValue eighth.
	wantBytes(t, newSerde[*wrapperspb.DoubleValue](t), wrapperspb.Double(0), firstID+"\x00")
	wantBytes(t, newSerde[*wrapperspb.StringValue](t), wrapperspb.String("x"), firstID+"\x02\x0e\x0a\x01x")
	// The descriptor lists three map entries before this nested message.
	wantBytes(t, newSerde[*proto3.FieldTestMessage_Message](t), &proto3.FieldTestMessage_Message{}, firstID+"\x04\x00\x06")
}

// A real registry takes a descriptor but serves text, with no map entries in it.
func TestIndexesCountInTheTextThatTheRegistryServes(t *testing.T) {
	name := (&proto3.FieldTestMessage{}).ProtoReflect().Descriptor().ParentFile().Package()
	text := `syntax = "proto3"; package ` + string(name) + `; message FieldTestMessage { map<int32, int64> m = 500; message Message {} }`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.MarshalWrite(w, map[string]any{"id": 1, "version": 1, "schemaType": "PROTOBUF", "schema": text})
	}))
	defer server.Close()
	s := must(protobuf.New[*proto3.FieldTestMessage_Message](must(registry.New(server.URL))))
	wantBytes(t, s, &proto3.FieldTestMessage_Message{}, firstID+"\x04\x00\x00")
}

func TestImportsBecomeReferences(t *testing.T) {
	fake := testutil.NewRegistry(t)
	wantBytes(t, must(protobuf.New[*imports.A1M1](fake.Client())), &imports.A1M1{}, "\x00\x00\x00\x00\x02\x00")
	const path = "cmd/protoc-gen-go/testdata/imports/test_a_1/m1.proto"
	got := must(must(sr.NewClient(sr.URLs(fake.URL()))).SchemaByID(t.Context(), 2))
	if want := []sr.SchemaReference{{Name: path, Subject: path, Version: 1}}; got.Type != sr.TypeProtobuf ||
		!slices.Equal(got.References, want) {
		t.Errorf("registered %v with references %v", got.Type, got.References)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	fake := testutil.NewRegistry(t)
	s := must(protobuf.New[*wrapperspb.StringValue](fake.Client()))
	must(s.Encode(events, nil, wrapperspb.String("")))
	must(fake.RegisterAvro("other", `"int"`))
	for data, want := range map[string]string{
		firstID:                       "indexes are truncated",
		firstID + "\x04\x00":          "indexes are truncated",
		firstID + "\x02\x01":          "truncated or invalid",
		firstID + "\xfe\xff\xff\x7f":  "over the limit of 32",
		firstID + "\x00":              "holds the message google.protobuf.DoubleValue",
		firstID + "\x02\x7e":          "lead to no message",
		firstID + "\x02\x0e\x0a\x7fx": "invalid wire-format",
		"\x00\x00\x00\x00\x02\x00":    "is AVRO, not PROTOBUF",
		"\x12\x01x":                   "wrong magic byte 0x12",
	} {
		_, err := s.Decode(events, []byte(data))
		wantError(t, err, want)
	}
}

func TestWhatIsWrittenIsNeverTooDeepToRead(t *testing.T) {
	s := must(protobuf.Plain[*structpb.Value]())
	for _, wrap := range []func(*structpb.Value) *structpb.Value{
		func(v *structpb.Value) *structpb.Value {
			return structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{v}})
		},
		func(v *structpb.Value) *structpb.Value {
			return structpb.NewStructValue(&structpb.Struct{Fields: map[string]*structpb.Value{"": v}})
		},
	} {
		value := structpb.NewNullValue()
		var writeErr, readErr error
		for depth := range 140 {
			value = wrap(value)
			_, writeErr = s.Encode(events, nil, value)
			_, readErr = s.Decode(events, must(proto.Marshal(value)))
			if writeErr == nil && readErr != nil {
				t.Fatalf("depth %d is written, but reading gives %v", depth, readErr)
			}
		}
		wantError(t, writeErr, "deeper than the limit of 256")
		wantError(t, readErr, "depth")
	}
}

func FuzzFramed(f *testing.F) {
	s := newSerde[*structpb.Value](f)
	f.Add(must(s.Encode(events, nil, must(structpb.NewValue(map[string]any{"a": []any{1, "x", nil}}))))[len(firstID):])
	f.Add(binary.AppendVarint(nil, 1<<40))
	f.Fuzz(func(t *testing.T, body []byte) {
		message, err := s.Decode(events, append([]byte(firstID), body...))
		if serde.IsRetryable(err) {
			t.Fatalf("bad data counts as an outage: %v", err)
		}
		if err != nil {
			return
		}
		first := must(s.Encode(events, nil, message))
		if second := must(s.Encode(events, nil, must(s.Decode(events, first)))); !bytes.Equal(first, second) {
			t.Fatalf("% x became % x", first, second)
		}
	})
}
