package streams_test

import (
	"context"
	"log/slog"
	"os"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func ExampleSlog() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	sandbox, err := testutil.StartSandbox(ctx, "shop", "") // In place of a cluster.
	check(err)
	defer sandbox.Close()
	amounts := streams.NewTopic(sandbox.Name("amounts"), serde.String(), serde.String())
	check(sandbox.CreateTopics(ctx, 1, amounts.Name()))
	check(sandbox.Send(ctx, amounts, streams.Record[string, string]{Key: "ann", Value: "not eight bytes"}))
	check(sandbox.Flush(ctx))

	b := streams.NewBuilder(streams.OnDecodeError(streams.Skip()))
	b.Stream(streams.NewTopic(amounts.Name(), serde.String(), serde.Int64())).ForEach(func(string, int64) {})
	topology, err := b.Build()
	check(err)

	// Any logger will do, such as slog.Default(). This one leaves out what differs from run to run.
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.LevelKey || a.Key == slog.MessageKey {
				return a
			}
			return slog.Attr{}
		},
	}))
	app, err := streams.New(sandbox.ID(), topology, streams.Slog(logger),
		streams.Brokers(sandbox.Brokers()), streams.StateDir(sandbox.StateDir()), streams.StopAtEnd())
	check(err)
	check(app.Run(ctx))
	// Output: level=WARN msg="dropping records; more of this kind are only counted"
}
