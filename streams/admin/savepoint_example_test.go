package admin_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

func ExampleCreateSavepoint() {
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
	info, err := admin.CreateSavepoint(context.Background(), app, "savepoints/before-v2", admin.SavepointOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.Checksum)
}

func ExamplePlanRestore() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("orders", serde.String(), serde.String())).GroupByKey().Count("counts")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}
	// Under another id than the savepoint's, the restore starts a copy.
	app, err := streams.New("shop-green", topology, streams.Brokers("localhost:9092"))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	plan, err := admin.PlanRestore(ctx, app, "savepoints/before-v2", admin.RestoreOptions{})
	if err == nil {
		err = plan.Apply(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleEditSavepoint() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	sandbox, err := testutil.StartSandbox(ctx, "shop", "") // In place of a cluster.
	check(err)
	defer sandbox.Close()
	orders := streams.NewTopic(sandbox.Name("orders"), serde.String(), serde.String())
	noon := time.Date(2024, time.March, 14, 12, 0, 0, 0, time.UTC)
	check(sandbox.CreateTopics(ctx, 1, orders.Name()))
	for _, customer := range []string{"ann", "bob", "ann"} {
		check(sandbox.Send(ctx, orders, streams.Record[string, string]{Key: customer, Value: "tea", Time: noon}))
	}
	check(sandbox.Flush(ctx))

	b := streams.NewBuilder()
	b.Stream(orders).GroupByKey().Count("counts")
	topology, err := b.Build()
	check(err)
	app, err := streams.New(sandbox.ID(), topology,
		streams.Brokers(sandbox.Brokers()), streams.StateDir(sandbox.StateDir()), streams.StopAtEnd())
	check(err)
	check(app.Run(ctx))
	saved := filepath.Join(sandbox.StateDir(), "saved")
	_, err = admin.CreateSavepoint(ctx, app, saved, admin.SavepointOptions{Wait: time.Minute})
	check(err)

	// Editing needs no broker.
	editor, err := admin.EditSavepoint(ctx, topology, saved, admin.SavepointOptions{})
	check(err)
	defer editor.Close()
	counts, err := editor.Store[string, int64]("counts")
	check(err)
	check(counts.Put("bob", 12))
	_, err = editor.Export(os.Stdout, "counts") // Save would write a new savepoint.
	check(err)
	// Output:
	// {"key":"ann","value":2,"time":"2024-03-14T12:00:00Z"}
	// {"key":"bob","value":12,"time":"2024-03-14T12:00:00Z"}
}
