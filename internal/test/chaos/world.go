// Package chaos runs the ledger application under seeded faults, and has package
// audit check the result. A [World] supplies the processes and the brokers: real
// ones in cmd/chaos, and simulated ones in this package's tests.
package chaos

import (
	"context"
	"os"
	"time"

	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// The application's timeouts. A transaction outlasts a session, so that a zombie
// wakes in time to try its commit.
const (
	SessionTimeout     = 2 * time.Second
	TransactionTimeout = 6 * time.Second
)

// Mode is how every instance commits.
type Mode struct {
	AtLeastOnce bool
	// FirstProtocol holds the client to the transactions of Kafka 3.
	FirstProtocol bool
}

// Instance is the settings of one process.
type Instance struct {
	Mode
	// Name is its client id and, if it is Static, its instance id.
	Name     string
	Static   bool
	Brokers  []string
	StateDir string
}

// World is where a run takes place.
type World interface {
	// Start starts a process that reaches the brokers only through link.
	Start(in Instance, link *proxy.Link, log *os.File) (Process, error)
	// KillBroker takes a broker away for at least so long, and returns when it is
	// back. Links holds those of the running processes. Calls never overlap.
	KillBroker(ctx context.Context, broker int, down time.Duration, links []*proxy.Link) error
}

// Process is one life of an instance.
type Process interface {
	// Wait returns when the process has ended, with nil if it stopped cleanly.
	Wait() error
	// Stop asks it to commit and end.
	Stop()
	// Kill ends it without warning, and returns the state directory that it leaves.
	Kill() (stateDir string, err error)
	// Freeze halts it until thaw is called.
	Freeze() (thaw func())
	// Dump writes what it is doing to its log, and may end it.
	Dump()
}
