// Payments matches payments to orders with a stream-stream join, and chases unpaid
// orders with timers: a reminder after ten minutes, and cancellation after thirty.
//
//	payments [-brokers HOST:PORT]
//
// It sends a made-up morning's orders and payments, runs the topology, and prints
// the notices. With no -brokers it starts an embedded broker. Order ids are taken
// to be unique; where they may repeat, put Deduplicate first.
package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// Each partition has its own event time, which only its own records move. The
// sample is too small to keep several going.
const partitions = 1

var opening = time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)

// entry is an order or a payment, so many minutes after opening.
type entry struct {
	minute int
	order  string
	cents  int64
}

func (e entry) record() streams.Record[string, money] {
	return streams.Record[string, money]{
		Key:   e.order,
		Value: money{Cents: e.cents},
		Time:  opening.Add(time.Duration(e.minute) * time.Minute),
	}
}

var (
	sampleOrders = []entry{{0, "flour", 1200}, {1, "oats", 800}, {2, "rye", 3000}, {3, "bran", 450}, {50, "spelt", 900}}
	// No one ordered barley, and the payment for bran comes too late.
	samplePayments = []entry{
		{4, "flour", 1200}, {5, "rye", 1000}, {7, "barley", 700}, {15, "oats", 800}, {40, "bran", 450}, {52, "spelt", 900},
	}
)

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	brokers, err := parseBrokers(args)
	if err != nil {
		return err
	}
	box, err := startSandbox(ctx, brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	t := newTopics(box.ID())
	topology, err := newTopology(t)
	if err != nil {
		return err
	}
	if err := box.CreateTopics(ctx, partitions, t.orders.Name(), t.payments.Name(), t.notices.Name()); err != nil {
		return err
	}
	if err := send(ctx, box, t.orders, sampleOrders); err != nil {
		return err
	}
	if err := send(ctx, box, t.payments, samplePayments); err != nil {
		return err
	}
	if _, err := runToEnd(ctx, box, topology, progress); err != nil {
		return err
	}
	var notices []streams.Record[string, event]
	if err := box.Read(ctx, t.notices, func(r streams.Record[string, event]) { notices = append(notices, r) }); err != nil {
		return err
	}
	_, err = io.WriteString(out, describe(notices))
	return err
}

func send(ctx context.Context, box *testutil.Sandbox, topic streams.Topic[string, money], entries []entry) error {
	for _, e := range entries {
		if err := box.Send(ctx, topic, e.record()); err != nil {
			return err
		}
	}
	return nil
}

// describe lists notices in order of time.
func describe(notices []streams.Record[string, event]) (text string) {
	slices.SortStableFunc(notices, func(a, b streams.Record[string, event]) int { return a.Time.Compare(b.Time) })
	for _, r := range notices {
		text += fmt.Sprintf("%s\t%s\t%s\t%d.%02d\n", r.Time.Format("15:04"), r.Key, r.Value.Kind, r.Value.Cents/100, r.Value.Cents%100)
	}
	return text
}
