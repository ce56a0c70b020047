package meta

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// longPoll is how long a broker may keep a fetch of the meta topic, to answer it as soon as there is a record.
const longPoll = 5 * time.Second

// Follower keeps a [Control] up to date, so that an order arrives within milliseconds. It is safe for concurrent use.
type Follower struct {
	cluster *cluster.Cluster
	topic   cluster.Topic
	current atomic.Pointer[Control]

	// mu orders the changes of current, and the calls of the listeners.
	mu        sync.Mutex
	listeners []func(*Control)
}

// NewFollower goes on from an earlier reading of the topic.
func NewFollower(c *cluster.Cluster, topic cluster.Topic, from *Control) *Follower {
	f := &Follower{cluster: c, topic: topic}
	f.current.Store(from)
	return f
}

// Topic returns the meta topic.
func (f *Follower) Topic() cluster.Topic { return f.topic }

// Control returns the latest reading.
func (f *Follower) Control() *Control { return f.current.Load() }

// OnChange calls listener with the latest reading, and then with each new one, in order. The listener must not block.
func (f *Follower) OnChange(listener func(*Control)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners = append(f.listeners, listener)
	listener(f.Control())
}

// Sync returns a reading that has all that was written before the call. The listeners have heard of it by then.
func (f *Follower) Sync(ctx context.Context) (*Control, error) {
	base := f.Control()
	fresh, err := base.Refresh(ctx, f.cluster, f.topic)
	if err != nil {
		return base, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// After a truncation, the fresh reading is the shorter one.
	if current := f.Control(); fresh != base && (current == base || fresh.next.Offset > current.next.Offset) {
		f.publish(fresh)
	}
	return f.Control(), nil
}

// publish needs the lock.
func (f *Follower) publish(control *Control) {
	f.current.Store(control)
	for _, listener := range f.listeners {
		listener(control)
	}
}

// Run follows the topic until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	var backoff cluster.Backoff
	for {
		before := f.Control()
		err := f.poll(ctx)
		if f.Control() != before {
			backoff = cluster.Backoff{}
		}
		if backoff.Wait(ctx, f.cluster.Logger, fmt.Sprintf("follow topic %q", f.topic.Name), err) != nil {
			return
		}
		// Sync copes with a truncation and with compaction. If it fails, so does the next poll.
		_, _ = f.Sync(ctx)
	}
}

// poll takes up records until there is an error. It has a client of its own,
// because a long poll would hold up the other fetches on its connection.
func (f *Follower) poll(ctx context.Context) error {
	from := kgo.NoResetOffset().At(f.Control().next.Offset)
	client, err := f.cluster.NewClient(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{f.topic.Name: {0: from}}), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(longPoll), kgo.FetchMinBytes(1), kgo.FetchMaxBytes(readBudget), kgo.DisableFetchSessions(), kgo.Rack(""),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		if err := f.take(fetches.Records()); err != nil {
			return err
		}
	}
}

// take applies the records that follow the latest reading.
func (f *Follower) take(records []*kgo.Record) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	fresh := f.Control().clone()
	for _, r := range records {
		if r.Offset < fresh.next.Offset {
			continue
		}
		if r.Offset > fresh.next.Offset {
			return fmt.Errorf("offset %d came in place of %d", r.Offset, fresh.next.Offset)
		}
		if err := fresh.apply(string(r.Key), r.Value); err != nil {
			return fmt.Errorf("offset %d: %w", r.Offset, err)
		}
		fresh.next = cluster.Position{Offset: r.Offset + 1, Epoch: record.LeaderEpochOf(r.LeaderEpoch)}
	}
	if fresh.next != f.Control().next {
		f.publish(fresh)
	}
	return nil
}
