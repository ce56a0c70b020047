package live

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

var errKilled = errors.New("the command was killed")

// command stands for the process of an operator's command, which runs in the harness's own.
// Once it is killed it reaches no broker, so it cannot clear up after itself.
type command struct {
	ctx    context.Context
	cancel context.CancelFunc
	dialer proxy.Dialer

	mu sync.Mutex
	// stagesLeft is how many more stages the command lives to begin. It is negative if the command is not to be killed.
	stagesLeft  int
	stage       string
	connections []net.Conn
}

const spared = -1

// newCommand returns a command that is killed as it begins its nth stage, unless n is [spared].
func newCommand(ctx context.Context, dialer proxy.Dialer, n int) *command {
	c := &command{dialer: dialer, stagesLeft: n}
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
	if c.stagesLeft == 0 {
		return nil, errors.Join(errKilled, conn.Close())
	}
	c.connections = append(c.connections, conn)
	return conn, nil
}

// reached notes the command's progress, and kills it when its time has come.
func (c *command) reached(stage string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stage == c.stage || c.stagesLeft <= 0 {
		return
	}
	c.stage = stage
	c.stagesLeft--
	if c.stagesLeft > 0 {
		return
	}
	for _, conn := range c.connections {
		_ = conn.Close()
	}
	c.cancel()
}

// killedAt returns the stage at which the command was killed, if it was.
func (c *command) killedAt() (stage string, killed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stage, c.stagesLeft == 0
}
