package fetch

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// route is where a cursor reads. A cursor that moves gets a new one, and an answer counts only
// while the cursor still has the route on which it was asked. The fetcher's lock guards it.
type route struct {
	leader      *broker
	leaderEpoch record.LeaderEpoch
	// topicID is zero if the topic must be fetched by name.
	topicID cluster.TopicID
	// unchecked says that the leader has yet to confirm the cursor's position.
	unchecked bool

	// replica is the leader, or the follower that it chose at redirectedAt.
	replica      *broker
	redirectedAt time.Time
	// replicaEnd is the last stable offset in the replica's last answer.
	replicaEnd int64
}

func (r *route) atFollower() bool { return r.replica != r.leader }

// findLeaders routes the cursors that have no route, until the fetcher closes.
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

func (c *Cursor) wantsLeader() bool { return c.route == nil && c.err == nil && !c.pausing }

func (f *Fetcher) leaderless() (topics []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for c := range f.cursors {
		if c.wantsLeader() && !slices.Contains(topics, c.Topic) {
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
		if !c.wantsLeader() {
			continue
		}
		err := requestErr
		if err == nil {
			err = f.routeToLeader(c, topics)
		}
		if err != nil {
			missing = err
			c.meet(err)
		}
	}
	return missing
}

// routeToLeader treats a deleted or recreated topic as an outage. The application's
// watch on its topics decides what that means.
func (f *Fetcher) routeToLeader(c *Cursor, topics []kmsg.MetadataResponseTopic) error {
	for _, t := range topics {
		if t.Topic == nil || *t.Topic != c.Topic {
			continue
		}
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return err
		}
		if t.TopicID != c.id && t.TopicID != noID && c.id != noID {
			return kerr.InconsistentTopicID
		}
		for _, p := range t.Partitions {
			if p.Partition != c.Partition || p.Leader < 0 {
				continue
			}
			leader, read := f.broker(p.Leader), c.epochs.latest()
			c.route = &route{
				leader: leader, replica: leader, leaderEpoch: record.LeaderEpochOf(p.LeaderEpoch), topicID: t.TopicID,
				unchecked: read.Known && read.Number < p.LeaderEpoch,
			}
			leader.work.Raise()
			return nil
		}
	}
	return kerr.LeaderNotAvailable
}

// A cursor's pause after an error doubles with each one in a row.
const (
	firstPause   = 5 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// loseLeader has the cursor's leader looked up again after an error. The cursor alone pauses
// first, so that a partition which keeps failing does not slow the others of its broker.
func (f *Fetcher) loseLeader(c *Cursor, err error) {
	c.route = nil
	c.meet(err)
	c.pausing = true
	c.pause = min(max(2*c.pause, firstPause), longestPause)
	time.AfterFunc(c.pause, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		c.pausing = false
		f.lost.Raise()
	})
}

// meet notes an error, and ends the cursor if no retry can fix it.
func (c *Cursor) meet(err error) {
	c.obstacle = err
	if permanent := cluster.Permanent("read "+c.String(), err); permanent != nil {
		c.fail(permanent)
	}
}

// fail ends the cursor. Its reader gets the error after the records that were fetched.
func (c *Cursor) fail(err error) {
	c.route = nil
	c.err = err
	c.wake()
}
