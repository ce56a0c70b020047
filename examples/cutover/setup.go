package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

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

func parseBrokers(args []string) (string, error) {
	flags := flag.NewFlagSet("cutover", flag.ExitOnError)
	brokers := flags.String("brokers", "", "Kafka's `HOST:PORT`; without it, an embedded broker")
	if err := flags.Parse(args); err != nil {
		return "", err
	}
	if flags.NArg() > 0 {
		return "", fmt.Errorf("unexpected argument %q: the only flag is -brokers", flags.Arg(0))
	}
	return *brokers, nil
}

// startSandbox gives the run topics of its own, so that a second run has the same results.
func startSandbox(ctx context.Context, brokers string, progress io.Writer) (*testutil.Sandbox, error) {
	box, err := testutil.StartSandbox(ctx, "cutover", brokers)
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
