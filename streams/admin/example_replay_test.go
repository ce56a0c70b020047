package admin_test

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

func ExampleSetLimits() {
	broker, err := testutil.StartBroker() // In place of a cluster.
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	if err := broker.CreateTopic("orders", 1); err != nil {
		panic(err)
	}
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("orders", serde.String(), serde.String())).GroupByKey().Count("counts")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}
	app, err := streams.New("shop", topology, streams.Brokers(broker.Addr()))
	if err != nil {
		panic(err)
	}

	ctx := context.Background()
	if err := admin.SetLimits(ctx, app, admin.Limits{Input: new(5000)}); err != nil {
		panic(err)
	}
	status, err := admin.Status(ctx, app)
	if err != nil {
		panic(err)
	}
	fmt.Println(*status.Limits.Input, status.Limits.Restore)
	// Output: 5000 <nil>
}

func ExamplePlanTakeover() {
	broker, err := testutil.StartBroker() // In place of a cluster.
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	if err := broker.CreateTopic("orders", 1); err != nil {
		panic(err)
	}
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("orders", serde.String(), serde.String())).GroupByKey().Count("counts")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}
	app, err := streams.New("shop", topology, streams.Brokers(broker.Addr()))
	if err != nil {
		panic(err)
	}

	ctx := context.Background()
	plan, err := admin.PlanTakeover(ctx, app, admin.TakeoverOptions{Wait: time.Minute})
	if err == nil {
		err = plan.Apply(ctx)
	}
	fmt.Println(err) // Kafka Streams has never run on this broker.
	// Output: group "shop" has no offsets in the topology's input, so there is nothing to continue from: check the application id and the topics; if the offsets have expired, reset the application
}
