package watermark

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/topology"
)

// Config holds the two waits that a user can set.
type Config struct {
	// IdleAfter is how long a partition must have no record before it stops holding time back.
	IdleAfter time.Duration
	// MaxWait, unless it is zero, is how long a task may leave input unread before the same happens to it.
	MaxWait time.Duration
}

// Resolver turns polls into watermarks. One goroutine at a time may use it.
//
// What it remembers of earlier polls only lets watermarks come sooner. So each instance has
// one of its own, and a new one is as safe as an old one.
type Resolver struct {
	layout             *topology.Layout
	idleAfter, maxWait int64
	// polled lists the sub-topologies that write or read a watermarked topic.
	polled []*commits
	// writers has an entry for each watermarked topic, upstream first.
	writers    []*topicWriters
	partitions map[string][]partition
	last       *Snapshot
}

// NewResolver returns the resolver of a layout, or nil if no topic in it needs a watermark.
func NewResolver(layout *topology.Layout, config Config) *Resolver {
	r := &Resolver{
		layout: layout, idleAfter: config.IdleAfter.Milliseconds(), maxWait: config.MaxWait.Milliseconds(),
		partitions: map[string][]partition{},
	}
	for _, topic := range layout.Repartitions {
		if !topic.Watermarked {
			continue
		}
		r.writers = append(r.writers, newTopicWriters(r, topic, r.follow(topic.Writer.Subtopology)))
		r.follow(topic.Reader.Subtopology)
	}
	if len(r.writers) == 0 {
		return nil
	}
	return r
}

// follow adds a sub-topology to those that are polled, unless it is among them.
func (r *Resolver) follow(g *topology.Subtopology) *commits {
	for _, c := range r.polled {
		if c.subtopology == g {
			return c
		}
	}
	c := newCommits(r.layout, g)
	r.polled = append(r.polled, c)
	return c
}

// Topics returns the topics that a poll must cover, with their sizes.
func (r *Resolver) Topics() map[string]int32 {
	topics := map[string]int32{}
	for _, c := range r.polled {
		for _, topic := range c.topics {
			topics[topic] = r.layout.Partitions(topic)
		}
	}
	return topics
}

// Resolve returns what follows from a poll and those before it.
func (r *Resolver) Resolve(poll Poll) *Snapshot {
	s := &Snapshot{
		Stamp: poll.Stamp, Settled: true, RecordsWanted: poll.RecordsWanted, Drain: poll.Drain,
		Internal: map[*topology.Repartition]*Topic{},
		Floors:   map[string][]int64{},
		Shared:   map[topology.Number]int64{},
	}
	r.update(poll, s)
	for _, c := range r.polled {
		c.update(r.partitions)
		c.mergeShared(s.Shared)
	}
	for _, c := range r.polled {
		for _, group := range r.layout.InputGroups(c.subtopology) {
			if group.Repartition == nil {
				r.resolveInput(group, poll, s)
			}
			r.listStalled(c.subtopology, group, s)
		}
	}
	for _, w := range r.writers {
		topic := w.resolve(poll, s)
		s.Internal[w.topic] = topic
		s.Moved = s.Moved || r.last == nil || r.last.Internal[w.topic].Progress.Watermark != topic.Progress.Watermark ||
			r.last.Internal[w.topic].Progress.BeforeHolds != topic.Progress.BeforeHolds
	}
	if poll.awaitsIdle() && r.awaitsHeldRows(s) {
		s.Drain.State = 0
	}
	r.last = s
	return s
}

func (r *Resolver) update(poll Poll, s *Snapshot) {
	for topic, seen := range poll.Topics {
		if r.partitions[topic] == nil {
			r.partitions[topic] = slices.Repeat([]partition{newPartition(poll.Wall)}, len(seen))
		}
		for i := range seen {
			p := &r.partitions[topic][i]
			if poll.AfterOutage {
				p.restartWaits(poll.Wall)
			}
			if poll.holding() {
				p.readAt = poll.Wall
			}
			p.setBound(r.boundOf(poll, topic, i))
			changed := p.update(seen[i], poll.Wall)
			s.Moved = s.Moved || changed
		}
	}
	for _, c := range r.polled {
		for task := range c.tasks {
			inputs := c.inputsOf(task, r.partitions)
			if r.maxWait > 0 {
				markStalled(inputs, poll.Wall, r.maxWait)
			}
			for _, p := range inputs {
				s.Settled = s.Settled && p.idle(poll.Wall, r.idleAfter)
			}
		}
	}
}

// resolveInput finds the progress of the tasks that read a group of users' topics.
func (r *Resolver) resolveInput(group *topology.InputGroup, poll Poll, s *Snapshot) {
	furthest := int64(record.NoTime)
	for _, peer := range group.Peers {
		for _, topic := range peer.Topics {
			for i := range r.partitions[topic] {
				furthest = max(furthest, r.partitions[topic][i].time)
			}
		}
	}
	atEnd := finished(poll)
	for _, topic := range group.Topics {
		floors := make([]int64, len(r.partitions[topic]))
		for i := range floors {
			p := &r.partitions[topic][i]
			idle := p.idle(poll.Wall, r.idleAfter)
			if idle && !poll.keepsFloors() {
				p.floor = max(p.floor, furthest)
			}
			if poll.awaitsIdle() && !idle && !p.lags() && max(p.floor, p.time) < furthest {
				s.Drain.State = 0 // It is about to stop holding time back.
			}
			floors[i] = p.floor
			p.advance(&atEnd)
			p.progress.Held = Unbounded
			p.progress.Oldest = Unbounded
			p.progress.QuietFor = poll.Wall - p.busyAt
		}
		s.Floors[topic] = floors
	}
}

func (r *Resolver) listStalled(g *topology.Subtopology, group *topology.InputGroup, s *Snapshot) {
	for _, topic := range group.Topics {
		for i := range r.partitions[topic] {
			id := taskid.ID{Subtopology: g.Name, Partition: int32(i)}
			if r.partitions[topic][i].stalled && !slices.Contains(s.Stalled, id) {
				s.Stalled = append(s.Stalled, id)
			}
		}
	}
}
