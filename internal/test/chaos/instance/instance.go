// Package instance is what every process of a fault harness has in common: its settings, the options that follow from
// them, and its main function.
package instance

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/streams"
)

// Speed divides the application's timeouts and the faults' lengths. Virtual time can bear
// short ones, which leave less idle polling to pay for. Zero is as one.
type Speed int

// Scaled returns a length of time at this speed.
func (s Speed) Scaled(d time.Duration) time.Duration { return d / time.Duration(max(s, 1)) }

// SessionTimeout is the application's.
func (s Speed) SessionTimeout() time.Duration { return s.Scaled(2 * time.Second) }

// TransactionTimeout outlasts a session, so that a zombie wakes in time to try its commit.
func (s Speed) TransactionTimeout() time.Duration { return 3 * s.SessionTimeout() }

// Settings is what a fleet gives one process.
type Settings struct {
	App string
	// Name is its client id and, if it is Static, its instance id.
	Name   string
	Static bool
	// Changed asks for the changed topology, which has more steps.
	Changed     bool
	Speed       Speed
	AtLeastOnce bool
	Brokers     []string
	StateDir    string
}

// Options returns those that the faults count on.
func (in Settings) Options(dial proxy.Dialer, log io.Writer) []streams.Option {
	logger := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()),
		zapcore.Lock(zapcore.AddSync(log)), zap.InfoLevel))
	speed := in.Speed
	options := []streams.Option{
		streams.Brokers(in.Brokers...), streams.StateDir(in.StateDir), streams.Logger(logger),
		streams.ClientOptions(kgo.Dialer(dial), kgo.ClientID(in.Name)),
		streams.Workers(2), streams.MemoryBudget(32 << 20), streams.Standbys(1),
		// Low enough that a task warms up before it moves.
		streams.AcceptableLag(200),
		streams.SessionTimeout(speed.SessionTimeout()), streams.TransactionTimeout(speed.TransactionTimeout()),
		streams.CommitInterval(speed.Scaled(400 * time.Millisecond)), streams.StartTimeout(time.Minute),
		streams.MaintenanceInterval(speed.Scaled(8 * time.Second)), streams.CleanupDelay(speed.Scaled(10 * time.Second)),
		// The cleaner reaches records within half a minute, and tombstones and markers within a full run.
		streams.InternalTopicConfig("segment.ms", "25000"), streams.InternalTopicConfig("min.cleanable.dirty.ratio", "0.1"),
		streams.InternalTopicConfig("delete.retention.ms", "60000"),
	}
	if in.Static {
		options = append(options, streams.InstanceID(in.Name))
	}
	if in.AtLeastOnce {
		options = append(options, streams.AtLeastOnce())
	}
	return options
}

type argument[S any] struct {
	Instance Settings
	Own      S
}

// Encode returns a program's second argument. The first is the address of its link.
func Encode(in Settings, own any) (string, error) {
	text, err := json.Marshal(argument[any]{Instance: in, Own: own})
	return string(text), err
}

// Main runs the application that build returns, until SIGTERM. S is the type of the application's own settings.
// If the application fails, Main prints the error and exits.
func Main[S any](build func(own S, in Settings, dial proxy.Dialer) (*streams.App, error)) {
	if err := run(os.Args[1:], build); err != nil {
		fmt.Fprintln(os.Stderr, "instance:", err)
		os.Exit(1)
	}
}

func run[S any](args []string, build func(S, Settings, proxy.Dialer) (*streams.App, error)) error {
	if len(args) != 2 {
		return errors.New("a harness starts this program: see docs/internals/faults.md")
	}
	var settings argument[S]
	if err := json.Unmarshal([]byte(args[1]), &settings); err != nil {
		return err
	}
	app, err := build(settings.Own, settings.Instance, proxy.Through(args[0]))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		// The harness holds the other end, so this process never outlives it for long.
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	err = app.Run(ctx)
	for _, drop := range app.Status().Counts.Dropped {
		fmt.Fprintf(os.Stderr, "dropped: %+v\n", drop)
	}
	return err
}
