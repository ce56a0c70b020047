package proxy

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes    = 4
	largestFrame = 128 << 20
)

// relay is one connection.
type relay struct {
	link           *Link
	broker         string
	client, server net.Conn

	mu    sync.Mutex
	asked map[int32]request // by correlation id
	// mutedUntil is when a connection that is over its quota carries requests again.
	mutedUntil time.Time
}

// readFrame reads a message, with its size, into the memory of the last one.
func readFrame(from io.Reader, frame []byte) ([]byte, error) {
	frame = slices.Grow(frame[:0], sizeBytes)[:sizeBytes]
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(frame))
	if size > largestFrame {
		return nil, fmt.Errorf("a message of %d bytes", size)
	}
	frame = slices.Grow(frame, size)[:sizeBytes+size]
	_, err := io.ReadFull(from, frame[sizeBytes:])
	return frame, err
}

// pump copies frames until admit, which returns what to send, returns nil.
func (r *relay) pump(from, to net.Conn, admit func(frame []byte) []byte) {
	defer r.server.Close()
	defer r.link.forget(r.client)
	buffered := bufio.NewReader(from)
	var frame []byte
	for {
		var err error
		frame, err = readFrame(buffered, frame)
		if err != nil {
			return
		}
		admitted := admit(frame)
		if admitted == nil {
			return
		}
		r.link.awaitTraffic()
		if _, err := to.Write(admitted); err != nil {
			return
		}
	}
}

func (r *relay) request(frame []byte) []byte {
	asked := parseRequest(frame)
	r.mu.Lock()
	r.asked[asked.correlationID] = asked
	wait := max(time.Until(r.mutedUntil), 0)
	r.mu.Unlock()
	r.link.count(asked.key)
	if latency := r.link.network.Latency; latency != nil {
		wait += latency()
	}
	time.Sleep(wait)
	r.link.network.awaitRelease(asked.key)
	return r.reach(Point{Key: asked.key, Transaction: asked.transaction}, frame)
}

func (r *relay) reply(frame []byte) []byte {
	id := correlationID(frame)
	r.mu.Lock()
	asked := r.asked[id]
	delete(r.asked, id)
	r.mu.Unlock()
	switch asked.key {
	case kmsg.EndTxn, kmsg.OffsetCommit:
		if !confirms(asked.parseReply(frame)) {
			return frame
		}
		r.link.Commits.Add(1)
		r.link.network.Commits.Add(1)
	case kmsg.Produce:
		frame = r.throttle(asked, frame)
	}
	return r.reach(Point{Key: asked.key, Reply: true, Transaction: asked.transaction}, frame)
}

// throttle imposes the link's quota as a broker does (KIP-219): it replies at once with the time for which it
// will read nothing more. It counts the replies that are throttled, here or by the broker.
func (r *relay) throttle(asked request, frame []byte) []byte {
	response, ok := asked.parseReply(frame).(*kmsg.ProduceResponse)
	if !ok {
		return frame
	}
	if quota := r.link.Quota.Load(); quota > 0 {
		pause := time.Duration(asked.bytes) * time.Second / time.Duration(quota)
		r.mu.Lock()
		r.mutedUntil = time.Now().Add(pause)
		r.mu.Unlock()
		response.ThrottleMillis = int32(pause.Milliseconds())
		frame = asked.frameReply(response)
	}
	if response.ThrottleMillis > 0 {
		r.link.Throttled.Add(1)
	}
	return frame
}
