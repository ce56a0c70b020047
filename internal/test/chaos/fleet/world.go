package fleet

import (
	"context"
	"os"
	"time"

	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// World is where a run takes place.
type World interface {
	// Start starts a process that reaches the brokers only through link. Own is the application's own settings.
	Start(program string, in instance.Settings, own any, link *proxy.Link, log *os.File) (Process, error)
	// KillBroker takes a broker away for at least so long, and returns when it is
	// back. Links holds those of the running processes. Calls never overlap.
	KillBroker(ctx context.Context, broker int, down time.Duration, links []*proxy.Link) error
	// SetQuota limits the bytes a second that an instance may produce to each broker. Zero lifts the limit.
	SetQuota(ctx context.Context, clientID string, link *proxy.Link, bytesPerSecond int) error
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
