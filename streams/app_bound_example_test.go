package streams_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleStopAtEnd() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	broker, err := testutil.StartBroker() // In place of a cluster.
	check(err)
	defer broker.Close()
	check(broker.CreateTopic("clicks", 1))
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()))
	check(err)
	defer client.Close()
	noon := time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)
	for _, after := range []time.Duration{0, 30 * time.Minute, 70 * time.Minute} {
		click := &kgo.Record{Topic: "clicks", Key: []byte("user-7"), Value: []byte("/home"), Timestamp: noon.Add(after)}
		check(client.ProduceSync(ctx, click).FirstErr())
	}

	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("clicks", serde.String(), serde.String())).
		GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("hourly", streams.FinalResults()).
		Map(func(w streams.Windowed[string], count int64) (string, int64) {
			return w.Start.UTC().Format("15:04"), count
		}).
		ForEach(func(hour string, count int64) { fmt.Println(hour, count) })
	topology, err := b.Build()
	check(err)

	dir, err := os.MkdirTemp("", "clicks")
	check(err)
	defer os.RemoveAll(dir)
	// No record closes the second window, so it would stay open for the next run.
	app, err := streams.New("clicks", topology, streams.Brokers(broker.Addr()), streams.StateDir(dir),
		streams.StopAtEnd(), streams.CloseWindowsAtStop())
	check(err)
	check(app.Run(ctx))
	fmt.Println(app.Status().Bound.Offsets)
	// Output:
	// 12:00 2
	// 13:00 1
	// map[clicks:map[0:3]]
}
