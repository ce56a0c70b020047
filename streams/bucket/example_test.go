package bucket_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"gocloud.dev/blob/memblob"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/bucket"
	"github.com/millrace/millrace/testutil"
)

// An instance counts a click and uploads its state. Another, on an empty disk, starts from that.
func ExampleFrom() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	broker, err := testutil.StartBroker() // In place of a cluster.
	check(err)
	defer broker.Close()
	check(broker.CreateTopic("clicks", 1))
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()))
	check(err)
	defer client.Close()
	check(client.ProduceSync(context.Background(), &kgo.Record{Topic: "clicks", Key: []byte("user-7"), Value: []byte("/home")}).FirstErr())

	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("clicks", serde.String(), serde.String())).GroupByKey().Count("clicks-per-user")
	topology, err := b.Build()
	check(err)

	opened := memblob.OpenBucket(nil) // In place of S3.
	defer opened.Close()
	runUntil := func(done func(streams.SnapshotStatus) bool) streams.SnapshotStatus {
		disk, err := os.MkdirTemp("", "clicks")
		check(err)
		defer os.RemoveAll(disk)
		app, err := streams.New("clicks", topology, streams.Brokers(broker.Addr()), streams.StateDir(disk),
			streams.Snapshots(bucket.From(opened)), streams.SnapshotInterval(100*time.Millisecond))
		check(err)
		ctx, stop := context.WithTimeout(context.Background(), time.Minute)
		defer stop()
		go func() {
			for ctx.Err() == nil && !done(app.Status().Snapshots) {
				time.Sleep(10 * time.Millisecond)
			}
			stop()
		}()
		check(app.Run(ctx))
		return app.Status().Snapshots
	}
	runUntil(func(s streams.SnapshotStatus) bool { return s.Uploads > 0 })
	second := runUntil(func(s streams.SnapshotStatus) bool { return s.Restores+s.Fallbacks > 0 })
	fmt.Println("from a snapshot:", second.Restores, "from the changelog:", second.Fallbacks)
	// Output: from a snapshot: 1 from the changelog: 0
}
