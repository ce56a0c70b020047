package streams_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleApp_Run() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	broker, err := testutil.StartBroker() // In place of a cluster.
	check(err)
	defer broker.Close()
	check(broker.CreateTopic("clicks", 2))
	check(broker.CreateTopic("totals", 2))

	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("clicks", serde.String(), serde.String())).
		GroupByKey().Count("clicks-per-user").
		ToStream().To(streams.NewTopic("totals", serde.String(), serde.Int64()))
	topology, err := b.Build()
	check(err)

	dir, err := os.MkdirTemp("", "clicks")
	check(err)
	defer os.RemoveAll(dir)
	app, err := streams.New("clicks", topology, streams.Brokers(broker.Addr()), streams.StateDir(dir))
	check(err)
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- app.Run(ctx) }()

	// Readers must ask for committed records, or they also see those of aborted work.
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics("totals"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	check(err)
	defer client.Close()
	check(client.ProduceSync(ctx, &kgo.Record{Topic: "clicks", Key: []byte("user-7"), Value: []byte("/home")}).FirstErr())
	var results []*kgo.Record
	for len(results) == 0 {
		fetched := client.PollFetches(ctx)
		check(fetched.Err())
		results = fetched.Records()
	}
	total, err := serde.Int64().Decode(serde.Context{}, results[0].Value)
	check(err)
	fmt.Println(string(results[0].Key), total)

	stop()
	fmt.Println(<-stopped, app.Status().State)
	// Output:
	// user-7 1
	// <nil> stopped
}

func ExampleNew() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("payments", serde.String(), serde.Int64())).GroupByKey().Count("payments-per-account")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	app, err := streams.New("billing", topology,
		streams.Brokers("kafka.example.com:9093"),
		streams.TLS(nil),
		streams.SASLScramSHA512(streams.Password("billing", os.Getenv("KAFKA_PASSWORD"))),
		streams.StateDir("/var/lib/billing"),
		streams.Standbys(1),
	)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = app.Run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
