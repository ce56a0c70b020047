package live

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

var errKilled = errors.New("the command was killed")

// killPoint is when a command is killed: so long after it begins a stage. The zero value spares it.
type killPoint struct {
	stage string
	delay time.Duration
}

// command stands for the process of an operator's command, which runs in the harness's own.
// Once it is killed it reaches no broker, so it cannot clear up after itself.
type command struct {
	ctx    context.Context
	cancel context.CancelFunc
	dialer proxy.Dialer
	killAt killPoint
	doom   sync.Once

	mu          sync.Mutex
	killed      bool
	connections []net.Conn
}

func newCommand(ctx context.Context, dialer proxy.Dialer, killAt killPoint) *command {
	c := &command{dialer: dialer, killAt: killAt}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *command) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.dialer(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.killed {
		return nil, errors.Join(errKilled, conn.Close())
	}
	c.connections = append(c.connections, conn)
	return conn, nil
}

// reached takes the command's progress.
func (c *command) reached(stage string) {
	if stage == c.killAt.stage {
		c.doom.Do(func() { time.AfterFunc(c.killAt.delay, c.kill) })
	}
}

func (c *command) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.killed = true
	for _, conn := range c.connections {
		_ = conn.Close()
	}
	c.cancel()
}

func (c *command) wasKilled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.killed
}
