package proxy

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Point is a step of the protocol: a request that the broker has yet to see, or a
// reply that the client has yet to see. The reply to a commit is caught only if
// the commit passed.
type Point struct {
	Key   kmsg.Key
	Reply bool
	// Transaction is the message's transactional id. A point without one matches any.
	Transaction string
}

func (p Point) matches(reached Point) bool {
	return p.Key == reached.Key && p.Reply == reached.Reply && (p.Transaction == "" || p.Transaction == reached.Transaction)
}

func (p Point) String() string {
	if p.Reply {
		return "the reply to " + p.Key.Name()
	}
	return "the request " + p.Key.Name()
}

type trap struct {
	point  Point
	caught chan *Held
}

// Held is a message that has been stopped on its way. Pass and Drop do nothing on nil.
type Held struct {
	Point
	pass    chan bool
	network *Network
	broker  string
	frame   []byte
}

// Deliver gives the broker a copy of a request, on a connection of its own, and waits for the reply. That is what becomes
// of a request that is still in the network when its sender gives the connection up.
func (h *Held) Deliver(ctx context.Context) error {
	server, err := h.network.Dial(ctx, "tcp", h.broker)
	if err != nil {
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if _, err := server.Write(h.frame); err != nil {
		return err
	}
	_, err = readFrame(server, nil)
	return err
}

// DamageBatch flips a bit in one record batch of a Produce request, so that its checksum fails. It reports whether there was one.
func (h *Held) DamageBatch(random *rand.Rand) bool {
	batches := recordBatches(h.frame)
	if len(batches) == 0 {
		return false
	}
	batch := batches[random.IntN(len(batches))]
	batch[len(batch)-1] ^= 1
	return true
}

// Pass sends the message on.
func (h *Held) Pass() { h.decide(true) }

// Drop loses the message, and closes its connection.
func (h *Held) Drop() { h.decide(false) }

func (h *Held) decide(pass bool) {
	if h != nil {
		select {
		case h.pass <- pass:
		default: // The first decision stands.
		}
	}
}

// Catch holds the next message at a point. It returns nil if ctx ends first.
// Calls must not overlap.
func (l *Link) Catch(ctx context.Context, point Point) *Held {
	t := &trap{point: point, caught: make(chan *Held, 1)}
	l.mu.Lock()
	l.trap = t
	l.mu.Unlock()
	select {
	case held := <-t.caught:
		return held
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trap == nil {
		return <-t.caught
	}
	l.trap = nil
	return nil
}

// reach returns a message that has come to a point once it may go on, or nil if it is lost.
func (r *relay) reach(point Point, frame []byte) []byte {
	l := r.link
	l.mu.Lock()
	if l.trap == nil || !l.trap.point.matches(point) {
		l.mu.Unlock()
		return frame
	}
	held := &Held{Point: point, pass: make(chan bool, 1), network: l.network, broker: r.broker, frame: slices.Clone(frame)}
	l.trap.caught <- held
	l.trap = nil
	l.mu.Unlock()
	if !<-held.pass {
		return nil
	}
	return held.frame
}
