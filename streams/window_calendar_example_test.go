package streams_test

import (
	"fmt"
	"time"
	_ "time/tzdata" // For machines that have no time zone database.

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleCalendarWindows() {
	london, _ := time.LoadLocation("Europe/London")
	days := streams.CalendarWindows(streams.Days, london)
	sales := streams.NewTopic("sales", serde.String(), serde.Int64())
	daily := streams.NewTopic("daily", streams.WindowedSerde(serde.String(), days), serde.Int64())

	b := streams.NewBuilder()
	b.Stream(sales).GroupByKey().WindowedBy(days).Count("daily", streams.FinalResults()).To(daily)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.PipeAt(sales, "mill", 10, time.Date(2025, time.October, 26, 0, 30, 0, 0, london))
	d.PipeAt(sales, "mill", 20, time.Date(2025, time.October, 26, 23, 30, 0, 0, london))
	d.PipeAt(sales, "mill", 40, time.Date(2025, time.October, 27, 0, 0, 0, 0, london)) // It closes the day.
	for _, r := range d.Read(daily) {
		fmt.Println(r.Key.Start.In(london).Format(time.DateOnly), r.Key.End.Sub(r.Key.Start), r.Value)
	}
	// Output: 2025-10-26 25h0m0s 2
}

func ExampleWindows_WithOffset() {
	shifts := streams.TumblingWindows(8 * time.Hour).WithOffset(6 * time.Hour)
	parts := streams.NewTopic("parts", serde.String(), serde.Int64())
	made := streams.NewTopic("made", streams.WindowedSerde(serde.String(), shifts), serde.Int64())

	b := streams.NewBuilder()
	b.Stream(parts).GroupByKey().WindowedBy(shifts).Count("made").To(made)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.PipeAt(parts, "lathe", 1, time.Date(2026, time.January, 1, 9, 0, 0, 0, time.UTC))
	fmt.Println(d.Read(made)[0].Key)
	// Output: lathe@2026-01-01T06:00:00Z/2026-01-01T14:00:00Z
}

func ExampleWindows_ByWallClock() {
	minutes := streams.TumblingWindows(time.Minute).ByWallClock()
	requests := streams.NewTopic("requests", serde.String(), serde.Int64())
	load := streams.NewTopic("load", streams.WindowedSerde(serde.String(), minutes), serde.Int64())

	b := streams.NewBuilder()
	b.Stream(requests).GroupByKey().WindowedBy(minutes).Count("load", streams.FinalResults()).To(load)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology, testutil.ClockAt(time.Date(2026, time.January, 1, 9, 0, 0, 0, time.UTC)))
	defer d.Close()
	d.PipeAt(requests, "api", 200, time.Date(2001, time.March, 1, 0, 0, 0, 0, time.UTC))
	d.Pipe(requests, "api", 200)
	d.Advance(time.Minute)
	for _, r := range d.Read(load) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: api@2026-01-01T09:00:00Z/2026-01-01T09:01:00Z 2
}

func ExampleWindowedTable_GroupBy() {
	hours := streams.TumblingWindows(time.Hour)
	views := streams.NewTopic("views", serde.String(), serde.Int64())
	visitors := streams.NewTopic("visitors", streams.WindowedSerde(serde.String(), hours), serde.Int64())

	b := streams.NewBuilder()
	byUser := b.Stream(views).GroupByKey().WindowedBy(hours).Count("views", streams.FinalResults())
	byUser.GroupBy(func(_ streams.Windowed[string], views int64) (string, int64) { return "site", views }).Count("visitors").To(visitors)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	nine := time.Date(2026, time.January, 1, 9, 0, 0, 0, time.UTC)
	for _, user := range []string{"ann", "bob", "ann"} {
		d.PipeAt(views, user, 1, nine)
	}
	d.PipeAt(views, "ann", 1, nine.Add(time.Hour)) // It closes the hour, in both steps.
	for _, r := range d.Read(visitors) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: site@2026-01-01T09:00:00Z/2026-01-01T10:00:00Z 2
}

func ExampleEarlyResults() {
	hours := streams.TumblingWindows(time.Hour)
	sales := streams.NewTopic("sales", serde.String(), serde.Int64())
	hourly := streams.NewTopic("hourly", streams.WindowedSerde(serde.String(), hours), serde.JSON[streams.WindowResult[int64]]())

	b := streams.NewBuilder()
	counts := b.Stream(sales).GroupByKey().WindowedBy(hours).Count("sales", streams.FinalResults())
	streams.EarlyResults(counts, time.Minute).To(hourly)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(sales, "mill", 10)
	d.Advance(time.Minute)
	d.Pipe(sales, "mill", 20)
	d.PipeAt(sales, "mill", 40, d.Now().Add(time.Hour)) // It closes the hour.
	for _, r := range d.Read(hourly) {
		fmt.Printf("%+v\n", r.Value)
	}
	// Output:
	// {Value:1 Final:false}
	// {Value:2 Final:true}
}
