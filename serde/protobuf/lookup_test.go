package protobuf_test

import (
	"encoding/base64"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/protobuf"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

// structText is struct.proto as a person writes it, with the messages in another order.
const structText = `syntax = "proto3";
package google.protobuf;
option java_multiple_files = true;
enum NullValue { NULL_VALUE = 0; }
message ListValue { repeated Value values = 1; }
// An object.
message Struct { map<string, Value> fields = 1; }
message Value {
  oneof kind {
    NullValue null_value = 1; double number_value = 2; string string_value = 3;
    bool bool_value = 4; Struct struct_value = 5; ListValue list_value = 6;
  }
}`

func registryWith(t *testing.T, texts ...string) (*testutil.Registry, *sr.Client) {
	fake := testutil.NewRegistry(t)
	api := must(sr.NewClient(sr.URLs(fake.URL())))
	for _, text := range texts {
		must(api.RegisterSchema(t.Context(), "events-value", sr.Schema{Schema: text, Type: sr.TypeProtobuf}, -1, -1))
	}
	return fake, api
}

func TestASchemaRegisteredAsTextIsFound(t *testing.T) {
	later := structText + "message Added {}"
	for _, policy := range []registry.Policy{registry.LookUpOnly(), {}} {
		fake, api := registryWith(t, structText, later)
		wantBytes(t, must(protobuf.New[*structpb.Struct](fake.Client().With(policy))), &structpb.Struct{}, firstID+"\x02\x02")
		if versions := must(api.SubjectVersions(t.Context(), "events-value")); !slices.Equal(versions, []int{1, 2}) {
			t.Errorf("the subject has the versions %v", versions)
		}
	}
	fake, _ := registryWith(t, later)
	_, err := must(protobuf.New[*structpb.Struct](fake.Client().With(registry.LookUpOnly()))).Encode(events, nil, &structpb.Struct{})
	wantError(t, err, "not registered")
}

// withJSONNames is the descriptor as generated code holds it.
func withJSONNames() string {
	file := protodesc.ToFileDescriptorProto(structpb.File_google_protobuf_struct_proto)
	return base64.StdEncoding.EncodeToString(must(proto.MarshalOptions{Deterministic: true}.Marshal(file)))
}

func TestAVersionWithJSONNamesKeepsItsID(t *testing.T) {
	fake, _ := registryWith(t, withJSONNames(), structText)
	wantBytes(t, must(protobuf.New[*structpb.Struct](fake.Client())), &structpb.Struct{}, firstID+"\x00")
}

func TestOnlyStoresRegisterJSONNames(t *testing.T) {
	fake, api := registryWith(t)
	s := must(protobuf.New[*structpb.Struct](fake.Client()))
	must(s.Encode(events, nil, &structpb.Struct{}))
	must(s.Encode(serde.Context{Topic: "app-s-changelog", Internal: true}, nil, &structpb.Struct{}))
	if got := must(api.SchemaByVersion(t.Context(), "app-s-changelog-value", 1)); got.Schema.Schema != withJSONNames() {
		t.Errorf("a store registered %s", got.Schema.Schema)
	}
	var file descriptorpb.FileDescriptorProto
	text := must(api.SchemaByVersion(t.Context(), "events-value", 1)).Schema.Schema
	must(0, proto.Unmarshal(must(base64.StdEncoding.DecodeString(text)), &file))
	if field := file.GetMessageType()[1].GetField()[0]; field.GetName() != "null_value" || field.JsonName != nil {
		t.Errorf("a topic's schema has the field %v", field)
	}
}

func TestIndexesInAHeader(t *testing.T) {
	s := newSerde[*wrapperspb.StringValue](t)
	must(s.Encode(events, nil, wrapperspb.String("")))
	c := events
	c.Headers = []serde.Header{{Key: "__value_schema_id", Value: []byte(firstID + "\x02\x0e")}}
	if got := must(s.Decode(c, []byte("\x0a\x01x"))); got.GetValue() != "x" {
		t.Errorf("read %v", got)
	}
}

func TestAStoreTakesNoVersionButItsExactDescriptor(t *testing.T) {
	fake, api := registryWith(t, structText)
	s := must(protobuf.New[*structpb.Struct](fake.Client()))
	must(s.Encode(serde.Context{Topic: "events", Internal: true}, nil, &structpb.Struct{}))
	if got := must(api.SchemaByVersion(t.Context(), "events-value", -1)); got.Schema.Schema != withJSONNames() {
		t.Errorf("the store wrote under %s", got.Schema.Schema)
	}
}
