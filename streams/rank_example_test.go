package streams_test

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleGroupedStream_TopN() {
	bids := streams.NewTopic("bids", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Stream(bids).GroupByKey().TopN("highest", 2, func(bid int64) int64 { return bid })
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	for _, bid := range []int64{30, 50, 10, 40} {
		d.Pipe(bids, "clock", bid)
	}
	fmt.Println(d.Contents[string, []int64]("highest"))
	// Output: map[clock:[50 40]]
}

func ExampleTable_TopN() {
	balances := streams.NewTopic("balances", serde.String(), serde.Int64())
	richest := streams.NewTopic("richest", serde.String(), serde.JSON[[]streams.Pair[string, int64]]())

	b := streams.NewBuilder()
	b.Table("balances", balances).
		TopN("richest", 2, func(string, int64) string { return "all" }, func(balance int64) int64 { return balance }).
		ToStream().To(richest)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(balances, "cy", 90)
	d.Pipe(balances, "bob", 50)
	d.Pipe(balances, "ann", 50) // A tie goes to the first key.
	d.Pipe(balances, "cy", 10)  // The leader falls, and bob comes back.
	for _, r := range d.Read(richest) {
		fmt.Println(r.Value)
	}
	// Output:
	// [{cy 90}]
	// [{cy 90} {bob 50}]
	// [{cy 90} {ann 50}]
	// [{ann 50} {bob 50}]
}

func ExampleWindowedTable_TopN() {
	hours := streams.TumblingWindows(time.Hour)
	plays := streams.NewTopic("plays", serde.String(), serde.Int64())
	charts := streams.NewTopic("charts", streams.WindowedSerde(serde.String(), hours), serde.JSON[[]streams.Pair[string, int64]]())

	b := streams.NewBuilder()
	b.Stream(plays).GroupByKey().WindowedBy(hours).Count("plays", streams.FinalResults()).
		TopN("charts", 2, func(string, int64) string { return "all" }, func(count int64) int64 { return count }).
		To(charts)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	nine := time.Date(2026, time.January, 1, 9, 0, 0, 0, time.UTC)
	for _, song := range []string{"waltz", "reel", "waltz", "jig"} {
		d.PipeAt(plays, song, 1, nine)
	}
	d.PipeAt(plays, "reel", 1, nine.Add(time.Hour)) // It closes the first hour.
	d.Advance(time.Second)
	for _, r := range d.Read(charts) {
		fmt.Println(r.Key.Start.Format(time.Kitchen), r.Value)
	}
	// Output: 9:00AM [{waltz 2} {jig 1}]
}

func ExampleGroupedStream_CountDistinct() {
	visits := streams.NewTopic("visits", serde.String(), serde.String())

	b := streams.NewBuilder()
	b.Stream(visits).GroupByKey().CountDistinct("visitors", func(_, user string) string { return user })
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	for _, user := range []string{"ann", "bob", "ann"} {
		d.Pipe(visits, "/home", user)
	}
	fmt.Println(d.Contents[string, int64]("visitors"))
	// Output: map[/home:2]
}
