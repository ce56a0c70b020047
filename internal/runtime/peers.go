package runtime

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/kafka/group"
)

// Peer is a member of the group, this instance included.
type Peer struct {
	group.Described
	Self bool
}

const (
	// directoryFreshFor is how long a listing is used while nothing casts doubt on it.
	directoryFreshFor = 5 * time.Second
	// directoryKeptFor is how long it is used when no newer one can be had. After
	// that an address may well be somebody else's.
	directoryKeptFor = time.Minute
	// directoryPause spares the coordinator a request for each failed query.
	directoryPause   = 100 * time.Millisecond
	directoryTimeout = 2 * time.Second
)

// directory remembers who is in the group, and with which tasks. It asks the
// coordinator, and only when it is asked itself: sent out with each assignment, the
// listing would grow with the square of the group. It may be out of date, so
// whoever it points to must check that a task is still theirs.
type directory struct {
	// opened says that the instance has started, so that any goroutine may use its parts.
	opened atomic.Bool

	mu                sync.Mutex
	peers             []Peer
	listedAt, askedAt time.Time
	doubted           bool
	err               error
	// asking is closed when the request in flight ends, and is nil without one.
	asking chan struct{}
}

// doubt says that tasks may have moved.
func (d *directory) doubt() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.doubted = true
}

func (d *directory) list(ctx context.Context, in *instance) ([]Peer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.asking == nil && (d.doubted || time.Since(d.listedAt) > directoryFreshFor) && time.Since(d.askedAt) > directoryPause {
		d.asking = make(chan struct{})
		d.doubted = false
		go d.ask(in)
	}
	// After a failure the old listing serves at once, or an outage would slow every query.
	if asking := d.asking; asking != nil && (d.err == nil || time.Since(d.listedAt) > directoryKeptFor) {
		d.mu.Unlock()
		select {
		case <-asking:
		case <-ctx.Done():
		}
		d.mu.Lock()
	}
	if time.Since(d.listedAt) > directoryKeptFor {
		return nil, fmt.Errorf("cannot list the group's instances: %w", errors.Join(d.err, ctx.Err()))
	}
	return d.peers, nil
}

func (d *directory) ask(in *instance) {
	ctx, cancel := context.WithTimeout(in.working, directoryTimeout)
	defer cancel()
	described, err := group.Describe(ctx, in.cluster, in.config.ID)
	if err == nil && described.State != "Stable" {
		err = errors.New("the group is rebalancing")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.asking)
	d.asking = nil
	d.askedAt = time.Now()
	d.err = err
	if err != nil {
		d.doubted = true
		return
	}
	d.peers = nil
	d.listedAt = d.askedAt
	for _, member := range described.Members {
		d.peers = append(d.peers, Peer{Described: member, Self: member.Profile.Process == in.dir.Process})
	}
}

// Peers lists the group's members by name, as of its last settled round that this
// instance has seen. The result is read-only.
func (a *App) Peers(ctx context.Context) ([]Peer, error) {
	in, err := a.joined()
	if err != nil {
		return nil, err
	}
	return in.directory.list(ctx, in)
}
