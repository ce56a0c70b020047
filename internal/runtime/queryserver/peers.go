package queryserver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/kafka/group"
)

// Peer is a member of the group, this instance included.
type Peer struct {
	group.Described
	Self bool
}

const (
	// peersFreshFor is how long a listing is used unless it is invalidated.
	peersFreshFor = 5 * time.Second
	// peersKeptFor is how long it is used when no newer one can be had. After
	// that an address may well be somebody else's.
	peersKeptFor = time.Minute
	// describePause spares the coordinator a request for each failed query.
	describePause   = 100 * time.Millisecond
	describeTimeout = 2 * time.Second
)

// peerCache remembers who is in the group, and with which tasks. It asks the
// coordinator, and only when it is asked itself: sent out with each assignment, the
// listing would grow with the square of the group. It may be out of date, so
// whoever it points to must check that a task is still theirs. Any goroutine may use it.
type peerCache struct {
	ctx     context.Context
	group   Group
	process string

	mu                sync.Mutex
	peers             []Peer
	listedAt, askedAt time.Time
	invalid           bool
	err               error
	// asking is closed when the request in flight ends, and is nil without one.
	asking chan struct{}
}

// invalidate says that tasks may have moved.
func (c *peerCache) invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invalid = true
}

func (c *peerCache) list(ctx context.Context) ([]Peer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asking == nil && (c.invalid || time.Since(c.listedAt) > peersFreshFor) && time.Since(c.askedAt) > describePause {
		c.asking = make(chan struct{})
		c.invalid = false
		go c.refresh()
	}
	// After a failure the old listing serves at once, or an outage would slow every query.
	if asking := c.asking; asking != nil && (c.err == nil || time.Since(c.listedAt) > peersKeptFor) {
		c.mu.Unlock()
		select {
		case <-asking:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	if time.Since(c.listedAt) > peersKeptFor {
		return nil, fmt.Errorf("cannot list the group's instances: %w", errors.Join(c.err, ctx.Err()))
	}
	return c.peers, nil
}

func (c *peerCache) refresh() {
	ctx, cancel := context.WithTimeout(c.ctx, describeTimeout)
	defer cancel()
	described, err := c.group.Describe(ctx)
	if err == nil && described.State != "Stable" {
		err = errors.New("the group is rebalancing")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.asking)
	c.asking = nil
	c.askedAt = time.Now()
	c.err = err
	if err != nil {
		c.invalid = true
		return
	}
	c.peers = nil
	c.listedAt = c.askedAt
	for _, member := range described.Members {
		c.peers = append(c.peers, Peer{Described: member, Self: member.Profile.Process == c.process})
	}
}
