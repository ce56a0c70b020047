package fetch

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// A leader may send a client that names its rack to a follower there (KIP-392). Only records
// come from the follower. Its ends can lag by any amount, and a reader that believed them would
// take a partition for idle and let time pass its records. So the leader is still asked for the ends.

const (
	// followerLease is how long a cursor stays before the leader chooses again, as in Java.
	followerLease = 5 * time.Minute
	// followerPatience is how long a follower may lack records that the leader has.
	followerPatience = 2 * time.Second
	// followerPenalty is how long a leader serves its cursors itself after a follower has failed.
	// It would otherwise send them straight back to one that only this client cannot reach.
	followerPenalty = 10 * time.Second

	// The pause between polls of a leader's ends grows with the partitions, as there is no session to keep them small.
	endsPausePerPartition = time.Millisecond
	shortestEndsPause     = longWaitMillis * time.Millisecond
	longestEndsPause      = 500 * time.Millisecond
	// wantedEndsPause lets the readers that wait for a poll share one.
	wantedEndsPause = 2 * time.Millisecond
)

// followers is what a leader's [broker] knows of the cursors that it has sent elsewhere.
type followers struct {
	pollingEnds bool
	failedAt    time.Time
	// endsWanted is raised when a reader waits for a poll.
	endsWanted wake.Signal
}

// rackToOffer returns the rack for a fetch. With none, a leader serves the records itself.
func (b *broker) rackToOffer() string {
	if time.Since(b.followers.failedAt) < followerPenalty {
		return ""
	}
	return b.fetcher.rack
}

var errFollowerLags = errors.New("the follower lacks records that the leader has")

// reroute moves a cursor between its leader and a follower, after an answer. The caller holds the lock.
func (b *broker) reroute(c *Cursor, preferred int32, now time.Time) {
	r := c.route
	switch {
	case r == nil:
	case !r.atFollower() && preferred >= 0 && preferred != b.id:
		c.moveTo(b.fetcher.broker(preferred), now)
		if !b.followers.pollingEnds {
			b.followers.pollingEnds = true
			b.fetcher.loops.Go(b.pollEnds)
		}
	case !r.atFollower():
	case c.next >= r.replicaEnd && min(now.Sub(c.progressAt), now.Sub(r.redirectedAt)) > followerPatience:
		c.abandonFollower(errFollowerLags)
	case now.Sub(r.redirectedAt) > followerLease:
		c.moveTo(r.leader, now)
	}
}

func (c *Cursor) moveTo(replica *broker, now time.Time) {
	moved := *c.route
	moved.replica = replica
	moved.redirectedAt = now
	moved.replicaEnd = 0
	c.route = &moved
	replica.work.Raise()
}

func (c *Cursor) abandonFollower(cause error) {
	now := time.Now()
	c.obstacle = fmt.Errorf("follower %d: %w", c.route.replica.id, cause)
	c.route.leader.followers.failedAt = now
	c.moveTo(c.route.leader, now)
}

// pollEnds keeps the ends of the cursors that this leader has sent to followers, until the fetcher closes.
func (b *broker) pollEnds() {
	ctx := b.fetcher.ctx
	due := time.NewTimer(shortestEndsPause)
	defer due.Stop()
	for {
		select {
		case <-due.C:
			asks := b.redirected(func(*Cursor) bool { return true })
			b.refreshEnds(asks)
			due.Reset(min(max(time.Duration(len(asks))*endsPausePerPartition, shortestEndsPause), longestEndsPause))
		case <-b.followers.endsWanted:
			b.refreshEnds(b.redirected(func(c *Cursor) bool { return c.endsWanted }))
			time.Sleep(wantedEndsPause)
		case <-ctx.Done():
			return
		}
	}
}

func (b *broker) redirected(chosen func(*Cursor) bool) (asks []ask) {
	b.fetcher.mu.Lock()
	defer b.fetcher.mu.Unlock()
	for c := range b.fetcher.cursors {
		if c.route != nil && c.route.leader == b && c.route.atFollower() && chosen(c) {
			asks = append(asks, ask{cursor: c, route: c.route})
		}
	}
	return asks
}

// Isolation levels, which choose the end that ListOffsets gives.
const (
	highWatermark    = 0
	lastStableOffset = 1
)

func (b *broker) refreshEnds(asks []ask) {
	if len(asks) == 0 {
		return
	}
	askedAt := time.Now()
	highs := b.listEnds(asks, highWatermark)
	// Where the known stable offset is the high watermark already, as in an idle partition, one request is enough.
	var moved []ask
	b.takeEnds(asks, highs, func(a ask, high int64) {
		if high <= a.cursor.observed.End {
			a.cursor.heardFromLeader(askedAt)
		} else {
			moved = append(moved, a)
		}
	})
	if len(moved) == 0 {
		return
	}
	b.takeEnds(moved, b.listEnds(moved, lastStableOffset), func(a ask, stable int64) {
		c := a.cursor
		news := stable > c.observed.End
		c.raiseEnds(stable, highs.offsets[c.TopicPartition])
		c.heardFromLeader(askedAt)
		if news {
			c.wake()
		}
	})
}

// listedEnds has, for each partition, an offset or an error.
type listedEnds struct {
	offsets map[record.TopicPartition]int64
	errs    map[record.TopicPartition]error
}

// takeEnds calls take, under the lock, for the cursors that have an end. The others look for their leader again.
func (b *broker) takeEnds(asks []ask, ends listedEnds, take func(ask, int64)) {
	b.fetcher.mu.Lock()
	defer b.fetcher.mu.Unlock()
	for _, a := range asks {
		switch tp := a.cursor.TopicPartition; {
		case a.outdated():
		case ends.errs[tp] != nil:
			b.followers.failedAt = time.Now()
			b.fetcher.loseLeader(a.cursor, ends.errs[tp])
		default:
			take(a, ends.offsets[tp])
		}
	}
}

func (b *broker) listEnds(asks []ask, isolation int8) listedEnds {
	ends := listedEnds{offsets: map[record.TopicPartition]int64{}, errs: map[record.TopicPartition]error{}}
	topics := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, a := range asks {
		if tp := a.cursor.TopicPartition; ends.errs[tp] == nil {
			ends.errs[tp] = errNoAnswer
			topics[tp.Topic] = append(topics[tp.Topic], kmsg.ListOffsetsRequestTopicPartition{
				Partition: tp.Partition, CurrentLeaderEpoch: a.route.leaderEpoch.Wire(), Timestamp: cluster.End,
			})
		}
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolation
	for name, partitions := range topics {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: name, Partitions: partitions})
	}
	response, err := request.RequestWith(b.fetcher.ctx, b.connection())
	if err != nil {
		for tp := range ends.errs {
			ends.errs[tp] = err
		}
		return ends
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			tp := record.TopicPartition{Topic: t.Topic, Partition: p.Partition}
			ends.offsets[tp] = p.Offset
			ends.errs[tp] = kerr.ErrorForCode(p.ErrorCode)
		}
	}
	return ends
}
