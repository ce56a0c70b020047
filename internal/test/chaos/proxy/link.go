// Package proxy stands between one process and its brokers. It reads Kafka's
// framing, so that a fault can strike at a chosen step of a commit.
//
// Only the fault harnesses call it.
package proxy

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Dialer opens a connection.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Network is what the links of all processes have in common.
type Network struct {
	// Brokers are the only addresses that a link connects to.
	Brokers []string
	Dial    Dialer
	// Latency, if set, gives the delay of each request.
	Latency func() time.Duration
	// Commits counts the commits that brokers have confirmed on any link.
	Commits atomic.Int64

	mu sync.Mutex
	// holds has the kinds of request that wait, each until its channel is closed.
	holds map[chan struct{}]kmsg.Key
}

// HoldBack makes every process's requests of a kind wait until release is called.
func (n *Network) HoldBack(key kmsg.Key) (release func()) {
	released := make(chan struct{})
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.holds == nil {
		n.holds = map[chan struct{}]kmsg.Key{}
	}
	n.holds[released] = key
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.holds, released)
		close(released)
	}
}

// awaitRelease waits for the holds that there are now, so that those which follow them cannot starve a request.
func (n *Network) awaitRelease(key kmsg.Key) {
	n.mu.Lock()
	holds := maps.Clone(n.holds)
	n.mu.Unlock()
	for released, held := range holds {
		if held == key {
			<-released
		}
	}
}

// Link carries the connections of one life of a process.
type Link struct {
	// Commits counts the commits that brokers have confirmed, and Dials the connections.
	Commits, Dials atomic.Int64
	// Quota, if set, is the bytes a second that each connection may produce. It is for brokers that have no quotas.
	Quota atomic.Int64
	// Throttled counts the replies to Produce that tell the client to pause.
	Throttled atomic.Int64

	network *Network
	mu      sync.Mutex
	clients map[net.Conn]string // to their brokers
	// refusals counts the reasons for which each broker is out of reach.
	refusals map[string]int
	requests map[kmsg.Key]int
	trap     *trap
	// stalled is closed when traffic may move again.
	stalled chan struct{}
}

// NewLink returns a link that passes everything on.
func (n *Network) NewLink() *Link {
	return &Link{network: n, clients: map[net.Conn]string{}, refusals: map[string]int{}, requests: map[kmsg.Key]int{}}
}

// Requests returns how many of a kind the process has sent.
func (l *Link) Requests(key kmsg.Key) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests[key]
}

func (l *Link) count(key kmsg.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests[key]++
}

// DialContext connects a client in this process.
func (l *Link) DialContext(ctx context.Context, _, broker string) (net.Conn, error) {
	near, far := net.Pipe()
	if err := l.connect(ctx, far, broker); err != nil {
		return nil, err
	}
	return near, nil
}

// connect starts relaying, or closes the client.
func (l *Link) connect(ctx context.Context, client net.Conn, broker string) error {
	l.mu.Lock()
	refused := l.refusals[broker] > 0 || !slices.Contains(l.network.Brokers, broker)
	if !refused {
		l.clients[client] = broker
	}
	l.mu.Unlock()
	if refused {
		l.forget(client)
		return &net.OpError{Op: "dial", Net: "tcp", Err: fmt.Errorf("%s is out of reach", broker)}
	}
	server, err := l.network.Dial(ctx, "tcp", broker)
	if err != nil {
		l.forget(client)
		return err
	}
	l.Dials.Add(1)
	r := &relay{link: l, broker: broker, client: client, server: server, asked: map[int32]request{}}
	go r.pump(client, server, r.request)
	go r.pump(server, client, r.reply)
	return nil
}

func (l *Link) forget(client net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.clients, client)
	_ = client.Close()
}

// Cut closes the connections to some brokers, and refuses new ones until reconnect is
// called. It returns how many there were.
func (l *Link) Cut(brokers ...string) (connections int, reconnect func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, broker := range brokers {
		l.refusals[broker]++
	}
	for client, broker := range l.clients {
		if slices.Contains(brokers, broker) {
			connections++
			_ = client.Close()
		}
	}
	return connections, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, broker := range brokers {
			l.refusals[broker]--
		}
	}
}

// Stall keeps every connection open and silent until resume is called.
func (l *Link) Stall() (resume func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stalled := make(chan struct{})
	l.stalled = stalled
	return func() { close(stalled) }
}

func (l *Link) awaitTraffic() {
	l.mu.Lock()
	stalled := l.stalled
	l.mu.Unlock()
	if stalled != nil {
		<-stalled
	}
}
