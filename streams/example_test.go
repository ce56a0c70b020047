package streams_test

import (
	"fmt"
	"strings"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func Example() {
	lines := streams.NewTopic("lines", serde.String(), serde.String())
	counts := streams.NewTopic("counts", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Stream(lines).
		FlatMapValues(strings.Fields).
		GroupBy(func(_, word string) string { return word }).
		Count("word-counts").
		ToStream().To(counts)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology) // In a test, pass its *testing.T.
	defer d.Close()
	d.Pipe(lines, "", "to be or not to be")
	for _, r := range d.Read(counts) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// to 1
	// be 1
	// or 1
	// not 1
	// to 2
	// be 2
}

func ExampleTopology_Describe() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("clicks", serde.String(), serde.String())).
		GroupBy(func(_, page string) string { return page }).
		Count("views")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}
	fmt.Print(topology.Describe())
	// Output:
	// sub-topology clicks
	//   0: source; topic clicks
	//   1: select-key <- 0
	//   2: sink views-repartition <- 1; topic views-repartition
	// sub-topology views-repartition
	//   3: source views-repartition; topic views-repartition
	//   4: count views <- 3; store views (key-value)
}
