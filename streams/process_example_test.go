package streams_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// This processor adds up each customer's spending, and reports it once a minute.
func ExampleStream_Process() {
	sales := streams.NewTopic("sales", serde.String(), serde.Int64())
	reports := streams.NewTopic("reports", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	totals := b.KeyValueStore[string, int64]("totals")
	b.Stream(sales).Process("report", func(p *streams.ProcessorContext[string, int64]) (streams.Processor[string, int64], error) {
		store := p.KeyValue(totals)
		p.Punctuate(time.Minute, streams.WallClock, func(context.Context, time.Time) error {
			for entry, err := range store.All(state.Ascending) {
				if err == nil {
					err = p.Forward(streams.Record[string, int64]{Key: entry.Key, Value: entry.Value})
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		return func(_ context.Context, sale streams.Record[string, int64]) error {
			total, _, err := store.Get(sale.Key)
			if err != nil {
				return err
			}
			return store.Put(sale.Key, total+sale.Value)
		}, nil
	}, streams.Stores(totals)).To(reports)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(sales, "c1", 30)
	d.Pipe(sales, "c2", 5)
	d.Pipe(sales, "c1", 12)
	d.Advance(time.Minute)
	for _, r := range d.Read(reports) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// c1 42
	// c2 5
}

// Each heartbeat puts off its device's alarm.
func ExampleBuilder_TimerStore() {
	heartbeats := streams.NewTopic("heartbeats", serde.String(), serde.String())
	alerts := streams.NewTopic("alerts", serde.String(), serde.String())

	b := streams.NewBuilder()
	silences := b.TimerStore[string]("silences", streams.WallClock)
	b.Stream(heartbeats).
		ProcessValues("watch", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
			timers := p.Timers(silences, func(context.Context, string, time.Time) error {
				return p.Forward(streams.Record[string, string]{Value: "is silent"})
			})
			return func(_ context.Context, r streams.Record[string, string]) error {
				return timers.Set(r.Key, p.Now().Add(time.Minute))
			}, nil
		}, streams.Stores(silences)).To(alerts)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(heartbeats, "pump", "")
	d.Pipe(heartbeats, "valve", "")
	d.Advance(40 * time.Second)
	d.Pipe(heartbeats, "pump", "")
	d.Restart()
	d.Advance(40 * time.Second)
	for _, r := range d.Read(alerts) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: valve is silent
}

func ExampleTTL() {
	quotes := streams.NewTopic("quotes", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Table("latest", quotes, streams.TTL(time.Hour, streams.EventTime))
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.PipeAt(quotes, "wheat", 210, d.Now())
	d.PipeAt(quotes, "barley", 180, d.Now().Add(30*time.Minute))
	d.PipeAt(quotes, "oats", 150, d.Now().Add(time.Hour))
	fmt.Println(d.Contents[string, int64]("latest"))
	// Output: map[barley:180 oats:150]
}

func ExampleStream_Deduplicate() {
	type Payment struct {
		ID    string
		Cents int64
	}
	payments := streams.NewTopic("payments", serde.String(), serde.JSON[Payment]())
	checked := streams.NewTopic("checked", serde.String(), serde.JSON[Payment]())

	b := streams.NewBuilder()
	b.Stream(payments).
		Deduplicate("payment-ids", 24*time.Hour, func(_ string, p Payment) string { return p.ID }).
		Unique.To(checked)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(payments, "account-1", Payment{ID: "p1", Cents: 500})
	d.Pipe(payments, "account-1", Payment{ID: "p2", Cents: 500})
	d.Pipe(payments, "account-1", Payment{ID: "p1", Cents: 500})
	for _, r := range d.Read(checked) {
		fmt.Println(r.Value.ID)
	}
	fmt.Println("duplicates:", d.Dropped("duplicate"))
	// Output:
	// p1
	// p2
	// duplicates: 1
}

func ExampleStream_MapValuesAsync() {
	addresses := streams.NewTopic("addresses", serde.String(), serde.String())
	located := streams.NewTopic("located", serde.String(), serde.String())
	locate := func(_ context.Context, _, address string) (string, error) {
		return strings.ToUpper(address), nil // A real one would call a service with the context.
	}

	b := streams.NewBuilder()
	b.Stream(addresses).
		MapValuesAsync("locate", locate, streams.Concurrency(32), streams.CallTimeout(2*time.Second), streams.CallRetries(3, time.Second)).
		To(located)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(addresses, "c1", "mill lane")
	fmt.Println(d.Read(located)[0].Value)
	// Output: MILL LANE
}
