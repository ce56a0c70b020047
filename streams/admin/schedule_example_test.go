package admin_test

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

func ExampleCreateSavepoint_live() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	sandbox, err := testutil.StartSandbox(ctx, "shop", "") // In place of a cluster.
	check(err)
	defer sandbox.Close()
	orders := streams.NewTopic(sandbox.Name("orders"), serde.String(), serde.String())
	check(sandbox.CreateTopics(ctx, 2, orders.Name()))
	check(sandbox.Send(ctx, orders, streams.Record[string, string]{Key: "ann", Value: "tea"}))

	b, seen := streams.NewBuilder(), make(chan struct{}, 1)
	b.Stream(orders).GroupByKey().Count("orders").ToStream().ForEach(func(string, int64) { seen <- struct{}{} })
	topology, err := b.Build()
	check(err)
	app, err := streams.New(sandbox.ID(), topology, streams.Brokers(sandbox.Brokers()), streams.StateDir(sandbox.StateDir()))
	check(err)
	ended := make(chan error)
	go func() { ended <- app.Run(ctx) }()
	<-seen

	// Any process can take the savepoint, while the application runs.
	info, err := admin.CreateSavepoint(ctx, app, filepath.Join(sandbox.StateDir(), "now"), admin.SavepointOptions{Live: true})
	check(err)
	fmt.Println(info.Stores[0].Name, info.Stores[0].Rows)
	stop()
	check(<-ended)
	// Output: orders 1
}

func ExampleScheduleSavepoints() {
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
	// It runs until its context ends. To go back to a time, give PlanRestore the same directory and RestoreOptions.At.
	err = admin.ScheduleSavepoints(context.Background(), app, "savepoints", admin.ScheduleOptions{
		Interval:  time.Hour,
		Retention: 7 * 24 * time.Hour,
		Done:      func(made admin.ListedSavepoint, err error) { log.Println(made.Name, err) },
	})
	if err != nil {
		log.Fatal(err)
	}
}
