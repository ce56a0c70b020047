package streams_test

import (
	"fmt"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleTable_ToSink() {
	orders := streams.NewTopic("orders", serde.String(), serde.String())
	rows := &testutil.Sink[string, int64]{} // In production, one from package streams/postgres.

	b := streams.NewBuilder()
	b.Stream(orders).GroupByKey().Count("counts").ToSink("order-counts", rows)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(orders, "tea", "order-1")
	d.Pipe(orders, "tea", "order-2")
	for _, r := range rows.Records() {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// tea 1
	// tea 2
}
