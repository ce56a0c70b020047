package kafkatest

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fate is what a [Tap] does with a request.
type Fate int

// The fates.
const (
	// Pass sends the request.
	Pass Fate = iota
	// Cut closes the connection in its stead.
	Cut
	// LoseReply sends it, and closes the connection when the broker answers.
	LoseReply
	// Delay keeps it, and all that follows on its connection, until Release. It
	// arrives then even if the client has given up.
	Delay
)

// Tap sits between a client and any broker, and decides the fate of each request.
// The zero value passes everything.
type Tap struct {
	mu      sync.Mutex
	rule    func(kmsg.Key) Fate
	met     map[meeting]int
	delayed []*tappedConn
}

type meeting struct {
	key  kmsg.Key
	fate Fate
}

// Option routes a client through the tap.
func (t *Tap) Option() kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &tappedConn{Conn: conn, tap: t}, nil
	})
}

// Rule replaces the rule, which is called for one request at a time. Nil passes everything.
func (t *Tap) Rule(rule func(kmsg.Key) Fate) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rule = rule
}

// On gives the requests of some kinds a fate, or all requests if none is named.
func (t *Tap) On(fate Fate, keys ...kmsg.Key) {
	t.Rule(func(key kmsg.Key) Fate {
		if len(keys) == 0 || slices.Contains(keys, key) {
			return fate
		}
		return Pass
	})
}

// Count returns how many requests of a kind have met a fate.
func (t *Tap) Count(key kmsg.Key, fate Fate) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.met[meeting{key, fate}]
}

// Release sends the delayed requests.
func (t *Tap) Release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.delayed {
		_ = c.SetWriteDeadline(time.Time{}) // A client that closes sets one.
		_, _ = c.Conn.Write(c.held)
		c.held = nil
		if c.closed {
			go c.closeAfterReply()
		}
	}
	t.delayed = nil
}

type tappedConn struct {
	net.Conn
	tap  *Tap
	deaf atomic.Bool
	// The tap's lock guards these.
	held   []byte
	closed bool
}

// Write relies on the client writing each request in one call.
func (c *tappedConn) Write(request []byte) (int, error) {
	t, key, fate := c.tap, kmsg.Key(binary.BigEndian.Uint16(request[4:])), Pass
	t.mu.Lock()
	if t.rule != nil {
		fate = t.rule(key)
	}
	if t.met == nil {
		t.met = map[meeting]int{}
	}
	t.met[meeting{key, fate}]++
	if fate == Delay && c.held == nil {
		t.delayed = append(t.delayed, c)
	}
	hold := fate == Delay || c.held != nil
	if hold {
		c.held = append(c.held, request...)
	}
	t.mu.Unlock()
	switch {
	case hold:
		return len(request), nil
	case fate == Cut:
		_ = c.Conn.Close()
	case fate == LoseReply:
		c.deaf.Store(true)
	}
	return c.Conn.Write(request)
}

func (c *tappedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if c.deaf.Load() {
		_ = c.Conn.Close()
		return c.Conn.Read(into)
	}
	return n, err
}

func (c *tappedConn) Close() error {
	c.tap.mu.Lock()
	defer c.tap.mu.Unlock()
	c.closed = true
	if c.held != nil {
		return c.SetReadDeadline(time.Now())
	}
	return c.Conn.Close()
}

func (c *tappedConn) closeAfterReply() {
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = c.Conn.Read(make([]byte, 1))
	_ = c.Conn.Close()
}
