package streams_test

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// Ann's order comes before Ann does. Bob never comes.
func ExampleJoinWait() {
	orders := streams.NewTopic("orders", serde.String(), serde.String())
	customers := streams.NewTopic("customers", serde.String(), serde.String())
	labels := streams.NewTopic("labels", serde.String(), serde.String())

	b := streams.NewBuilder()
	names := b.Table("names", customers, streams.Versioned(time.Hour))
	b.Stream(orders).LeftJoinTable("label", names, func(item string, name streams.Optional[string]) string {
		return item + " for " + name.Or("an unknown customer")
	}, streams.JoinWait(time.Minute)).To(labels)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	noon := time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
	d.PipeAt(orders, "bob", "tea", noon)
	d.PipeAt(orders, "ann", "coffee", noon)
	d.PipeAt(customers, "ann", "Ann", noon.Add(5*time.Second))
	d.PipeAt(orders, "ann", "cake", noon.Add(2*time.Minute))
	for _, r := range d.Read(labels) {
		fmt.Println(r.Time.Format(time.TimeOnly), r.Value)
	}
	fmt.Println("given up:", d.Dropped("no row within the wait"))
	// Output:
	// 12:00:00 coffee for Ann
	// 12:02:00 cake for Ann
	// 12:00:00 tea for an unknown customer
	// given up: 1
}
