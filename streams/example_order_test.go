package streams_test

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleStream_InOrder() {
	scans := streams.NewTopic("scans", serde.String(), serde.String())
	sorted := streams.NewTopic("sorted-scans", serde.String(), serde.String())
	late := streams.NewTopic("late-scans", serde.String(), serde.String())

	b := streams.NewBuilder()
	ordered := b.Stream(scans).InOrder("by-time", time.Hour)
	ordered.Records.To(sorted)
	ordered.Late.To(late)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	start := d.Now()
	d.PipeAt(scans, "parcel-1", "loaded", start.Add(30*time.Minute))
	d.PipeAt(scans, "parcel-1", "packed", start.Add(10*time.Minute))
	d.PipeAt(scans, "parcel-1", "delivered", start.Add(5*time.Hour)) // It waits for a later record.
	d.PipeAt(scans, "parcel-1", "ordered", start)
	for _, r := range d.Read(sorted) {
		fmt.Println(r.Value)
	}
	fmt.Println("late:", d.Read(late)[0].Value)
	// Output:
	// packed
	// loaded
	// late: ordered
}

// Each bid gives the highest of the last three, and the number in the last minute.
func ExampleOrdered_Rolling() {
	bids := streams.NewTopic("bids", serde.String(), serde.Int64())
	highest := streams.NewTopic("highest", serde.String(), serde.Int64())
	rates := streams.NewTopic("rates", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	ordered := b.Stream(bids).InOrder("by-time", 0, streams.IdleTimeout(time.Hour))
	higher := func(earlier, later int64) int64 { return max(earlier, later) }
	ordered.Rolling(streams.LastRecords(3)).Reduce("last-three", higher).To(highest)
	ordered.Rolling(streams.LastSpan(time.Minute)).Count("last-minute").To(rates)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	for i, bid := range []int64{9, 5, 7, 6} {
		d.PipeAt(bids, "lot-1", bid, d.Now().Add(time.Duration(i)*40*time.Second))
	}
	d.Advance(time.Hour)
	counts := d.Read(rates)
	for i, r := range d.Read(highest) {
		fmt.Println("highest", r.Value, "count", counts[i].Value)
	}
	// Output:
	// highest 9 count 1
	// highest 9 count 2
	// highest 9 count 2
	// highest 7 count 2
}

// An order must be paid within an hour.
func ExampleFindPattern() {
	events := streams.NewTopic("order-events", serde.String(), serde.String())
	notices := streams.NewTopic("notices", serde.String(), serde.String())
	is := func(wanted string) func(string) bool { return func(event string) bool { return event == wanted } }
	paid := streams.NewPattern("order", is("placed")).Without(is("cancelled")).Eventually("payment", is("paid")).Within(time.Hour)

	b := streams.NewBuilder()
	found := streams.FindPattern(b.Stream(events).InOrder("by-time", time.Minute), "payments", paid)
	found.Complete.MapValues(func(m streams.Match[string]) string {
		return fmt.Sprint("paid after ", m.Records[1].Time.Sub(m.Records[0].Time))
	}).To(notices)
	found.TimedOut.MapValues(func(streams.Match[string]) string { return "unpaid" }).To(notices)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	start := d.Now()
	for _, order := range []string{"order-1", "order-2", "order-3"} {
		d.PipeAt(events, order, "placed", start)
	}
	d.PipeAt(events, "order-3", "cancelled", start.Add(5*time.Minute))
	d.PipeAt(events, "order-1", "paid", start.Add(20*time.Minute))
	d.PipeAt(events, "order-4", "placed", start.Add(2*time.Hour))
	for _, r := range d.Read(notices) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// order-1 paid after 20m0s
	// order-2 unpaid
}
