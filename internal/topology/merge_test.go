package topology

import (
	"slices"
	"strings"
	"testing"
)

func table(name string, from *Node) *Node {
	return after(&Node{Name: name, Stores: []*Store{{Name: name}}}, from)
}

func lookup(from, table *Node) *Node {
	return after(&Node{Kind: "join", Name: "lookup", Reads: table.Stores, Timing: Timing{LooksUp: true}}, from)
}

func layOut(t *testing.T, partitions int32, nodes ...*Node) *Layout {
	t.Helper()
	layout, err := compile(t, nodes...).Layout("app", map[string]int32{"orders": partitions, "customers": partitions})
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func TestAStreamAndItsRekeyedTableWaitForEachOther(t *testing.T) {
	for _, partitions := range []int32{1, 2} {
		orders, customers := source("orders"), source("customers")
		writer, reader := repartition("by-id", customers)
		rows := table("rows", reader)
		layout := layOut(t, partitions, orders, customers, writer, reader, rows, lookup(orders, rows))
		stream, input := layout.DrivingGroups(orders)[0], layout.DrivingGroups(rows)[0]
		if !slices.Equal(stream.Waits, []Wait{{input, WaitForTable}}) || !slices.Equal(input.Waits, []Wait{{stream, WaitForStream}}) {
			t.Errorf("the stream has the waits %v, and the table %v", stream.Waits, input.Waits)
		}
		// One writer keeps the rows in order, so that none need be read ahead.
		if follows := input.Follows(stream); follows != (partitions == 1) {
			t.Errorf("with %d writers, that the table follows the stream is %v", partitions, follows)
		}
		if warnings := layout.TimeWarnings(); len(warnings) > 0 {
			t.Errorf("there are warnings: %q", warnings)
		}
	}
}

func TestAStreamDoesNotWaitForATableThatItFillsItself(t *testing.T) {
	orders := source("orders")
	writer, reader := repartition("by-id", orders)
	rows := table("rows", reader)
	layout := layOut(t, 2, orders, writer, reader, rows, lookup(orders, rows))
	if waits := layout.DrivingGroups(orders)[0].Waits; len(waits) > 0 {
		t.Errorf("the stream has the waits %v, which would never end", waits)
	}
	if warnings := layout.TimeWarnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "join lookup") {
		t.Errorf("the warnings are %q, want one that names the step", warnings)
	}
}

func TestReadingAnOwnOutputIsWarnedOf(t *testing.T) {
	orders := source("orders")
	layout := layOut(t, 1, orders, after(&Node{Sink: &Sink{Topic: "customers"}}, orders), source("customers"))
	if warnings := layout.TimeWarnings(); len(warnings) != 1 || !strings.Contains(warnings[0], `"customers" is both written and read`) {
		t.Errorf("the warnings are %q, want one that names the topic", warnings)
	}
}

func TestOnlyTheStoresOnTheWayToALookupStopCoalescing(t *testing.T) {
	orders, customers := source("orders"), source("customers")
	before := table("before", customers)
	writer, reader := repartition("by-id", before)
	rows := table("rows", reader)
	compile(t, orders, customers, before, writer, reader, rows, lookup(orders, rows))
	if !before.Stores[0].Uncoalesced || rows.Stores[0].Uncoalesced {
		t.Errorf("Uncoalesced is %v upstream, and %v in the table itself", before.Stores[0].Uncoalesced, rows.Stores[0].Uncoalesced)
	}
}
