package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// A client in another process opens each connection with its broker's address,
// padded to this size.
const addressBytes = 64

const dialTimeout = 5 * time.Second

// Listen serves clients in another process, which connect with [Through], until
// the listener is closed.
func (l *Link) Listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.greet(client)
		}
	}()
	return listener, nil
}

func (l *Link) greet(client net.Conn) {
	address := make([]byte, addressBytes)
	if _, err := io.ReadFull(client, address); err != nil {
		_ = client.Close()
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	if l.connect(ctx, client, strings.TrimSpace(string(address))) == nil {
		_, _ = client.Write([]byte{1}) // The client says nothing before this, so no reply can overtake it.
	}
}

// Through returns a dialer for the link that listens at an address. A dial fails
// if the broker is out of reach, as it would with no proxy.
func Through(link string) Dialer {
	return func(ctx context.Context, network, broker string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, link)
		if err != nil {
			return nil, err
		}
		_ = conn.SetDeadline(time.Now().Add(dialTimeout))
		_, err = fmt.Fprintf(conn, "%-*s", addressBytes, broker)
		if err == nil {
			_, err = io.ReadFull(conn, make([]byte, 1))
		}
		if err != nil {
			_ = conn.Close()
			return nil, &net.OpError{Op: "dial", Net: network, Err: fmt.Errorf("%s is out of reach: %v", broker, err)}
		}
		return conn, conn.SetDeadline(time.Time{})
	}
}
