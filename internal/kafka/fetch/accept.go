package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/record"
)

var errNoRecords = errors.New("the broker has records and sends none: check its log, and its tiered storage if it has any")

// accept gives a cursor its replica's answer. The caller holds the lock.
func (f *Fetcher) accept(c *Cursor, a *answer, askedAt, now time.Time) {
	endBefore, nextBefore := c.observed.End, c.next
	c.route.replicaEnd = a.LastStableOffset
	c.pause = 0
	switch {
	case !c.route.atFollower():
		c.observed = Observation{End: a.LastStableOffset, HighWatermark: a.HighWatermark}
		c.polled = a.PreferredReadReplica >= 0
		c.heardFromLeader(askedAt)
	case c.observed.End >= 0:
		c.raiseEnds(a.LastStableOffset, a.HighWatermark)
	}
	if !c.epochs.latest().Known && c.next <= a.HighWatermark {
		// The position came with no epoch. It is in this leader's log, so a later loss of it can be told.
		c.epochs.add(c.next-1, c.route.leaderEpoch)
	}
	if err := c.enqueue(a, now); err != nil {
		c.fail(fmt.Errorf("%s is damaged: %w: check the broker's disk", c.TopicPartition, err))
		return
	}
	if c.next > nextBefore || c.next >= c.observed.End {
		c.progressAt = now
		c.obstacle = nil
	} else {
		c.obstacle = errNoRecords
	}
	if c.next == nextBefore && c.next < a.LastStableOffset {
		c.served = 0 // It may have been crowded out, and the first in a request never is.
	} else {
		f.served++
		c.served = f.served
	}
	if c.next > nextBefore || c.observed.End != endBefore {
		c.wake()
	}
}

// enqueue takes an answer's whole batches.
func (c *Cursor) enqueue(a *answer, now time.Time) error {
	reached := c.next
	length, next, need, err := wholeBatches(a.RecordBatches, func(epoch record.LeaderEpoch, next int64) {
		if next > reached {
			c.epochs.add(reached, cmp.Or(epoch, c.route.leaderEpoch))
			reached = next
		}
	})
	c.need = need
	if next > c.next {
		fetched := newSegment(a.RecordBatches[:length], a.AbortedTransactions)
		fetched.arrivedAt = now
		c.queue = append(c.queue, fetched)
		c.held += length
		c.next = next
	}
	return err
}

// raiseEnds takes ends that may be older than those already known.
func (c *Cursor) raiseEnds(stable, high int64) {
	c.observed.End = max(c.observed.End, stable)
	c.observed.HighWatermark = max(c.observed.HighWatermark, high, stable)
}

// heardFromLeader says that the ends are no lower than the leader's were at a moment.
func (c *Cursor) heardFromLeader(askedAt time.Time) {
	c.observed.At = askedAt.UnixMilli()
	c.observedAt = askedAt
	if c.endsWanted {
		c.endsWanted = false
		c.wake()
	}
}
