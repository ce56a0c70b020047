package runtime

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/topology"
)

const (
	// shortestPause is the least time between polls. They are that frequent only while a record waits for one.
	shortestPause = 20 * time.Millisecond
	// longestPause is the time between polls when nothing moves.
	longestPause = 500 * time.Millisecond
	// offsetsLifetime is how long committed offsets are used again while nothing moves. They are most
	// of a poll's bytes, and old ones can only keep a watermark back.
	offsetsLifetime = 5 * time.Second
	// eagerFor is how long polls stay frequent after the last one that showed a change.
	eagerFor = time.Second
	// slowDrainPause is the time between the polls of a drain that has stopped moving.
	slowDrainPause = 100 * time.Millisecond
	// strangerPause is the time between looks at a group that has a member with another bound.
	strangerPause = time.Second
	// outageAfter is the gap between two answers from which Kafka counts as having been out of reach.
	outageAfter = 4 * longestPause
)

// poller fetches the group's committed offsets and the ends of its topics, and publishes the watermarks
// that follow, and how far a drain has come. See packages watermark and orders. One goroutine runs it,
// and any may call committed and rebalanced.
type poller struct {
	cluster        *cluster.Cluster
	group          string
	commitInterval time.Duration
	logger         *zap.Logger
	layout         *topology.Layout
	// resolver is nil if no topic needs a watermark. Then there are polls only during a drain.
	resolver *watermark.Resolver
	exchange *watermark.Exchange
	board    *orders.Board
	// bound is nil unless the run is bounded.
	bound *boundKeeper
	// inputs are all the partitions that the group reads.
	inputs []record.TopicPartition
	// published tells the tasks of a new snapshot.
	published func()

	nudge wake.Signal
	// membersChanged is raised until the group has been described after a rebalance.
	membersChanged wake.Signal

	// Only the poller's goroutine uses the rest.
	watermarked                    []record.TopicPartition
	stages                         *orders.Stages
	describedAt                    time.Time
	offsets                        map[record.TopicPartition]cluster.Committed
	offsetsAt, answeredAt, movedAt time.Time
	recordsWanted                  bool
	stalled                        []taskid.ID
}

// committed says that this instance has committed, so that a poll may show something new.
func (p *poller) committed() { p.nudge.Raise() }

// rebalanced says that the group may have other members.
func (p *poller) rebalanced() {
	p.membersChanged.Raise()
	p.nudge.Raise()
}

// run polls until ctx ends, or Kafka refuses for good.
func (p *poller) run(ctx context.Context) error {
	if p.resolver != nil {
		for topic, count := range p.resolver.Topics() {
			p.watermarked = append(p.watermarked, cluster.Partitions(cluster.Topic{Name: topic, Partitions: count})...)
		}
	}
	p.stages = orders.StagesOf(p.layout)
	ordered := wake.New()
	p.board.Watch(ordered.Raise)
	p.board.Watch(p.nudge.Raise)
	for nudged := true; ; {
		for p.resolver == nil && p.board.Current().Mode != orders.Drain {
			if !ordered.Wait(ctx) {
				return nil
			}
		}
		began := time.Now()
		err := p.poll(ctx, nudged)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The instance is stopping, which is what ended the poll.
		}
		if err != nil {
			return err
		}
		// However wide the topics are, polling takes at most half of the time.
		nudged = p.pause(ctx, min(max(time.Since(began), shortestPause), longestPause))
	}
}

// pause waits for the next poll, and reports whether this instance has asked for it.
func (p *poller) pause(ctx context.Context, atLeast time.Duration) (nudged bool) {
	began := time.Now()
	requests := p.exchange.Requests()
	timeout := min(p.commitInterval, longestPause)
	latest := p.exchange.Latest()
	switch stirring := time.Since(p.movedAt) <= eagerFor; {
	case latest == nil:
	case latest.Drain.AtBound && stirring:
		timeout = 0
	case latest.Drain.Order != 0:
		timeout = min(timeout, slowDrainPause)
	case !stirring:
		if latest.Settled {
			timeout = longestPause
		}
		if !p.exchange.Unanswered() {
			// Whatever still waits does so for a task that is down, and polling faster will not help.
			select {
			case <-requests:
				requests = nil
			default:
			}
		}
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-requests:
		nudged = true
	case <-p.nudge:
		nudged = true
	}
	wake.Sleep(ctx, atLeast-time.Since(began))
	return nudged
}

