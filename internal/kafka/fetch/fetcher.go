// Package fetch reads committed records from Kafka within a memory budget.
//
// It sends its own Fetch requests, because a stream processor needs what a
// consumer hides: the exact position past markers and aborted records, each
// partition's last stable offset, and a separate buffer for each partition, so
// that one which is awaited is never starved by one which is full.
package fetch

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

const noLeader = -1

// Fetcher keeps its cursors' buffers filled. They share the budget equally, and
// each may exceed its share by one batch.
type Fetcher struct {
	cluster *cluster.Cluster
	budget  int
	decoder decoder // the pattern for each cursor's
	ctx     context.Context
	cancel  context.CancelFunc
	loops   sync.WaitGroup
	lost    wake.Signal // some cursor has no leader

	mu      sync.Mutex
	cursors map[*Cursor]struct{}
	brokers map[int32]wake.Signal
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
		brokers: map[int32]wake.Signal{},
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.loops.Go(f.findLeaders)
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
	c := &Cursor{
		TopicPartition: record.TopicPartition{Topic: topic.Name, Partition: partition},
		fetcher:        f, id: topic.ID, wake: notify, decoder: f.decoder, next: offset, leader: noLeader, observed: Observation{End: -1},
	}
	c.decoder.position = offset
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
		c.held -= c.current.size
		if c.leader != noLeader && f.hasRoom(c) {
			f.brokers[c.leader].Raise()
		}
	}
	if len(c.queue) == 0 {
		return nil, c.err
	}
	next := c.queue[0]
	c.queue = slices.Delete(c.queue, 0, 1)
	return next, nil
}

// A fetch takes half a share, so that one is read while the next arrives.
const (
	smallestFetch = 32 << 10
	largestFetch  = 2 << 20
)

func (f *Fetcher) fetchSize() int {
	return min(max(f.budget/max(len(f.cursors), 1)/2, smallestFetch), largestFetch)
}

func (f *Fetcher) hasRoom(c *Cursor) bool { return c.held <= f.fetchSize() }

func (f *Fetcher) findLeaders() {
	for f.lost.Wait(f.ctx) {
		var backoff cluster.Backoff
		for topics := f.leaderless(); len(topics) > 0; topics = f.leaderless() {
			described, err := f.cluster.Metadata(f.ctx, topics)
			err = f.setLeaders(described, err)
			if err != nil && backoff.Wait(f.ctx, f.cluster.Logger, "find partition leaders", err) != nil {
				return
			}
		}
	}
}

func (f *Fetcher) leaderless() (topics []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for c := range f.cursors {
		if c.leader == noLeader && c.err == nil && !slices.Contains(topics, c.Topic) {
			topics = append(topics, c.Topic)
		}
	}
	return topics
}

// setLeaders returns why some cursor is still without one.
func (f *Fetcher) setLeaders(topics []kmsg.MetadataResponseTopic, requestErr error) (missing error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for c := range f.cursors {
		if c.leader != noLeader || c.err != nil {
			continue
		}
		err := requestErr
		if err == nil {
			err = c.takeLeader(topics)
		}
		if err != nil {
			missing = err
			c.failIfPermanent(err)
			continue
		}
		if f.brokers[c.leader] == nil {
			work, leader := wake.New(), c.leader
			f.brokers[leader] = work
			f.loops.Go(func() { f.fetchFrom(leader, work) })
		}
		f.brokers[c.leader].Raise()
	}
	return missing
}

// takeLeader treats a deleted or recreated topic as an outage. The application's
// watch on its topics decides what that means.
func (c *Cursor) takeLeader(topics []kmsg.MetadataResponseTopic) error {
	for _, t := range topics {
		if t.Topic == nil || *t.Topic != c.Topic {
			continue
		}
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return err
		}
		for _, p := range t.Partitions {
			if p.Partition == c.Partition && p.Leader >= 0 && t.TopicID == c.id {
				c.leader = p.Leader
				c.leaderEpoch = p.LeaderEpoch
				return nil
			}
		}
	}
	return kerr.LeaderNotAvailable
}

func (c *Cursor) failIfPermanent(err error) {
	c.err = cluster.Permanent("read "+c.String(), err)
	if c.err != nil {
		c.wake()
	}
}
