package proxy

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Point is a step of the protocol: a request that the broker has yet to see, or a
// reply that the client has yet to see. The reply to a commit is caught only if
// the commit passed.
type Point struct {
	Key   kmsg.Key
	Reply bool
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

// Held is a message that has been stopped on its way. Its methods do nothing on nil.
type Held struct{ pass chan bool }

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

// reach reports whether a message that has come to a point may go on.
func (l *Link) reach(point Point) bool {
	l.mu.Lock()
	if l.trap == nil || l.trap.point != point {
		l.mu.Unlock()
		return true
	}
	held := &Held{pass: make(chan bool, 1)}
	l.trap.caught <- held
	l.trap = nil
	l.mu.Unlock()
	return <-held.pass
}
