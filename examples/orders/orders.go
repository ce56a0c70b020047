package main

import (
	_ "embed"
	"errors"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/streams"
)

// orderSchema is the second version. An alias, a promotion from int to long and
// two defaults let it read the first.
//
//go:embed order.avsc
var orderSchema string

// Order is bound to orderSchema by the names of its fields.
type Order struct {
	Customer string
	Cents    int64
	Channel  string
	Coupon   *string
}

// Spending is one customer's total, with a schema derived from the struct. The
// defaults let it read the totals that the first release stored.
type Spending struct {
	Orders   int64 `avro:"orders"`
	Cents    int64 `avro:"cents"`
	WebCents int64 `avro:"webCents" default:"0"`
	Coupons  int64 `avro:"coupons" default:"0"`
}

func addOrder(_ string, o Order, total Spending) Spending {
	total.Orders++
	total.Cents += o.Cents
	if o.Channel == "WEB" {
		total.WebCents += o.Cents
	}
	if o.Coupon != nil {
		total.Coupons++
	}
	return total
}

func secondRelease(prefix string, schemas *registry.Client) (release[Order, Spending], error) {
	return newRelease(prefix, schemas, avro.Schema(orderSchema), func(_ string, o Order) string { return o.Customer }, addOrder)
}

// release is one version of the application, with its types for orders and totals.
type release[O, S any] struct {
	orders   streams.Topic[string, O]
	spending streams.Topic[string, S]
	// dead holds the bytes of what could not be read as an order.
	dead     streams.Topic[string, []byte]
	topology *streams.Topology
}

func newRelease[O, S any](
	prefix string, schemas *registry.Client, schema avro.Option, customer func(string, O) string, add func(string, O, S) S,
) (r release[O, S], err error) {
	orders, orderErr := avro.New[O](schemas, schema)
	spending, spendingErr := avro.New[S](schemas, avro.Name("shop.Spending"))
	if err := errors.Join(orderErr, spendingErr); err != nil {
		return r, err
	}
	r.orders = streams.NewTopic(prefix+"-orders", serde.String(), orders)
	r.spending = streams.NewTopic(prefix+"-spending", serde.String(), spending)
	r.dead = streams.NewTopic(prefix+"-dead", serde.String(), serde.Bytes())

	b := streams.NewBuilder(streams.OnDecodeError(streams.DeadLetter(r.dead.Name())))
	b.Stream(r.orders).
		GroupBy(customer).
		Aggregate("spending", func() (none S) { return none }, add, streams.ValueSerde(spending)).
		ToStream().To(r.spending)
	r.topology, err = b.Build()
	return r, err
}
