package state_test

import (
	"fmt"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleKeyValue() {
	b := streams.NewBuilder()
	b.Table("rows", streams.NewTopic("stock", serde.String(), serde.Int64()))
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	// A processor is given its stores. Here a test driver lends one.
	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	stock := d.KeyValue[string, int64]("rows", 0)

	for key, count := range map[string]int64{"oslo/apples": 3, "oslo/pears": 5, "rome/figs": 8} {
		if err := stock.Put(key, count); err != nil {
			panic(err)
		}
	}
	fmt.Println(stock.Get("rome/figs"))
	for entry, err := range stock.Prefix("oslo/", state.Descending) {
		if err != nil {
			panic(err)
		}
		fmt.Println(entry.Key, entry.Value)
	}
	// Output:
	// 8 true <nil>
	// oslo/pears 5
	// oslo/apples 3
}
