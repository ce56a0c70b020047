package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/testutil"
)

func newDriver(t *testing.T) (*testutil.Driver, topics) {
	t.Helper()
	topics := newTopics("test")
	topology, err := newTopology(topics)
	if err != nil {
		t.Fatal(err)
	}
	return testutil.NewDriver(t, topology, testutil.Partitions(orderPartitions),
		testutil.TopicPartitions(topics.customers.Name(), customerPartitions)), topics
}

func TestViewFollowsEachChange(t *testing.T) {
	d, topics := newDriver(t)
	var got []string
	for _, e := range sample {
		d.PipeRecords(e.raw(topics))
		var changes []string
		for _, r := range d.Read(topics.views) {
			if r.NullValue {
				changes = append(changes, fmt.Sprintf("%d deleted", r.Key.ID))
			} else {
				changes = append(changes, fmt.Sprintf("%d %s for %q", r.Key.ID, r.Value.Item, r.Value.Customer))
			}
		}
		slices.Sort(changes)
		got = append(got, changes...)
	}
	want := []string{
		`10 kettle for "North Cafe"`, `11 shelf for "Harbour Books"`, `12 cups for "North Cafe"`,
		`13 lamp for ""`, `13 lamp for "Hill School"`,
		`10 kettle for "North Bakery"`, `12 cups for "North Bakery"`,
		`13 lamp for "North Bakery"`, `12 cups for ""`,
		`11 shelf for ""`, `11 shelf for ""`, // The delete, and then its tombstone.
		`10 deleted`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func TestEventWithNoRowStopsTheApplication(t *testing.T) {
	d, topics := newDriver(t)
	err := d.TryPipeRecords(event{"orders", `{"id":1}`, `{"schema":{},"payload":{"op":"c"}}`}.raw(topics))
	if err == nil || !strings.Contains(err.Error(), "schemas off") {
		t.Fatalf("got %v, want advice on the converter", err)
	}
}

func TestBrokerRunPrintsTheFinalView(t *testing.T) {
	args := []string{"-brokers", os.Getenv("MILLRACE_TEST_BROKERS")}
	var out strings.Builder
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if want := "11\tshelf\t(none)\n12\tcups\t(none)\n13\tlamp\tNorth Bakery\n"; out.String() != want {
		t.Fatalf("got %q, want %q", out.String(), want)
	}
}
