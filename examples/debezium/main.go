// Debezium keeps a view of orders with their customers' names, from the change
// events of two database tables, with a foreign-key join.
//
//	debezium [-brokers HOST:PORT]
//
// It sends a short made-up history with deletes and with changed and null foreign
// keys, runs the topology, and prints the view as id, item and customer. With no
// -brokers it starts an embedded broker.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/millrace/millrace/streams"
)

// A foreign-key join does not need its tables to have equal numbers of partitions.
const (
	orderPartitions    = 3
	customerPartitions = 2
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
	if err := errors.Join(box.CreateTopics(ctx, orderPartitions, t.orders.Name(), t.views.Name()),
		box.CreateTopics(ctx, customerPartitions, t.customers.Name())); err != nil {
		return err
	}
	for _, e := range sample {
		topic, record := e.raw(t)
		if err := box.Send(ctx, topic, record); err != nil {
			return err
		}
	}
	fmt.Fprintf(progress, "sent %d change events\n", len(sample))
	if _, err := runToEnd(ctx, box, topology, progress); err != nil {
		return err
	}
	views := map[int64]orderView{}
	err = box.Read(ctx, t.views, func(r streams.Record[rowKey, orderView]) {
		views[r.Key.ID] = r.Value
		if r.NullValue {
			delete(views, r.Key.ID)
		}
	})
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(views)) {
		if _, err := fmt.Fprintf(out, "%d\t%s\t%s\n", id, views[id].Item, cmp.Or(views[id].Customer, "(none)")); err != nil {
			return err
		}
	}
	return nil
}
