// Package fetch reads committed records from Kafka within a memory budget.
//
// It sends its own Fetch requests, because a stream processor needs what a
// consumer hides: the exact position past markers and aborted records, each
// partition's last stable offset, and a separate buffer for each partition, so
// that one which is awaited is never starved by one which is full.
//
// It therefore does a consumer's work too. Each cursor is routed to its partition's leader
// (route.go), which first confirms that its log still holds what was read (epochs.go), and may
// send the cursor on to a follower in the client's rack (follower.go). One goroutine for each
// broker fetches (broker.go) in a fetch session (session.go). A cursor that gets nowhere, for
// whatever reason, is reported (health.go). One whose buffer is full still learns its end (full.go).
package fetch

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Fetcher keeps its cursors' buffers filled. They share the budget equally, and
// each may exceed its share by one batch.
type Fetcher struct {
	cluster *cluster.Cluster
	budget  int
	decoder decoder // the pattern for each cursor's
	// rack is the client's, or empty.
	rack string
	// sessionless says that the user has turned fetch sessions off.
	sessionless bool
	ctx         context.Context
	cancel      context.CancelFunc
	loops       sync.WaitGroup
	lost        wake.Signal // some cursor has no leader

	mu      sync.Mutex
	cursors map[*Cursor]struct{}
	brokers map[int32]*broker
	served  uint64
}

// New starts a fetcher that buffers about budget bytes.
func New(c *cluster.Cluster, budget int) *Fetcher {
	f := &Fetcher{
		cluster: c,
		budget:  budget,
		decoder: newDecoder(),
		lost:    wake.New(),
		cursors: map[*Cursor]struct{}{},
		brokers: map[int32]*broker{},
	}
	f.rack, _ = c.Client.OptValue(kgo.Rack).(string)
	f.sessionless, _ = c.Client.OptValue(kgo.DisableFetchSessions).(bool)
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.loops.Go(f.findLeaders)
	f.loops.Go(f.warnOfUnreadable)
	return f
}

func newDecoder() decoder {
	buffers := &sync.Pool{}
	return decoder{inflate: kgo.DefaultDecompressor(bufferPool{buffers}), checksum: crc32.MakeTable(crc32.Castagnoli), buffers: buffers}
}

// Close stops all fetching.
func (f *Fetcher) Close() {
	f.cancel()
	f.loops.Wait()
}

// Open starts reading a partition at an offset. Notify is called, and must not
// block, when the cursor has news: records, an error or a new end.
func (f *Fetcher) Open(topic cluster.Topic, partition int32, offset int64, notify func()) *Cursor {
	return f.Resume(topic, partition, cluster.Position{Offset: offset}, notify)
}

// Resume is [Fetcher.Open] for a reader that has read up to a position before. If the log
// has since lost some of that, the cursor gives a [TruncatedError] and no record.
func (f *Fetcher) Resume(topic cluster.Topic, partition int32, from cluster.Position, notify func()) *Cursor {
	c := &Cursor{
		TopicPartition: record.TopicPartition{Topic: topic.Name, Partition: partition},
		fetcher:        f, id: topic.ID, wake: notify, decoder: f.decoder, next: from.Offset, observed: Observation{End: -1},
		epochs: epochHistory{{epoch: from.Epoch}}, progressAt: time.Now(),
	}
	c.decoder.position = from.Offset
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursors[c] = struct{}{}
	f.lost.Raise()
	return c
}

// nextSegment swaps a cursor's finished segment for the next, if there is one.
func (f *Fetcher) nextSegment(c *Cursor) (*segment, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.current != nil {
		if !f.hasRoom(c) {
			c.progressAt = time.Now() // Until now it was the reader that held the cursor up.
		}
		c.held -= c.current.size
		if c.route != nil && f.hasRoom(c) {
			c.route.replica.work.Raise()
		}
	}
	if len(c.queue) == 0 {
		return nil, c.err
	}
	next := c.queue[0]
	c.queue = slices.Delete(c.queue, 0, 1)
	return next, nil
}

// A fetch takes half a share, so that one is read while the next arrives. Only a few cursors
// get more than usualFetch, which is Java's default: with more, a round trip brings enough already.
const (
	smallestFetch = 32 << 10
	usualFetch    = 1 << 20
	largestFetch  = 2 << 20
)

func (f *Fetcher) fetchSize() int {
	cursors := max(len(f.cursors), 1)
	useful := min(max(2*largestFetch/cursors, usualFetch), largestFetch)
	return min(max(f.budget/cursors/2, smallestFetch), useful)
}

// sizeToAsk fits a fetch to batches like the next one, whose size is need, or unknown at zero. A broker
// cuts the last batch off wherever the size ends, and that part has to be fetched again.
func sizeToAsk(fetchSize, need int) int {
	if need == 0 {
		return fetchSize
	}
	size := need + lengthEnd // The start of a batch tells its size.
	if allowance := need + need/32; size < fetchSize {
		size += (fetchSize - size) / allowance * allowance
	}
	return size
}

func (f *Fetcher) hasRoom(c *Cursor) bool { return c.held <= f.fetchSize() }
