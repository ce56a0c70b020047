package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// This file lets the example run with no set-up. A real service needs only streams.New and Run.

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// startSandbox gives the run topics of its own, so that a second run has the same results.
func startSandbox(ctx context.Context, brokers string, progress io.Writer) (*testutil.Sandbox, error) {
	box, err := testutil.StartSandbox(ctx, "postgres", brokers)
	if err == nil && brokers == "" {
		fmt.Fprintln(progress, "started an embedded broker at", box.Brokers())
	}
	return box, err
}

func closeSandbox(box *testutil.Sandbox, progress io.Writer) {
	if err := box.Close(); err != nil {
		fmt.Fprintln(progress, "could not clean up:", err)
	}
}

func newLogger(to io.Writer, level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(to)), level))
}

// runToEnd processes all that has been sent, and returns once the database has the results.
func runToEnd(ctx context.Context, box *testutil.Sandbox, topology *streams.Topology, progress io.Writer) error {
	if err := box.Flush(ctx); err != nil {
		return err
	}
	app, err := streams.New(box.ID(), topology, streams.StopAtEnd(),
		streams.Brokers(box.Brokers()), streams.StateDir(box.StateDir()), streams.Logger(newLogger(progress, zap.WarnLevel)))
	if err != nil {
		return err
	}
	defer reportProgress(app, progress)()
	return app.Run(ctx)
}

// reportProgress writes a line each second, until stop is called.
func reportProgress(app *streams.App, progress io.Writer) (stop func()) {
	done, ticks := make(chan struct{}), time.Tick(time.Second)
	go func() {
		for {
			select {
			case <-ticks:
				status := app.Status()
				fmt.Fprintf(progress, "%s: %d records processed\n", status.State, status.Counts.Processed)
			case <-done:
				return
			}
		}
	}()
	return func() { done <- struct{}{} }
}
