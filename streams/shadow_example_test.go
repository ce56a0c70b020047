package streams_test

import (
	"context"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleShadow() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	broker, err := testutil.StartBroker() // In place of a cluster.
	check(err)
	defer broker.Close()
	check(broker.CreateTopic("orders", 1))
	check(broker.CreateTopic("receipts", 1))
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()))
	check(err)
	defer producer.Close()
	check(producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Key: []byte("ada"), Value: []byte("flour")}).FirstErr())
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)

	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("orders", serde.String(), serde.String())).
		TryMapValues(func(ctx context.Context, customer, item string) (string, error) {
			if !streams.Muted(ctx) { // The library cannot mute an effect of your own.
				fmt.Println("mailing", customer)
			}
			return "paid for " + item, nil
		}).
		To(streams.NewTopic("receipts", serde.String(), serde.String()))
	topology, err := b.Build()
	check(err)

	run := func(id string, options ...streams.Option) {
		options = append(options, streams.Brokers(broker.Addr()), streams.StateDir(dir), streams.StopAtEnd())
		app, err := streams.New(id, topology, options...)
		check(err)
		check(app.Run(ctx))
		fmt.Println(id, "has muted", app.Status().Counts.Muted)
	}
	run("blue")
	run("green", streams.Shadow("blue"))
	// Output:
	// mailing ada
	// blue has muted map[]
	// green has muted map[receipts:1]
}
