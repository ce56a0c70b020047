// Orders adds up each customer's Avro orders across a change of schema.
//
//	orders [-brokers HOST:PORT]
//
// The first release of an application adds up some orders, and stops. The second
// has new schemas for its orders and for its stored totals. It carries on from
// the old totals, reads orders of both kinds, and sends one that is not Avro to a
// dead-letter topic.
//
// The schema registry is a fake in the same process. With no -brokers, so is Kafka.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

const partitions = 3

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	schemas, err := testutil.StartRegistry() // A real service calls registry.New.
	if err != nil {
		return err
	}
	defer schemas.Close()
	brokers, err := parseBrokers(args)
	if err != nil {
		return err
	}
	box, err := startSandbox(ctx, brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)

	first, firstErr := firstRelease(box.ID(), schemas.Client())
	second, secondErr := secondRelease(box.ID(), schemas.Client())
	if err := errors.Join(firstErr, secondErr); err != nil {
		return err
	}
	if err := box.CreateTopics(ctx, partitions, first.orders.Name(), first.spending.Name(), first.dead.Name()); err != nil {
		return err
	}

	if err := errors.Join(
		send(ctx, box, first.orders, "o1", firstOrder{"c1", 500}),
		send(ctx, box, first.orders, "o2", firstOrder{"c2", 1200}),
		send(ctx, box, first.orders, "o3", firstOrder{"c3", 80}),
	); err != nil {
		return err
	}
	if err := runRelease(ctx, box, "first", first, out, progress); err != nil {
		return err
	}

	asText := streams.NewTopic(first.orders.Name(), serde.String(), serde.String())
	if err := errors.Join(
		send(ctx, box, second.orders, "o4", Order{"c1", 2500, "WEB", new("SPRING")}),
		send(ctx, box, first.orders, "o5", firstOrder{"c2", 300}), // Not every producer has upgraded.
		send(ctx, box, asText, "o6", `{"customer": "c3", "cents": 100}`),
	); err != nil {
		return err
	}
	return runRelease(ctx, box, "second", second, out, progress)
}

func send[V any](ctx context.Context, box *testutil.Sandbox, topic streams.Topic[string, V], id string, order V) error {
	return box.Send(ctx, topic, streams.Record[string, V]{Key: id, Value: order})
}

// runRelease runs a release until it has caught up, and prints what it sees then.
func runRelease[O, S any](ctx context.Context, box *testutil.Sandbox, name string, r release[O, S], out, progress io.Writer) error {
	if _, err := runToEnd(ctx, box, r.topology, progress); err != nil {
		return err
	}
	totals := map[string]S{}
	if err := box.Read(ctx, r.spending, func(total streams.Record[string, S]) { totals[total.Key] = total.Value }); err != nil {
		return err
	}
	fmt.Fprintf(out, "after the %s release:\n", name)
	for _, customer := range slices.Sorted(maps.Keys(totals)) {
		fmt.Fprintf(out, "  %s %+v\n", customer, totals[customer])
	}
	return box.Read(ctx, r.dead, func(letter streams.Record[string, []byte]) {
		fmt.Fprintf(out, "  dead letter %s: %s\n", letter.Key, cause(letter))
	})
}

func cause(letter streams.Record[string, []byte]) string {
	for _, header := range letter.Headers {
		if strings.HasSuffix(header.Key, ".errors.message") {
			return string(header.Value)
		}
	}
	return ""
}
