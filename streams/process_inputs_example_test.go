package streams_test

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// Top-ups add to a card's credit, and each ride takes one.
func ExampleStream_CoProcessValues() {
	rides := streams.NewTopic("rides", serde.String(), serde.String())
	topUps := streams.NewTopic("top-ups", serde.String(), serde.Int64())
	unpaid := streams.NewTopic("unpaid", serde.String(), serde.String())

	b := streams.NewBuilder()
	credits := b.KeyValueStore[string, int64]("credits")
	b.Stream(rides).CoProcessValues("fares", b.Stream(topUps), func(p *streams.ProcessorContext[string, string]) (
		streams.Processor[string, string], streams.Processor[string, int64], error,
	) {
		store := p.KeyValue(credits)
		onRide := func(_ context.Context, ride streams.Record[string, string]) error {
			credit, _, err := store.Get(ride.Key)
			if err != nil {
				return err
			}
			if credit == 0 {
				return p.Forward(ride)
			}
			return store.Put(ride.Key, credit-1)
		}
		onTopUp := func(_ context.Context, topUp streams.Record[string, int64]) error {
			credit, _, err := store.Get(topUp.Key)
			if err != nil {
				return err
			}
			return store.Put(topUp.Key, credit+topUp.Value)
		}
		return onRide, onTopUp, nil
	}, streams.Stores(credits)).To(unpaid)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(topUps, "card-1", 1)
	d.Pipe(rides, "card-1", "to work")
	d.Pipe(rides, "card-1", "home")
	for _, r := range d.Read(unpaid) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: card-1 home
}

// Each payment is checked against limits that change at run time.
func ExampleProcessorContext_WatchGlobal() {
	payments := streams.NewTopic("payments", serde.String(), serde.Int64())
	limits := streams.NewTopic("limits", serde.String(), serde.Int64())
	alerts := streams.NewTopic("alerts", serde.String(), serde.String())

	b := streams.NewBuilder()
	rules := b.GlobalTable("rules", limits)
	b.Stream(payments).ProcessValues("check", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, int64], error) {
		current := map[string]int64{}
		load := func(context.Context) error {
			clear(current)
			for rule, err := range p.ScanGlobal(rules) {
				if err != nil {
					return err
				}
				current[rule.Key] = rule.Value
			}
			return nil
		}
		p.WatchGlobal(rules, load, func(_ context.Context, rule streams.Record[string, int64]) error {
			if rule.NullValue {
				delete(current, rule.Key)
			} else {
				current[rule.Key] = rule.Value
			}
			return nil
		})
		return func(_ context.Context, payment streams.Record[string, int64]) error {
			broken := 0
			for _, limit := range current {
				if payment.Value > limit {
					broken++
				}
			}
			return p.Forward(streams.Record[string, string]{Value: fmt.Sprint(payment.Value, " breaks ", broken)})
		}, nil
	}, streams.Stores(rules)).To(alerts)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(limits, "large", 1000)
	d.Pipe(payments, "ann", 500)
	d.Pipe(limits, "holiday", 100)
	d.Pipe(payments, "ann", 500)
	d.Restart()
	d.Pipe(payments, "ann", 5000)
	for _, r := range d.Read(alerts) {
		fmt.Println(r.Value)
	}
	// Output:
	// 500 breaks 0
	// 500 breaks 1
	// 5000 breaks 2
}

func ExampleProcessorContext_Watermark() {
	readings := streams.NewTopic("readings", serde.String(), serde.Int64())

	b := streams.NewBuilder()
	b.Stream(readings).ProcessValues("lag", func(p *streams.ProcessorContext[string, int64]) (streams.Processor[string, int64], error) {
		return func(_ context.Context, r streams.Record[string, int64]) error {
			if r.Time.Before(p.Watermark()) {
				fmt.Println(r.Value, "is out of order by", p.Watermark().Sub(r.Time))
			}
			return nil
		}, nil
	}, streams.TrackWatermark())
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.PipeAt(readings, "meter", 20, d.Now())
	d.PipeAt(readings, "meter", 19, d.Now().Add(-time.Minute))
	// Output: 19 is out of order by 1m0s
}

func ExampleStream_DropTombstones() {
	changes := streams.NewTopic("changes", serde.String(), serde.String())
	writes := streams.NewTopic("writes", serde.String(), serde.String())

	b := streams.NewBuilder()
	b.Stream(changes).DropTombstones().To(writes)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(changes, "ann", "Paris")
	d.PipeRecords(changes, streams.Record[string, string]{Key: "ann", NullValue: true})
	fmt.Println(len(d.Read(writes)), "kept,", d.Dropped("null value"), "dropped")
	// Output: 1 kept, 1 dropped
}