func (p *poller) poll(ctx context.Context, nudged bool) (err error) {
	if err := p.checkMembers(ctx); err != nil {
		return err
	}
	order, last := p.board.Current(), p.exchange.Latest()
	draining := order.Mode == orders.Drain
	partitions := p.watermarked
	if draining {
		partitions = p.inputs
	}
	if nudged || draining || last == nil || !last.Settled || time.Since(p.offsetsAt) >= offsetsLifetime {
		// Offsets that a transaction has yet to commit are left out, not waited for.
		p.offsets, err = p.cluster.Committed(ctx, p.group, partitions, false)
		if err != nil {
			return err
		}
		p.offsetsAt = time.Now()
	}
	poll := watermark.Poll{Stamp: p.exchange.Stamp(), Wall: time.Now().UnixMilli(), RecordsWanted: p.recordsWanted, Order: order}
	if p.board.Current() != order {
		return nil // A bound that has been lifted must not pass for an end under so late a stamp. The change has asked for another poll.
	}
	ends, err := p.cluster.Positions(ctx, cluster.End, partitions)
	if err != nil {
		return err
	}
	poll.AfterOutage = time.Since(p.answeredAt) >= outageAfter
	p.answeredAt = time.Now()
	if poll.AfterOutage {
		poll.Wall = p.answeredAt.UnixMilli() // The waits start again from the outage's end, not from its start.
	}
	if draining {
		poll.Drain = p.checkDrain(order, ends)
	}
	snapshot := p.resolve(poll, ends)
	if snapshot.Moved || last == nil || snapshot.Drain != last.Drain {
		p.movedAt = time.Now()
	}
	p.reportStalled(snapshot.Stalled)
	p.exchange.Publish(snapshot)
	p.published()
	return nil
}

func (p *poller) resolve(poll watermark.Poll, ends map[record.TopicPartition]cluster.Position) *watermark.Snapshot {
	if p.resolver == nil {
		return &watermark.Snapshot{Stamp: poll.Stamp, Drain: poll.Drain}
	}
	poll.Topics = map[string][]watermark.Partition{}
	for _, tp := range p.watermarked {
		committed := p.offsets[tp]
		poll.Topics[tp.Topic] = append(poll.Topics[tp.Topic], watermark.Partition{
			Committed: max(committed.At, 0), Metadata: committed.Metadata, End: ends[tp].Offset, LeaderEpoch: ends[tp].Epoch,
		})
	}
	return p.resolver.Resolve(poll)
}

// checkDrain finds how far the group has obeyed an order to drain.
func (p *poller) checkDrain(order *orders.Order, ends map[record.TopicPartition]cluster.Position) orders.Phase {
	partitions := make([]orders.Partition, len(p.inputs))
	for i, tp := range p.inputs {
		partitions[i] = orders.Partition{
			TopicPartition: tp, Internal: p.layout.IsInternal(tp.Topic),
			Committed: p.offsets[tp].At, Metadata: p.offsets[tp].Metadata, End: ends[tp].Offset,
		}
	}
	report := orders.Check(order, partitions)
	if p.bound != nil {
		p.bound.observe(order, report)
	}
	return report.Phase(order, p.stages.Count(order))
}

// checkMembers finds out, after a rebalance, whether any member learns watermarks only from records, and where each is to stop.
func (p *poller) checkMembers(ctx context.Context) error {
	rebalanced := p.membersChanged.Take()
	if !rebalanced && (!p.bound.hasStranger() || time.Since(p.describedAt) < strangerPause) {
		return nil
	}
	p.describedAt = time.Now()
	described, err := group.Describe(ctx, p.cluster, p.group)
	if err != nil {
		return err
	}
	if described.Unsettled() {
		return nil // Another rebalance has begun, and its end will bring the poller back.
	}
	p.recordsWanted = slices.ContainsFunc(described.Members, func(m group.Described) bool { return !m.Profile.PollsWatermarks })
	if p.bound == nil {
		return nil
	}
	return p.bound.agree(described.Members)
}

func (p *poller) reportStalled(stalled []taskid.ID) {
	var fresh []taskid.ID
	for _, id := range stalled {
		if !slices.Contains(p.stalled, id) {
			fresh = append(fresh, id)
		}
	}
	p.stalled = stalled
	if len(fresh) > 0 {
		p.logger.Warn("tasks have left their input unread for longer than MaxUpstreamWait, so time goes on without them: "+
			"their records may be late, and joins may miss their rows", zap.Stringers("tasks", fresh))
	}
}
