package pgtest

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Action is what a [Proxy] does with the server's report that a statement is complete.
type Action int

const (
	// Pass delivers the report.
	Pass Action = iota
	// Cut closes the connection instead. The statement has taken effect, and the client cannot know it.
	Cut
	// Hold withholds the report, and all after it, until [Proxy.Release]. The server
	// keeps the connection and its locks meanwhile, as it would for a frozen client.
	Hold
)

// Proxy relays connections without TLS to a server, and loses or withholds chosen replies.
type Proxy struct {
	listener net.Listener
	server   string
	url      string
	relays   sync.WaitGroup
	closed   chan struct{}

	mu       sync.Mutex
	rule     func(tag string) Action
	released chan struct{}
}

// NewProxy starts a proxy on loopback for the database at a URL.
func NewProxy(database string) (*Proxy, error) {
	address, err := url.Parse(database)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, server: address.Host, closed: make(chan struct{}), released: make(chan struct{})}
	address.Host = listener.Addr().String()
	p.url = address.String()
	p.relays.Go(p.accept)
	return p, nil
}

// StartProxy is [NewProxy] for as long as the test lasts.
func StartProxy(t testing.TB, database string) *Proxy {
	t.Helper()
	p, err := NewProxy(database)
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

// URL returns the database's URL by way of the proxy.
func (p *Proxy) URL() string { return p.url }

// On sets the rule, which gets each statement's tag, such as "COMMIT" or "UPDATE 1". Calls of it do not overlap. Nil passes all.
func (p *Proxy) On(rule func(tag string) Action) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// Once sets a rule that acts on the next tag with a prefix. The channel is closed when it has.
func (p *Proxy) Once(prefix string, action Action) <-chan struct{} {
	acted := make(chan struct{})
	done := false
	p.On(func(tag string) Action {
		if done || !strings.HasPrefix(tag, prefix) {
			return Pass
		}
		done = true
		close(acted)
		return action
	})
	return acted
}

// Release delivers all that is being held.
func (p *Proxy) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.released)
	p.released = make(chan struct{})
}

// Close ends every connection. Call it once.
func (p *Proxy) Close() {
	close(p.closed)
	_ = p.listener.Close()
	p.relays.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.relays.Go(func() { p.relay(client) })
	}
}

func (p *Proxy) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		return
	}
	defer server.Close()
	var held atomic.Bool
	ended := make(chan struct{}, 2)
	p.relays.Go(func() {
		_, _ = io.Copy(server, client)
		if !held.Load() {
			ended <- struct{}{}
		}
	})
	p.relays.Go(func() {
		p.deliver(client, bufio.NewReader(server), &held)
		ended <- struct{}{}
	})
	select {
	case <-ended:
	case <-p.closed:
	}
}

// deliver copies the server's messages: each is a type byte, and a length that counts itself.
func (p *Proxy) deliver(client io.Writer, server *bufio.Reader, held *atomic.Bool) {
	const headerSize, commandComplete = 5, 'C'
	for {
		header, err := server.Peek(headerSize)
		if err != nil {
			return
		}
		message := make([]byte, 1+binary.BigEndian.Uint32(header[1:]))
		if _, err := io.ReadFull(server, message); err != nil {
			return
		}
		if message[0] == commandComplete && !p.admit(string(message[headerSize:len(message)-1]), held) {
			return
		}
		if _, err := client.Write(message); err != nil {
			return
		}
	}
}

// admit applies the rule to a tag, and reports whether the connection goes on.
func (p *Proxy) admit(tag string, held *atomic.Bool) bool {
	action := Pass
	p.mu.Lock()
	if p.rule != nil {
		action = p.rule(tag)
	}
	released := p.released
	p.mu.Unlock()
	if action != Hold {
		return action == Pass
	}
	held.Store(true)
	defer held.Store(false)
	select {
	case <-released:
		return true
	case <-p.closed:
		return false
	}
}
