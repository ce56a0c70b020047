package protoschema

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
)

const order = `syntax = "proto3"; package shop.v1; import "google/protobuf/timestamp.proto";
	message Order {
		string order_id = 1; repeated Line lines = 2; map<string, Line> by_sku = 3; State state = 4;
		google.protobuf.Timestamp at = 5; optional int64 tip = 6 [json_name = "gratuity"];
		oneof pay { string card = 7; v1.Order.Line credit = 8; }
		message Line { int32 count = 1; }
	}
	enum State { NEW = 0; PAID = 1; }`

// descriptorOf compiles a file as protoc does for generated code.
func descriptorOf(t *testing.T, text string, edits ...func(*file)) string {
	t.Helper()
	source := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"a.proto": text})}
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(source)}).Compile(t.Context(), "a.proto")
	if err != nil {
		t.Fatal(err)
	}
	f := protodesc.ToFileDescriptorProto(files[0])
	for _, edit := range edits {
		edit(f)
	}
	data, err := proto.Marshal(f)
	if err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(data)
}

func TestSameDeclarations(t *testing.T) {
	const proto2 = `syntax = "proto2";
		message M { optional E e = 1 [default = B]; required int32 n = 2 [default = -7]; enum E { A = 0; B = 1; } }`
	// The registry prints a descriptor in this way.
	spelledOut := strings.Replace(order, "map<string, Line> by_sku = 3;", `
		repeated .shop.v1.Order.BySkuEntry by_sku = 3 [json_name = "bySku"];
		message BySkuEntry { option map_entry = true; string key = 1; .shop.v1.Order.Line value = 2; }`, 1)
	for own, others := range map[string][]string{
		order: {
			order, spelledOut, order + `option java_package = "com.shop"; // A comment.`,
			descriptorOf(t, order, DropDefaultJSONNames),
		},
		proto2: {proto2},
	} {
		for _, other := range others {
			if !SameDeclarations(descriptorOf(t, own), other) {
				t.Errorf("this counts as another schema: %s", other)
			}
		}
	}
	own := descriptorOf(t, order)
	for old, changed := range map[string]string{
		"order_id = 1": "order_id = 9", "int32 count": "sint32 count", "repeated Line": "Line", "State state": "Line state",
		"PAID = 1": "PAID = 2", "optional int64": "int64", "gratuity": "extra", "package shop": "package store", "oneof pay": "oneof paid",
		"message Line {": "message Line { bool gift = 2;",
	} {
		if SameDeclarations(own, strings.Replace(order, old, changed, 1)) {
			t.Errorf("%q counts as %q", changed, old)
		}
	}
}

func TestCanonicalForgivesWhatTheRegistryDoes(t *testing.T) {
	const flat = `syntax = "proto3"; package a; option go_package = "x/a"; message M { string user_id = 1; }`
	canonical := func(text string) string {
		form, err := Canonical(text)
		if err != nil {
			t.Fatal(err)
		}
		return form
	}
	for _, c := range []struct {
		name, a, b string
		same       bool
	}{
		{"layout", flat, "// A comment.\n" + strings.ReplaceAll(flat, " ", "\n  "), true},
		{"a descriptor", flat, descriptorOf(t, flat, DropDefaultJSONNames), true},
		{"a descriptor with JSON names", flat, descriptorOf(t, flat), false},
		{"JSON names in both", strings.Replace(flat, "= 1", `= 1 [json_name = "userId"]`, 1), descriptorOf(t, flat), true},
		{"a descriptor with full type names", order, descriptorOf(t, order, DropDefaultJSONNames), false},
		{"an option", flat, strings.Replace(flat, "x/a", "x/b", 1), false},
	} {
		if got := canonical(c.a) == canonical(c.b); got != c.same {
			t.Errorf("%s: the same is %v", c.name, got)
		}
	}
}
