package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// watched is a sink that does not open before a gate does, and reports each batch once it is committed.
type watched struct {
	streams.Sink[int64, payment]
	gate   chan struct{}
	stored func([]record)
}

func (s watched) Open(ctx context.Context, p streams.SinkPartition) (streams.SinkWriter[int64, payment], streams.SinkPosition, error) {
	select {
	case <-s.gate:
	case <-ctx.Done():
		return nil, streams.SinkPosition{}, serde.Retryable(ctx.Err())
	}
	writer, position, err := s.Sink.Open(ctx, p)
	return watchedWriter{writer, s.stored}, position, err
}

type watchedWriter struct {
	streams.SinkWriter[int64, payment]
	stored func([]record)
}

func (w watchedWriter) Write(ctx context.Context, batch streams.SinkBatch[int64, payment]) error {
	err := w.SinkWriter.Write(ctx, batch)
	if err == nil && len(batch.Records) > 0 {
		w.stored(batch.Records)
	}
	return err
}

// newInput has one partition, as the bare loop has one connection.
func (b *bench) newInput(ctx context.Context, name string) (streams.Topic[int64, payment], error) {
	topic := streams.NewTopic(b.box.Name(name), serde.Int64(), serde.JSON[payment]())
	return topic, b.box.CreateTopics(ctx, 1, topic.Name())
}

// application copies a topic to a sink.
type application struct {
	*streams.App
	// running ends when Run returns, with its error as the cause.
	running context.Context
	cancel  context.CancelFunc
}

func (b *bench) start(ctx context.Context, in streams.Topic[int64, payment], sink watched, options ...streams.Option) (application, error) {
	builder := streams.NewBuilder()
	builder.Stream(in).ToSink("payments", sink, streams.CallTimeout(time.Hour))
	topology, err := builder.Build()
	if err != nil {
		return application{}, err
	}
	b.applications++
	id := b.box.Name(fmt.Sprint("app", b.applications))
	options = append(options, streams.Brokers(b.box.Brokers()), streams.StateDir(filepath.Join(b.box.StateDir(), id)))
	app, err := streams.New(id, topology, options...)
	if err != nil {
		return application{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	running, ended := context.WithCancelCause(context.Background())
	go func() { ended(app.Run(ctx)) }()
	return application{App: app, running: running, cancel: cancel}, nil
}

func (a application) stop() {
	a.cancel()
	<-a.running.Done()
}

func (a application) await(condition func() bool) error {
	deadline := time.After(2 * time.Minute)
	for !condition() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-a.running.Done():
			return fmt.Errorf("the application stopped: %w", context.Cause(a.running))
		case <-deadline:
			return errors.New("the application did not finish in two minutes")
		}
	}
	return nil
}
