package main

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/jsonschema"
	"github.com/millrace/millrace/serde/protobuf"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/streams"
)

// entry is the value of every input, since each further type adds seconds to both builds.
type entry struct {
	// Ref names what the record belongs to: a shop, a customer, a branch or a region.
	Ref   string
	Cents int64
	// Payment tells a payment from an order.
	Payment bool
}

const entrySchema = `{"type": "object", "required": ["Ref", "Cents"]}`

func plus(sum, e entry) entry  { return entry{Cents: sum.Cents + e.Cents} }
func minus(sum, e entry) entry { return entry{Cents: sum.Cents - e.Cents} }
func cents(e entry) string     { return fmt.Sprint(e.Cents) }

func bothCents(left entry, right streams.Optional[entry]) string {
	return cents(left) + " " + cents(right.Value)
}

// jsonInBytes stores an entry under the Avro schema "bytes", which has another framing in stores than in users' topics.
type jsonInBytes struct{ bytes serde.Serde[[]byte] }

func (s jsonInBytes) Encode(c serde.Context, dst []byte, e entry) ([]byte, error) {
	text, err := json.Marshal(e)
	if err != nil {
		return dst, err
	}
	return s.bytes.Encode(c, dst, text)
}

func (s jsonInBytes) Decode(c serde.Context, data []byte) (e entry, err error) {
	text, err := s.bytes.Decode(c, data)
	if err == nil {
		err = json.Unmarshal(text, &e)
	}
	return e, err
}

// builder adds the parts of the topology. Its serdes are for stores and internal topics.
type builder struct {
	*streams.Builder
	settings
	avroKeys, avroValues, avroBytesValues, jsonSchemaValues, protobufValues streams.StepOption
}

func newTopology(s settings) (*streams.Topology, error) {
	client, err := registry.New(s.registry)
	if err != nil {
		return nil, err
	}
	avroKeys, keysErr := avro.New[string](client)
	avroValues, valuesErr := avro.New[entry](client)
	avroBytes, bytesErr := avro.New[[]byte](client)
	jsonSchemaValues, jsonSchemaErr := jsonschema.New[entry](client, entrySchema)
	protobufValues, protobufErr := protobuf.New[*wrapperspb.Int64Value](client)
	if err := errors.Join(keysErr, valuesErr, bytesErr, jsonSchemaErr, protobufErr); err != nil {
		return nil, err
	}
	b := builder{
		Builder:          streams.NewBuilder(),
		settings:         s,
		avroKeys:         streams.KeySerde(avroKeys),
		avroValues:       streams.ValueSerde(avroValues),
		avroBytesValues:  streams.ValueSerde[entry](jsonInBytes{avroBytes}),
		jsonSchemaValues: streams.ValueSerde(jsonSchemaValues),
		protobufValues:   streams.ValueSerde(protobufValues),
	}
	b.Use(serde.String())
	b.Use(serde.JSON[entry]())
	b.addWindows()
	events := b.Stream(b.input("events"))
	orders := events.Filter(func(_ string, e entry) bool { return !e.Payment })
	payments := events.Filter(func(_ string, e entry) bool { return e.Payment })
	b.addStreamJoin(orders, payments)
	b.addSuppression(payments)
	b.addTableJoin(orders)
	b.addForeignKeyJoin()
	return b.Build()
}

func (b builder) input(name string) streams.Topic[string, entry] {
	return streams.NewTopic(b.id+"."+name, serde.String(), serde.JSON[entry]())
}

// output signs each result with the build's name.
func (b builder) output(name string, results streams.Stream[string, string]) {
	results.
		MapValues(func(value string) string { return value + "@" + b.build }).
		To(streams.NewTopic(b.outputs+"."+name, serde.String(), serde.String()))
}

// stall lets the harness put one writer of a repartition topic behind the others.
func stall(key string, _ entry) {
	if strings.HasPrefix(key, "slow") {
		time.Sleep(3 * time.Second)
	}
}

// addWindows sums sales by shop behind one repartition topic, and those sums by city behind
// a second. The tasks in the middle must both follow a watermark and pass one on.
func (b builder) addWindows() {
	describe := func(w streams.Windowed[string], sum entry) (string, string) {
		return fmt.Sprint(w.Key, " ", w.Start.UnixMilli()), cents(sum)
	}
	shops := b.Stream(b.input("sales")).
		Peek(stall).
		GroupBy(func(_ string, sale entry) string { return sale.Ref }).
		WindowedBy(streams.TumblingWindows(4*time.Second).WithGrace(time.Second)).
		Reduce("shops", plus, streams.FinalResults(), b.avroValues)
	b.output("shops", shops.Map(describe))

	cities := shops.
		Map(func(w streams.Windowed[string], sum entry) (string, entry) {
			city, _, _ := strings.Cut(w.Key, "/")
			return city, sum
		}).
		GroupByKey().
		WindowedBy(streams.TumblingWindows(8*time.Second).WithGrace(time.Second)).
		Reduce("cities", plus, streams.FinalResults())
	b.output("cities", cities.Map(describe))
}

func (b builder) addStreamJoin(orders, payments streams.Stream[string, entry]) {
	window := streams.JoinBetween(0, 5*time.Second).WithGrace(time.Second)
	b.output("pairs", orders.LeftJoin("pairs", payments, window, bothCents))
}

// addSuppression gives each order one result, since all its payments fall within the wait.
func (b builder) addSuppression(payments streams.Stream[string, entry]) {
	zero := func() *wrapperspb.Int64Value { return wrapperspb.Int64(0) }
	add := func(_ string, payment entry, sum *wrapperspb.Int64Value) *wrapperspb.Int64Value {
		return wrapperspb.Int64(sum.GetValue() + payment.Cents)
	}
	b.output("paid", payments.
		GroupByKey().
		Aggregate("paid", zero, add, streams.EmitEveryUpdate(), b.protobufValues).
		Suppress("paid-once", 5*time.Second).
		ToStream().
		MapValues(func(sum *wrapperspb.Int64Value) string { return fmt.Sprint(sum.GetValue()) }))
}

func (b builder) addTableJoin(orders streams.Stream[string, entry]) {
	byRef := func(_ string, e entry) string { return e.Ref }
	customers := b.Stream(b.input("signups")).SelectKey(byRef).ToTable("customers", b.jsonSchemaValues)
	b.output("customers", customers.ToStream().MapValues(cents))
	b.output("credit", orders.SelectKey(byRef).LeftJoinTable("credit", customers, bothCents))
}

func (b builder) addForeignKeyJoin() {
	branches := b.Table("branches", b.input("branches"), b.avroBytesValues)
	b.output("regions", b.Table("accounts", b.input("accounts")).
		JoinForeign("placed", branches,
			func(_ string, account entry) (string, bool) { return account.Ref, true },
			func(account, branch entry) entry { return entry{Ref: branch.Ref, Cents: account.Cents} }).
		GroupBy(func(_ string, account entry) (string, entry) { return account.Ref, account }, b.avroKeys).
		Reduce("regions", plus, minus, b.avroValues).
		ToStream().
		MapValues(cents))
}
