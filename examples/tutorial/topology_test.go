package main

import (
	"maps"
	"testing"

	"github.com/millrace/millrace/testutil"
)

func TestTotals(t *testing.T) {
	topology, err := newTopology()
	if err != nil {
		t.Fatal(err)
	}
	d := testutil.NewDriver(t, topology, testutil.Partitions(4))
	d.Pipe(payments, "bakery", Payment{Customer: "ann", Cents: 250})
	d.Pipe(payments, "bakery", Payment{Customer: "bob", Cents: 100})
	d.Restart() // Loses every store, and restores it.
	d.Pipe(payments, "cinema", Payment{Customer: "ann", Cents: 900})

	got := map[string]int64{}
	for _, r := range d.Read(totals) {
		got[r.Key] = r.Value
	}
	if want := map[string]int64{"ann": 1150, "bob": 100}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
