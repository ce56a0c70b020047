package admin_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

const shopSavepoint = "../../internal/admin/savepoint/testdata/format1"

func shopTopology() *streams.Topology {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("orders", serde.String(), serde.String())).GroupByKey().Count("counts")
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	return topology
}

func ExampleCreateSavepoint() {
	app, err := streams.New("shop", shopTopology(), streams.Brokers("localhost:9092"))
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
	// Under another id than the savepoint's, the restore starts a copy.
	app, err := streams.New("shop-green", shopTopology(), streams.Brokers("localhost:9092"))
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
	correct := func() error {
		editor, err := admin.EditSavepoint(context.Background(), shopTopology(), shopSavepoint, admin.SavepointOptions{})
		if err != nil {
			return err
		}
		defer editor.Close()
		counts, err := editor.Store[string, int64]("counts")
		if err != nil {
			return err
		}
		if err := counts.Put("bob", 12); err != nil {
			return err
		}
		// Save would write a new savepoint.
		_, err = editor.Export(os.Stdout, "counts")
		return err
	}
	if err := correct(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"key":"ann","value":2,"time":"2024-03-14T12:01:30Z"}
	// {"key":"bob","value":12,"time":"2024-03-14T12:00:10Z"}
	// {"key":"cy","value":1,"time":"2024-03-14T12:00:20Z"}
}
