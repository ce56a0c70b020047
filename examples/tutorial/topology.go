package main

import (
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// Payment is an input event. Its record's key is the shop.
type Payment struct {
	Customer string
	Cents    int64
}

var (
	payments = streams.NewTopic("payments", serde.String(), serde.JSON[Payment]())
	totals   = streams.NewTopic("totals", serde.String(), serde.Int64())
)

func newTopology() (*streams.Topology, error) {
	b := streams.NewBuilder()
	b.Stream(payments).
		GroupBy(func(_ string, p Payment) string { return p.Customer }).
		Aggregate("spent",
			func() int64 { return 0 },
			func(_ string, p Payment, sum int64) int64 { return sum + p.Cents }).
		ToStream().To(totals)
	return b.Build()
}
