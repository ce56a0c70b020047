package streams_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleStream_Filter() {
	payments := streams.NewTopic("payments", serde.String(), serde.Int64())
	large := streams.NewTopic("large-payments", serde.String(), serde.String())

	b := streams.NewBuilder()
	b.Stream(payments).
		Filter(func(_ string, cents int64) bool { return cents >= 100_00 }).
		MapValues(func(cents int64) string { return fmt.Sprintf("%d.%02d EUR", cents/100, cents%100) }).
		To(large)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(payments, "account-1", 4_50)
	d.Pipe(payments, "account-2", 250_00)
	for _, r := range d.Read(large) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: account-2 250.00 EUR
}

func ExampleStream_Branch() {
	logs := streams.NewTopic("logs", serde.String(), serde.String())

	b := streams.NewBuilder()
	branches := b.Stream(logs).Branch(func(_, line string) bool { return strings.HasPrefix(line, "ERROR") })
	branches[0].ForEach(func(host, line string) { fmt.Println("alert:", host, line) })
	branches[1].ForEach(func(host, line string) { fmt.Println("archive:", host, line) })
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(logs, "web-1", "INFO started")
	d.Pipe(logs, "web-2", "ERROR disk full")
	// Output:
	// archive: web-1 INFO started
	// alert: web-2 ERROR disk full
}

func ExampleStream_MapRecordValues() {
	in := streams.NewTopic("in", serde.String(), serde.String())
	out := streams.NewTopic("out", serde.String(), serde.String())

	b := streams.NewBuilder()
	b.Stream(in).MapRecordValues(func(_ context.Context, r streams.Record[string, string]) (streams.Record[string, string], error) {
		r.Headers = append(r.Headers, serde.Header{Key: "deleted", Value: strconv.AppendBool(nil, r.NullValue)})
		return r, nil
	}).To(out)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.PipeRecords(in, streams.Record[string, string]{Key: "a", Value: ""}, streams.Record[string, string]{Key: "b", NullValue: true})
	for _, r := range d.Read(out) {
		fmt.Printf("%s %s=%s\n", r.Key, r.Headers[0].Key, r.Headers[0].Value)
	}
	// Output:
	// a deleted=false
	// b deleted=true
}

func ExampleStream_ToEach() {
	orders := streams.NewTopic("orders", serde.String(), serde.String())
	ordersOf := func(country string) streams.Topic[string, string] {
		return streams.NewTopic("orders-"+country, serde.String(), serde.String())
	}

	b := streams.NewBuilder()
	b.Stream(orders).ToEach(func(r streams.Record[string, string]) streams.Topic[string, string] { return ordersOf(r.Key) })
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(orders, "no", "skis")
	d.Pipe(orders, "it", "figs")
	fmt.Println(d.Read(ordersOf("it"))[0].Value)
	// Output: figs
}

func ExampleTopic_WithTimestamp() {
	type reading struct{ Taken time.Time }
	readings := streams.NewTopic("readings", serde.String(), serde.JSON[reading]()).
		WithTimestamp(func(r streams.Record[string, reading]) (time.Time, error) { return r.Value.Taken, nil })
	dated := streams.NewTopic("dated", serde.String(), serde.JSON[reading]())

	b := streams.NewBuilder()
	b.Stream(readings).To(dated)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(readings, "sensor-1", reading{Taken: time.Date(2024, time.May, 1, 12, 0, 0, 0, time.UTC)})
	fmt.Println(d.Read(dated)[0].Time)
	// Output: 2024-05-01 12:00:00 +0000 UTC
}

func ExampleGroupedStream_Aggregate() {
	type stats struct{ Count, Cents int64 }
	payments := streams.NewTopic("payments", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Use(serde.JSON[stats]())
	b.Stream(payments).GroupByKey().Aggregate("stats",
		func() stats { return stats{} },
		func(_ string, cents int64, s stats) stats { return stats{s.Count + 1, s.Cents + cents} })
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(payments, "account-1", 450)
	d.Pipe(payments, "account-1", 50)
	fmt.Printf("%+v\n", d.Contents[string, stats]("stats"))
	// Output: map[account-1:{Count:2 Cents:500}]
}

func ExampleDeadLetter() {
	texts := streams.NewTopic("texts", serde.String(), serde.String())
	numbers := streams.NewTopic("numbers", serde.String(), serde.Int())

	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead-letters")))
	b.Stream(texts).
		TryMapValues(func(_ context.Context, _, text string) (int, error) { return strconv.Atoi(text) }).
		To(numbers)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(texts, "a", "seven")
	d.Pipe(texts, "b", "7")
	fmt.Println(d.Read(numbers)[0].Value)
	dead := d.Read(streams.NewTopic("dead-letters", serde.Bytes(), serde.Bytes()))[0]
	fmt.Printf("%s\n%s: %s\n", dead.Value, dead.Headers[1].Key, dead.Headers[1].Value)
	// Output:
	// 7
	// seven
	// __streams.errors.message: strconv.Atoi: parsing "seven": invalid syntax
}
