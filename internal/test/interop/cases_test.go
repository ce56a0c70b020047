package interop

import (
	"encoding/base64"
	"math"
	"math/big"
	"testing"
	"time"
	"uuid"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/cmd/protoc-gen-go/testdata/imports"
	"google.golang.org/protobuf/cmd/protoc-gen-go/testdata/imports/test_a_1"
	"google.golang.org/protobuf/cmd/protoc-gen-go/testdata/proto2"
	"google.golang.org/protobuf/cmd/protoc-gen-go/testdata/proto3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/millrace/millrace/internal/codec/protoschema"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/jsonschema"
	"github.com/millrace/millrace/serde/protobuf"
	"github.com/millrace/millrace/serde/registry"
)

type line struct {
	SKU   string `avro:"sku"`
	Count int32  `avro:"count"`
}

type order struct {
	ID     uuid.UUID          `avro:"id"`
	Number int64              `avro:"number"`
	Total  *big.Rat           `avro:"total,decimal(12,2)"`
	Placed time.Time          `avro:"placed,timestamp-millis"`
	Due    time.Time          `avro:"due,date"`
	State  string             `avro:"state"`
	Coupon *string            `avro:"coupon"`
	Lines  []line             `avro:"lines"`
	Tags   map[string]float64 `avro:"tags"`
	Gift   bool               `avro:"gift"`
}

// An enum cannot be derived, so the order has a schema of its own. Its fields, symbols and
// branches are in another order than on Confluent's side.
const orderSchema = `{"type":"record","name":"shop.Order","fields":[
	{"name":"gift","type":"boolean"},{"name":"id","type":{"type":"string","logicalType":"uuid"}},{"name":"number","type":"long"},
	{"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":14,"scale":2}},
	{"name":"placed","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"due","type":{"type":"int","logicalType":"date"}},
	{"name":"state","type":{"type":"enum","name":"State","symbols":["PAID","NEW"]}},{"name":"coupon","type":["string","null"]},
	{"name":"lines","type":{"type":"array","items":` + lineSchema + `}},{"name":"tags","type":{"type":"map","values":"double"}}]}`

const lineSchema = `{"type":"record","name":"shop.Line","fields":[{"name":"count","type":"int"},{"name":"sku","type":"string"}]}`

type user struct {
	Name string    `json:"name"`
	ID   int64     `json:"id"`
	Seen time.Time `json:"seen"`
}

const userSchema = `{"type":"object","properties":{"name":{"pattern":"^(?!admin)"},"seen":{"format":"date-time"}}}`

// exchange reads Confluent's record of a case, and returns ours for Confluent to read.
type exchange func(t *testing.T, client *registry.Client, theirs wireRecord) []wireRecord

// exchangeOf writes once under a policy that takes Confluent's schema, and once under our own, to another topic.
func exchangeOf[T any](value T, theirSchema registry.Policy, open func(*registry.Client) (serde.Serde[T], error)) exchange {
	return func(t *testing.T, client *registry.Client, theirs wireRecord) (ours []wireRecord) {
		c := serde.Context{Topic: theirs.Topic, IsKey: theirs.IsKey, Headers: theirs.Headers}
		got, err := must(open(client)).Decode(c, theirs.Data)
		sameDecimal := cmp.Comparer(func(a, b *big.Rat) bool { return a != nil && b != nil && a.Cmp(b) == 0 })
		if diff := cmp.Diff(value, got, sameDecimal, protocmp.Transform()); err != nil || diff != "" {
			t.Errorf("reading Confluent's record: %v\n%s", err, diff)
		}
		c.Headers = nil
		for _, writer := range []*registry.Client{client.With(theirSchema), client} {
			data, err := must(open(writer)).Encode(c, nil, value)
			if err != nil {
				t.Fatalf("writing to %s: %v", c.Topic, err)
			}
			ours = append(ours, wireRecord{Case: theirs.Case, Topic: c.Topic, IsKey: c.IsKey, Data: data})
			c.Topic += "-ours"
		}
		return ours
	}
}

func avroCase[T any](value T, options ...avro.Option) exchange {
	return exchangeOf(value, registry.UseLatest(), func(c *registry.Client) (serde.Serde[T], error) { return avro.New[T](c, options...) })
}

func protobufCase[T proto.Message](value T) exchange {
	return exchangeOf(value, registry.LookUpOnly(), protobuf.New[T])
}

// protoFiles gives Confluent's side the files of the messages, as protoc does for Python.
func protoFiles() string {
	var set descriptorpb.FileDescriptorSet
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		descriptor := protodesc.ToFileDescriptorProto(file)
		protoschema.DropDefaultJSONNames(descriptor)
		set.File = append(set.File, descriptor)
	}
	for _, message := range []proto.Message{&proto3.FieldTestMessage{}, &proto2.Layer1{}, &imports.All{}} {
		add(message.ProtoReflect().Descriptor().ParentFile())
	}
	return base64.StdEncoding.EncodeToString(must(proto.Marshal(&set)))
}

func cases() map[string]exchange {
	mayDay := time.Date(2025, 5, 1, 0, 0, 0, 0, time.UTC)
	orders := avroCase(order{
		ID: uuid.MustParse("123e4567-e89b-12d3-a456-426614174000"), Number: math.MinInt64, Total: big.NewRat(-123450, 100),
		Placed: mayDay.Add(time.Millisecond), Due: mayDay, State: "PAID", Lines: []line{{"té 😀", 2}},
		Tags: map[string]float64{"a": 0.5, "b": -1e300}, Gift: true,
	}, avro.Schema(orderSchema))
	users := exchangeOf(user{"Åsa", 1234567890123456789, mayDay}, registry.UseLatest(),
		func(c *registry.Client) (serde.Serde[user], error) { return jsonschema.New[user](c, userSchema) })
	return map[string]exchange{
		"avro-record": orders,
		"avro-header": orders,
		"avro-reference": avroCase(struct{ Line line }{line{"a", 1}}, avro.Reference("our-line", lineSchema),
			avro.Schema(`{"type":"record","name":"shop.Cart","fields":[{"name":"line","type":"Line"}]}`)),
		"avro-key":   avroCase("k1"),
		"avro-bytes": avroCase([]byte{2, 7}),
		"avro-decimal": avroCase(big.NewRat(635, 100), avro.BytesLength(false),
			avro.Schema(`{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`)),
		"avro-debezium": avroCase(struct{ At time.Time }{mayDay},
			avro.Schema(`{"type":"record","name":"Value","fields":[
				{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.Timestamp"}}]}`)),
		"protobuf-fields": protobufCase(&proto3.FieldTestMessage{
			OptionalString: "té", OptionalSint64: -7, MapInt32Int64: map[int32]int64{1: 2},
		}),
		"protobuf-after-maps": protobufCase(&proto3.FieldTestMessage_Message{}),
		"protobuf-nested":     protobufCase(&proto2.Layer1_Layer2{L3: &proto2.Layer1_Layer2_Layer3{}}),
		"protobuf-header":     protobufCase(&proto2.Layer1_Layer2{L3: &proto2.Layer1_Layer2_Layer3{}}),
		"protobuf-imports":    protobufCase(&imports.All{Am1: &test_a_1.M1{}}),
		"json":                users,
		"json-header":         users,
	}
}
