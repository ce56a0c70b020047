package query_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
	"github.com/millrace/millrace/testutil"
)

func Example() {
	lines := streams.NewTopic("lines", serde.String(), serde.String())
	b := streams.NewBuilder()
	b.Stream(lines).FlatMapValues(strings.Fields).GroupBy(func(_, word string) string { return word }).Count("word-counts")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology, testutil.Partitions(4))
	defer d.Close()
	d.Pipe(lines, "", "to be or not to be")

	ctx := context.Background()
	counts, err := d.Stores().KeyValue[string, int64]("word-counts") // In a program, query.From(app).
	if err != nil {
		panic(err)
	}
	fmt.Println(counts.Get(ctx, "be"))

	for next := ""; ; {
		page, err := counts.All(ctx, state.Ascending, query.Limit(3), query.After(next))
		if err != nil {
			panic(err)
		}
		for _, entry := range page.Entries {
			fmt.Print(entry.Key, "=", entry.Value, " ")
		}
		next = page.Next
		if next == "" {
			break
		}
	}
	// Output:
	// 2 true <nil>
	// be=2 not=1 or=1 to=2
}

func ExampleWindow_Fetch() {
	clicks := streams.NewTopic("clicks", serde.String(), serde.String())
	b := streams.NewBuilder()
	b.Stream(clicks).GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("hourly", streams.WindowRetention(24*time.Hour))
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	midnight := d.Now()
	for _, after := range []time.Duration{5 * time.Minute, 20 * time.Minute, 70 * time.Minute} {
		d.PipeAt(clicks, "home", "", midnight.Add(after))
	}

	hourly, err := d.Stores().Window[string, int64]("hourly")
	if err != nil {
		panic(err)
	}
	page, err := hourly.Fetch(context.Background(), "home", midnight, midnight.Add(24*time.Hour), state.Descending)
	if err != nil {
		panic(err)
	}
	for _, entry := range page.Entries {
		fmt.Println(entry.Key.Start.Format("15:04"), entry.Value)
	}
	// Output:
	// 01:00 1
	// 00:00 2
}

func ExampleVersioned_GetAsOf() {
	rates := streams.NewTopic("rates", serde.String(), serde.String())
	b := streams.NewBuilder()
	b.Table("rates", rates, streams.Versioned(24*time.Hour))
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	midnight := d.Now()
	d.PipeAt(rates, "EUR", "1.08", midnight)
	d.PipeAt(rates, "EUR", "1.09", midnight.Add(2*time.Hour))

	history, err := d.Stores().Versioned[string, string]("rates")
	if err != nil {
		panic(err)
	}
	version, found, err := history.GetAsOf(context.Background(), "EUR", midnight.Add(time.Hour))
	fmt.Println(version.Value, found, err)
	// Output: 1.08 true <nil>
}

func ExampleIsRetryable() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("words", serde.String(), serde.String())).GroupByKey().Count("counts")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}
	app, err := streams.New("wordcount", topology, streams.Brokers("localhost:9092"))
	if err != nil {
		panic(err)
	}

	counts, err := query.From(app).KeyValue[string, int64]("counts")
	if err != nil {
		panic(err)
	}
	_, _, err = counts.Get(context.Background(), "be") // The application is not running.
	fmt.Println(query.IsRetryable(err), err)
	// Output: true store "counts" is unavailable: the application has not been run: try again
}

func ExampleLocate() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("clicks", serde.String(), serde.String())).GroupByKey().Count("clicks-per-user")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology, testutil.Partitions(4))
	defer d.Close()
	at, err := query.Locate(context.Background(), d.Stores(), "clicks-per-user", "ann") // In a program, query.From(app).
	if err != nil {
		panic(err)
	}
	// Where the owner is another instance, at.Owner.Address is the URL to send the request to.
	fmt.Println("partition", at.Partition, "is here:", at.Owner.Self)
	// Output: partition 2 is here: true
}

func ExampleKeyValue_Wait() {
	statuses := streams.NewTopic("statuses", serde.String(), serde.String())
	b := streams.NewBuilder()
	b.Table("orders", statuses)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	orders, err := d.Stores().KeyValue[string, string]("orders") // In a program, query.From(app).
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	row, err := orders.Wait(ctx, "order-1", "", time.Minute) // With no revision, it reads the row at once.
	fmt.Println(row.Found, err)

	d.Pipe(statuses, "order-1", "paid") // It comes between the two calls, and is not missed.
	row, err = orders.Wait(ctx, "order-1", row.Revision, time.Minute)
	fmt.Println(row.Value, err)

	later, err := orders.Wait(ctx, "order-1", row.Revision, 10*time.Millisecond)
	fmt.Println("changed:", later.Revision != row.Revision, err)
	// Output:
	// false <nil>
	// paid <nil>
	// changed: false <nil>
}
