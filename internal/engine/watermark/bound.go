package watermark

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/topology"
)

// Under a bound, a task that has reached it counts as caught up, so that no merge waits for records past it.
// Idleness still goes by the real end: a partition that goes on past its bound holds time back where it stopped.

func (p Poll) draining() bool { return p.Order != nil && p.Order.Mode == orders.Drain }

// holding reports whether tasks have been told to leave their input unread, which is then not held against them.
func (p Poll) holding() bool {
	return p.Order != nil && (p.Order.Mode == orders.Hold || p.Order.Mode == orders.HoldInput)
}

func (p Poll) awaitsIdle() bool { return p.draining() && p.Order.AwaitIdle }

// keepsFloors reports whether the passing of time must move no watermark, as nobody would wait for what that releases.
func (p Poll) keepsFloors() bool {
	return p.Order != nil && p.Order.Mode == orders.Hold || p.draining() && p.Drain.AtBound && !p.Order.AwaitIdle
}

func (r *Resolver) boundOf(poll Poll, topic string, number int) int64 {
	if !poll.draining() || r.layout.IsInternal(topic) {
		return orders.NoBound
	}
	return poll.Order.Bound[record.TopicPartition{Topic: topic, Partition: int32(number)}]
}

func (p *partition) setBound(bound int64) {
	if bound != p.bound {
		p.bound = bound
		p.history.ahead = nil // Its offsets must not go back.
	}
}

// boundedEnd returns the offset up to which the partition's task is to read.
func (p *partition) boundedEnd() int64 { return min(p.End, p.bound) }

// awaitsHeldRows reports whether a lookup may still wait for rows that a table holds, until that has been quiet for long enough.
func (r *Resolver) awaitsHeldRows(s *Snapshot) bool {
	if !slices.ContainsFunc(r.layout.Nodes, func(n *topology.Node) bool { return n.LooksUp }) {
		return false
	}
	return slices.ContainsFunc(r.writers, func(w *topicWriters) bool { return s.Internal[w.topic].Progress.Held < Unbounded })
}
