package streams_test

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleGroupedStream_WindowedBy() {
	hours := streams.TumblingWindows(time.Hour).WithGrace(5 * time.Minute)
	sales := streams.NewTopic("sales", serde.String(), serde.Int64())
	hourly := streams.NewTopic("hourly", streams.WindowedSerde(serde.String(), hours), serde.Int64())
	late := streams.NewTopic("late", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	byShop := b.Stream(sales).GroupByKey()
	totals := byShop.WindowedBy(hours).Reduce("totals", func(sum, sale int64) int64 { return sum + sale }, streams.FinalResults())
	totals.To(hourly)
	byShop.Late(totals).To(late)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	nine := time.Date(2026, time.January, 1, 9, 0, 0, 0, time.UTC)
	d.PipeAt(sales, "mill", 10, nine.Add(10*time.Minute))
	d.PipeAt(sales, "mill", 20, nine.Add(50*time.Minute))
	d.PipeAt(sales, "mill", 40, nine.Add(65*time.Minute)) // It closes the first hour.
	d.PipeAt(sales, "mill", 80, nine.Add(59*time.Minute))
	for _, r := range d.Read(hourly) {
		fmt.Println(r.Key, r.Value)
	}
	fmt.Println("late:", d.Read(late)[0].Value)
	// Output:
	// mill@2026-01-01T09:00:00Z/2026-01-01T10:00:00Z 30
	// late: 80
}

func ExampleGroupedStream_SessionedBy() {
	clicks := streams.NewTopic("clicks", serde.String(), serde.String())
	visits := streams.NewTopic("visits", streams.SessionSerde(serde.String()), serde.Int64())

	b := streams.NewBuilder()
	b.Stream(clicks).GroupByKey().SessionedBy(streams.SessionWindows(10*time.Minute)).
		Count("visits", streams.FinalResults(), streams.IdleTimeout(time.Hour)).To(visits)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	nine := time.Date(2026, time.January, 1, 9, 0, 0, 0, time.UTC)
	for _, minute := range []int{0, 8, 30} {
		d.PipeAt(clicks, "user", "/", nine.Add(time.Duration(minute)*time.Minute))
	}
	d.Advance(time.Hour)
	for _, r := range d.Read(visits) {
		fmt.Println(r.Key.End.Sub(r.Key.Start), r.Value)
	}
	// Output:
	// 8m0s 2
	// 0s 1
}

func ExampleTable_Suppress() {
	levels := streams.NewTopic("levels", serde.String(), serde.Int64())
	reports := streams.NewTopic("reports", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Table("level", levels).Suppress("calm", 5*time.Minute).ToStream().To(reports)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	nine := time.Date(2026, time.January, 1, 9, 0, 0, 0, time.UTC)
	for minute := range 12 {
		d.PipeAt(levels, "weir", int64(100+minute), nine.Add(time.Duration(minute)*time.Minute))
	}
	for _, r := range d.Read(reports) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// weir 105
	// weir 111
}

func ExampleGroupedStream_Cogroup() {
	deposits := streams.NewTopic("deposits", serde.String(), serde.Int64())
	fees := streams.NewTopic("fees", serde.String(), serde.Int32())

	b := streams.NewBuilder()
	b.Stream(deposits).GroupByKey().
		Cogroup("deposits", func(_ string, amount, balance int64) int64 { return balance + amount }).
		With("fees", b.Stream(fees).GroupByKey(), func(_ string, fee int32, balance int64) int64 { return balance - int64(fee) }).
		Aggregate("balances", func() int64 { return 0 })
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(deposits, "mill", 100)
	d.Pipe(fees, "mill", 3)
	fmt.Println(d.Contents[string, int64]("balances"))
	// Output: map[mill:97]
}

func ExampleStream_WithTimeShift() {
	// A sale's value is the number of minutes that its till was offline before it was sent.
	sales := streams.NewTopic("sales", serde.String(), serde.Int64())
	hourly := streams.NewTopic("hourly", serde.String(), serde.Int64())
	type sale = streams.Record[string, int64]

	b := streams.NewBuilder()
	b.Stream(sales).
		MapRecordValues(func(_ context.Context, r sale) (sale, error) {
			r.Time = r.Time.Add(-time.Duration(r.Value) * time.Minute)
			return r, nil
		}).
		WithTimeShift(-10*time.Minute, 0).
		GroupByKey().
		WindowedBy(streams.TumblingWindows(time.Hour)).
		Count("sales", streams.FinalResults()).
		Map(func(w streams.Windowed[string], count int64) (string, int64) {
			return w.Start.UTC().Format("15:04"), count
		}).
		To(hourly)
	topology, _ := b.Build()

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	nine := time.Date(2026, time.January, 1, 9, 0, 0, 0, time.UTC)
	d.PipeRecords(sales,
		sale{Key: "till", Value: 0, Time: nine.Add(61 * time.Minute)},
		sale{Key: "till", Value: 8, Time: nine.Add(62 * time.Minute)}, // It happened at 9:54, and is not late.
		sale{Key: "till", Value: 0, Time: nine.Add(70 * time.Minute)})
	for _, r := range d.Read(hourly) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: 09:00 1
}
