package streams_test

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleStream_JoinTable() {
	prices := streams.NewTopic("prices", serde.String(), serde.Int64())
	quantities := streams.NewTopic("quantities", serde.String(), serde.Int64())
	totals := streams.NewTopic("totals", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	history := b.Table("price-history", prices, streams.Versioned(24*time.Hour))
	b.Stream(quantities).
		JoinTable("priced", history, func(quantity, price int64) int64 { return quantity * price }).
		To(totals)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	noon := d.Now().Add(12 * time.Hour)
	d.PipeAt(prices, "tea", 300, d.Now())
	d.PipeAt(prices, "tea", 350, noon)
	d.PipeAt(quantities, "tea", 2, noon.Add(time.Minute))
	d.PipeAt(quantities, "tea", 2, noon.Add(-time.Minute)) // Late, so at the morning's price.
	for _, r := range d.Read(totals) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// tea 700
	// tea 600
}

func ExampleStream_LeftJoin() {
	orders := streams.NewTopic("orders", serde.String(), serde.String())
	payments := streams.NewTopic("payments", serde.String(), serde.String())
	outcomes := streams.NewTopic("outcomes", serde.String(), serde.String())

	b := streams.NewBuilder()
	b.Stream(orders).
		LeftJoin("paid", b.Stream(payments), streams.JoinBetween(0, time.Hour),
			func(item string, payment streams.Optional[string]) string { return item + ", " + payment.Or("unpaid") },
			streams.IdleTimeout(2*time.Hour)).
		To(outcomes)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(orders, "order-1", "tea")
	d.Pipe(orders, "order-2", "cake")
	d.Advance(time.Minute)
	d.Pipe(payments, "order-2", "by card")
	d.Advance(2 * time.Hour)
	for _, r := range d.Read(outcomes) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// order-2 cake, by card
	// order-1 tea, unpaid
}

func ExampleStream_JoinGlobal() {
	countries := streams.NewTopic("countries", serde.String(), serde.String())
	visits := streams.NewTopic("visits", serde.String(), serde.String())
	located := streams.NewTopic("located", serde.String(), serde.String())

	b := streams.NewBuilder()
	b.Stream(visits).
		JoinGlobal(b.GlobalTable("country-names", countries),
			func(_, code string) (string, bool) { return code, code != "" },
			func(_, name string) string { return name }).
		To(located)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(countries, "PT", "Portugal")
	d.Pipe(visits, "visit-1", "PT")
	for _, r := range d.Read(located) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: visit-1 Portugal
}

func ExampleTable_GroupBy() {
	statuses := streams.NewTopic("statuses", serde.String(), serde.String())

	b := streams.NewBuilder()
	b.Table("orders", statuses).
		GroupBy(func(order, status string) (string, string) { return status, order }).
		Count("orders-by-status")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(statuses, "order-1", "open")
	d.Pipe(statuses, "order-2", "open")
	d.Pipe(statuses, "order-1", "shipped")
	fmt.Println(d.Contents[string, int64]("orders-by-status"))
	// Output: map[open:1 shipped:1]
}

func ExampleTable_JoinForeign() {
	aisles := streams.NewTopic("aisles", serde.Int64(), serde.String())
	products := streams.NewTopic("products", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Table("products", products).
		JoinForeign("product-aisles", b.Table("aisles", aisles),
			func(_ string, aisle int64) (int64, bool) { return aisle, aisle != 0 },
			func(_ int64, name string) string { return name })
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(aisles, 7, "Drinks")
	d.Pipe(products, "tea", 7)
	d.Pipe(products, "coffee", 7)
	d.Pipe(aisles, 7, "Hot drinks")
	fmt.Println(d.Contents[string, string]("product-aisles"))
	// Output: map[coffee:Hot drinks tea:Hot drinks]
}

func ExampleTable_Join() {
	stock := streams.NewTopic("stock", serde.String(), serde.Int64())
	prices := streams.NewTopic("prices", serde.String(), serde.Int64())
	worth := streams.NewTopic("worth", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Table("stock", stock).
		Join("worth", b.Table("prices", prices), func(units, price int64) int64 { return units * price }).
		ToStream().To(worth)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(stock, "tea", 10) // It has no price yet, and so no row.
	d.Pipe(prices, "tea", 300)
	d.Pipe(stock, "tea", 9)
	for _, r := range d.Read(worth) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// tea 3000
	// tea 2700
}

func ExampleJoinGrace() {
	prices := streams.NewTopic("prices", serde.String(), serde.Int64())
	quantities := streams.NewTopic("quantities", serde.String(), serde.Int64())
	totals := streams.NewTopic("totals", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	history := b.Table("price-history", prices, streams.Versioned(time.Hour))
	b.Stream(quantities).
		JoinTable("priced", history, func(quantity, price int64) int64 { return quantity * price }, streams.JoinGrace(time.Minute)).
		To(totals)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.PipeAt(quantities, "tea", 2, d.Now().Add(time.Second))
	d.PipeAt(prices, "tea", 300, d.Now())                      // It arrives after the sale that needs it.
	d.PipeAt(quantities, "tea", 1, d.Now().Add(2*time.Minute)) // This ends the first sale's wait.
	for _, r := range d.Read(totals) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: tea 600
}
