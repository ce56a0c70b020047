package proxy

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes    = 4
	largestFrame = 128 << 20
)

// relay is one connection.
type relay struct {
	link           *Link
	client, server net.Conn

	mu    sync.Mutex
	asked map[int32]request // by correlation id
}

type request struct {
	key     kmsg.Key
	version int16
}

// pump copies frames for as long as admit lets them through.
func (r *relay) pump(from, to net.Conn, admit func(body []byte) bool) {
	defer r.server.Close()
	defer r.link.forget(r.client)
	frame := make([]byte, sizeBytes)
	for {
		if _, err := io.ReadFull(from, frame[:sizeBytes]); err != nil {
			return
		}
		size := int(binary.BigEndian.Uint32(frame))
		if size > largestFrame {
			return
		}
		frame = slices.Grow(frame[:sizeBytes], size)[:sizeBytes+size]
		if _, err := io.ReadFull(from, frame[sizeBytes:]); err != nil || !admit(frame[sizeBytes:]) {
			return
		}
		r.link.awaitTraffic()
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}

func (r *relay) request(body []byte) bool {
	header := kbin.Reader{Src: body}
	asked := request{key: kmsg.Key(header.Int16()), version: header.Int16()}
	r.mu.Lock()
	r.asked[header.Int32()] = asked
	r.mu.Unlock()
	if latency := r.link.network.Latency; latency != nil {
		time.Sleep(latency())
	}
	return r.link.reach(Point{Key: asked.key})
}

func (r *relay) reply(body []byte) bool {
	in := kbin.Reader{Src: body}
	id := in.Int32()
	r.mu.Lock()
	asked := r.asked[id]
	delete(r.asked, id)
	r.mu.Unlock()
	if asked.key == kmsg.EndTxn || asked.key == kmsg.OffsetCommit {
		if !confirms(asked, in) {
			return true
		}
		r.link.Commits.Add(1)
		r.link.network.Commits.Add(1)
	}
	return r.link.reach(Point{Key: asked.key, Reply: true})
}

// confirms reports whether the reply to a commit holds no error. The library
// aborts by taking over its transactional id, so every EndTxn is a commit.
func confirms(asked request, in kbin.Reader) bool {
	response := asked.key.Response()
	response.SetVersion(asked.version)
	if response.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	if response.ReadFrom(in.Src) != nil {
		return false
	}
	if end, ok := response.(*kmsg.EndTxnResponse); ok {
		return end.ErrorCode == 0
	}
	for _, topic := range response.(*kmsg.OffsetCommitResponse).Topics {
		for _, partition := range topic.Partitions {
			if partition.ErrorCode != 0 {
				return false
			}
		}
	}
	return true
}
