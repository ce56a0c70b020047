package admin_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

func ExamplePlanReset() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("orders", serde.String(), serde.String())).GroupByKey().Count("counts")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}
	app, err := streams.New("shop", topology, streams.Brokers("localhost:9092"))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	plan, err := admin.PlanReset(ctx, app, admin.ResetOptions{To: admin.Start(), Wait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("deleting", plan.Delete)
	if err := plan.Apply(ctx); err != nil {
		log.Fatal(err)
	}
}

func ExampleCheck() {
	broker, err := testutil.StartBroker() // In place of a cluster.
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	if err := broker.CreateTopic("orders", 2); err != nil {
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
	report, err := admin.Check(context.Background(), app)
	if err != nil {
		panic(err)
	}
	fmt.Println("deployed:", report.Deployed, "may run:", report.OK())
	// Output: deployed: false may run: true
}
