package apptest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// Instance is a running application.
type Instance struct {
	*streams.App
	// Tap carries the requests of an instance from StartTapped.
	Tap *kafkatest.Tap

	t      *testing.T
	logs   *observer.ObservedLogs
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// Start runs an instance until the test ends, on a new state directory unless the
// options name one.
func (s *Site) Start(topology *streams.Topology, options ...streams.Option) *Instance {
	s.T.Helper()
	core, logs := observer.New(zap.InfoLevel)
	own := []streams.Option{
		streams.Brokers(s.Brokers...), streams.StateDir(s.T.TempDir()), streams.Logger(zap.New(core)), streams.MemoryBudget(32 << 20),
		streams.Workers(2), streams.CommitInterval(20 * time.Millisecond), streams.MaintenanceInterval(200 * time.Millisecond),
	}
	app, err := streams.New(s.ID, topology, append(own, options...)...)
	Must(s.T, err)
	ctx, cancel := context.WithCancel(context.Background())
	in := &Instance{App: app, t: s.T, logs: logs, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(in.done)
		in.err = app.Run(ctx)
	}()
	s.T.Cleanup(func() {
		if err := in.End(); s.T.Failed() {
			s.T.Logf("an instance ended with %v, and logged:\n%s", err, in.logText())
		}
	})
	return in
}

// StartTapped is Start with a tap on the instance's requests, and short timeouts
// for the faults that will follow.
func (s *Site) StartTapped(topology *streams.Topology, options ...streams.Option) *Instance {
	s.T.Helper()
	tap := &kafkatest.Tap{}
	own := []streams.Option{
		streams.ClientOptions(tap.Option()), streams.SessionTimeout(kafkatest.ShortSession), streams.ShutdownTimeout(3 * time.Second),
	}
	in := s.Start(topology, append(own, options...)...)
	in.Tap = tap
	s.T.Cleanup(tap.Release)
	return in
}

func (in *Instance) logText() string {
	var text strings.Builder
	for _, entry := range in.logs.All() {
		fmt.Fprintln(&text, entry.Time.Format("05.000"), entry.Message, entry.ContextMap())
	}
	return text.String()
}

// Logged reports whether any message or field has contained text.
func (in *Instance) Logged(text string) bool { return strings.Contains(in.logText(), text) }

// Failure waits for the instance to stop by itself, and returns why.
func (in *Instance) Failure() error {
	in.t.Helper()
	select {
	case <-in.done:
	case <-time.After(kafkatest.Timeout):
		in.t.Fatalf("the application is still running, and has logged:\n%s", in.logText())
	}
	return in.err
}

// End stops the instance, and returns what Run did.
func (in *Instance) End() error {
	in.t.Helper()
	in.cancel()
	return in.Failure()
}

// Stop ends the instance, which must be clean.
func (in *Instance) Stop() {
	in.t.Helper()
	Must(in.t, in.End())
}

// Crash ends a tapped instance with no further word to Kafka.
func (in *Instance) Crash() {
	in.t.Helper()
	in.Tap.On(kafkatest.Cut)
	_ = in.End()
}

// Until waits for a condition, and fails at once if the instance stops.
func (in *Instance) Until(what string, holds func() bool) {
	in.t.Helper()
	kafkatest.Eventually(in.t, what, func() bool {
		select {
		case <-in.done:
			in.t.Fatalf("waiting for %s, but the application ended with: %v", what, in.err)
		default:
		}
		return holds()
	})
}

// Tasks lists the instance's tasks in a role; for Active, those that are running.
func (in *Instance) Tasks(role streams.Role) (ids []streams.TaskID) {
	for _, task := range in.Status().Tasks {
		if task.Role == role && (role != streams.Active || task.Running) {
			ids = append(ids, task.ID)
		}
	}
	return ids
}

// Runs waits until the instance is ready, with so many active tasks.
func (in *Instance) Runs(count int) {
	in.t.Helper()
	in.Until(fmt.Sprint(count, " running tasks"), func() bool { return in.Ready() == nil && len(in.Tasks(streams.Active)) == count })
}
