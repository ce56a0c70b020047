package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

func ExamplePlanCutover() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	broker, err := testutil.StartBroker() // In place of a cluster.
	must(err)
	defer broker.Close()
	must(broker.CreateTopic("orders", 2))
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	// start runs a release, and returns once it has its tasks.
	start := func(id string, options ...streams.Option) (*streams.App, <-chan error) {
		dir, err := os.MkdirTemp("", id)
		must(err)
		ready := make(chan struct{})
		signal := sync.OnceFunc(func() { close(ready) })
		options = append(options, streams.Brokers(broker.Addr()), streams.StateDir(dir), streams.OnState(func(state streams.State) {
			if state == streams.Running || state == streams.Failed {
				signal()
			}
		}))
		b := streams.NewBuilder()
		b.Stream(streams.NewTopic("orders", serde.String(), serde.String())).GroupByKey().Count("counts")
		topology, err := b.Build()
		if err != nil {
			log.Fatal(err)
		}
		app, err := streams.New(id, topology, options...)
		must(err)
		ended := make(chan error, 1)
		go func() { ended <- errors.Join(app.Run(ctx), os.RemoveAll(dir)) }()
		<-ready
		return app, ended
	}
	_, blueEnded := start("shop-blue")
	green, greenEnded := start("shop-green", streams.Shadow("shop-blue"))

	plan, err := admin.PlanCutover(ctx, green, admin.CutoverOptions{})
	must(err)
	result, err := plan.Apply(ctx)
	must(err)
	fmt.Println(result.To, "took over at", result.Cut)
	fmt.Println("fenced:", errors.Is(<-blueEnded, streams.ErrFenced))

	cancel()
	must(<-greenEnded)
	// Output:
	// shop-green took over at [{orders 0 0} {orders 1 0}]
	// fenced: true
}
