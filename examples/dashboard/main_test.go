package main

import (
	"testing"

	"github.com/millrace/millrace/testutil"
)

func TestRevenueIsAfterDiscounts(t *testing.T) {
	topics := newTopics("")
	topology, err := newTopology(topics)
	if err != nil {
		t.Fatal(err)
	}
	d := testutil.NewDriver(t, topology)
	d.Pipe(topics.discounts, "regular", 10)
	d.Pipe(topics.sales, "regular", sale{Product: "rye", Cents: 200})
	d.Pipe(topics.sales, "stranger", sale{Product: "rye", Cents: 1000})
	d.Pipe(topics.sales, "regular", sale{Product: "rye", Cents: 100})
	revenue := d.Read(topics.revenue)
	if got := revenue[len(revenue)-1].Value; got != 270 {
		t.Errorf("the revenue is %d, want 270", got)
	}
}
