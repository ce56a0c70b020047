package sketch_test

import (
	"fmt"
	"strconv"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/sketch"
	"github.com/millrace/millrace/testutil"
)

func ExampleDistinct() {
	visits := streams.NewTopic("visits", serde.String(), serde.String())
	visitors := streams.NewTopic("visitors", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Use(sketch.DistinctSerde())
	b.Stream(visits).GroupByKey().
		Aggregate("visitors", sketch.NewDistinct, func(_, user string, users sketch.Distinct) sketch.Distinct { return users.Add(user) }).
		MapValues(sketch.Distinct.Count).
		ToStream().To(visitors)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology, testutil.CommitEvery(100_000))
	defer d.Close()
	for visit := range 10_000 { // One page has 5,000 visitors, and the other 70.
		d.Pipe(visits, "/home", strconv.Itoa(visit%5000))
		d.Pipe(visits, "/help", strconv.Itoa(visit%70))
	}
	d.Commit()
	for _, r := range d.Read(visitors) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// /home 4983
	// /help 70
}
