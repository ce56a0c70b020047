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

// panicTB stands in for the *testing.T that a test would pass.
type panicTB struct{}

func (panicTB) Helper()                           {}
func (panicTB) Cleanup(func())                    {}
func (panicTB) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func Example() {
	lines := streams.NewTopic("lines", serde.String(), serde.String())
	b := streams.NewBuilder()
	b.Stream(lines).FlatMapValues(strings.Fields).GroupBy(func(_, word string) string { return word }).Count("word-counts")
	d := testutil.NewDriver(panicTB{}, must(b.Build()), testutil.Partitions(4))
	defer d.Close()
	d.Pipe(lines, "", "to be or not to be")

	ctx := context.Background()
	counts := must(d.Stores().KeyValue[string, int64]("word-counts")) // In a program, query.From(app).
	fmt.Println(counts.Get(ctx, "be"))

	for next := ""; ; {
		page := must(counts.All(ctx, state.Ascending, query.Limit(3), query.After(next)))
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
	d := testutil.NewDriver(panicTB{}, must(b.Build()))
	defer d.Close()
	midnight := d.Now()
	for _, after := range []time.Duration{5 * time.Minute, 20 * time.Minute, 70 * time.Minute} {
		d.PipeAt(clicks, "home", "", midnight.Add(after))
	}

	hourly := must(d.Stores().Window[string, int64]("hourly"))
	page := must(hourly.Fetch(context.Background(), "home", midnight, midnight.Add(24*time.Hour), state.Descending))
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
	d := testutil.NewDriver(panicTB{}, must(b.Build()))
	defer d.Close()
	midnight := d.Now()
	d.PipeAt(rates, "EUR", "1.08", midnight)
	d.PipeAt(rates, "EUR", "1.09", midnight.Add(2*time.Hour))

	version, found, err := must(d.Stores().Versioned[string, string]("rates")).GetAsOf(context.Background(), "EUR", midnight.Add(time.Hour))
	fmt.Println(version.Value, found, err)
	// Output: 1.08 true <nil>
}

func ExampleIsRetryable() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("words", serde.String(), serde.String())).GroupByKey().Count("counts")
	app := must(streams.New("wordcount", must(b.Build()), streams.Brokers("localhost:9092")))

	counts := must(query.From(app).KeyValue[string, int64]("counts"))
	_, _, err := counts.Get(context.Background(), "be") // The application is not running.
	fmt.Println(query.IsRetryable(err), err)
	// Output: true store "counts" is unavailable: the application has not been run: try again
}
