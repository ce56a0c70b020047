package admin_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

func orExit(errs ...error) {
	for _, err := range errs {
		if err != nil {
			log.Fatal(err)
		}
	}
}

// amounts returns a broker whose topic "amounts" has one record, which is in hex.
func amounts() *testutil.Broker {
	broker, err := testutil.StartBroker()
	orExit(err)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()))
	orExit(err, broker.CreateTopic("amounts", 1), broker.CreateTopic("amounts-dead", 1))
	defer client.Close()
	orExit(client.ProduceSync(context.Background(), &kgo.Record{Topic: "amounts", Value: []byte("0x2a")}).FirstErr())
	return broker
}

// parser returns an application that prints the amounts, read in a base.
func parser(broker *testutil.Broker, base int, options ...streams.Option) *streams.App {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("amounts-dead")))
	b.Stream(streams.NewTopic("amounts", serde.String(), serde.String())).
		TryMapValues(func(_ context.Context, _, text string) (int64, error) { return strconv.ParseInt(text, base, 64) }).
		ForEach(func(_ string, amount int64) { fmt.Println("amount", amount) })
	topology, err := b.Build()
	orExit(err)
	app, err := streams.New("parser", topology, append(options, streams.Brokers(broker.Addr()))...)
	orExit(err)
	return app
}

// runParser runs the application until its status passes a test.
func runParser(broker *testutil.Broker, base int, enough func(admin.GroupStatus) bool) {
	dir, err := os.MkdirTemp("", "parser")
	orExit(err)
	defer os.RemoveAll(dir)
	app := parser(broker, base, streams.StateDir(dir))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		defer stop()
		for range time.Tick(20 * time.Millisecond) {
			if status, err := admin.Status(ctx, app); err != nil || enough(status) {
				return
			}
		}
	}()
	orExit(app.Run(ctx))
}

func ExamplePlanRedrive() {
	ctx, broker := context.Background(), amounts()
	defer broker.Close()
	runParser(broker, 10, func(status admin.GroupStatus) bool { return status.Lag == 0 })

	// The fix reads any base.
	plan, err := admin.PlanRedrive(ctx, parser(broker, 0), admin.RedriveOptions{})
	orExit(err, plan.Apply(ctx))
	fmt.Println("letters", plan.Letters)
	runParser(broker, 0, func(status admin.GroupStatus) bool { return status.Redrive.Done })
	// Output:
	// letters 1
	// amount 42
}
