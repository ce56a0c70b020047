package task

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// Clock is one operator's event time: the largest timestamp that it has seen, held back to the
// watermark of all that can still send it records. Behind an internal topic, what the same step has
// seen in other tasks counts too, so that the number of partitions makes no difference.
//
// It never goes back, and it is committed. Only the goroutine that runs the task may use it.
type Clock struct {
	step *Step
	// seenNumber is the declaration of seen.
	seenNumber topology.Number
	seen, now  *Int64State
	upstream   *upstream
	// trailed is the store, if any, whose readers also hold the clock back, and readers is what feeds them.
	trailed *topology.Store
	readers []*upstream
	// siblings is what the step had seen in any task, at a poll that this task has since caught up
	// with. next is the same from a later poll, with that poll's stamp.
	siblings int64
	next     struct{ seen, stamp int64 }
	// lenient says that no record is late for the step.
	lenient bool
	// awaited says that what the step holds keeps time back in other tasks.
	awaited bool
	// heldLimit is set by FollowWriters, and ignoresWatermarks by IgnoreWatermarks.
	heldLimit         func(oldest int64) int64
	ignoresWatermarks bool

	onAdvance func() error
	onIdle    func() error
	idleAfter int64
	// idled is 1 once onIdle has run, until the next record.
	idled *Int64State

	alignments []alignment
	onHandover func() error
}

// Clock returns a new clock, which the step's node must have declared. The name is part of the stored format.
func (s *Step) Clock(name string) *Clock {
	seenNumber, _ := s.Node.Number(topology.ClockSeen(name))
	c := &Clock{
		step:       s,
		seenNumber: seenNumber,
		seen:       s.CommittedInt64(topology.ClockSeen(name), record.NoTime),
		now:        s.CommittedInt64(topology.ClockTime(name), record.NoTime),
		siblings:   record.NoTime,
		idled:      s.LocalInt64(0),
	}
	c.OnAlign(topology.ClockTime(name), c.jumpAndRelease)
	s.hooks.clocks = append(s.hooks.clocks, c)
	return c
}

// TrailReaders also holds the clock back to the records that have yet to look rows up in a store.
// The task may read a table ahead of its streams, and must not expire what they need.
func (c *Clock) TrailReaders(store *topology.Store) { c.trailed = store }

// Lenient declares that the step takes records of any age. Its clock then waits only for
// what would make it depend on timing: other tasks, caches and calls.
func (c *Clock) Lenient() { c.lenient = true }

// IgnoreWatermarks declares that only [Clock.Jump] moves the clock.
func (c *Clock) IgnoreWatermarks() { c.ignoresWatermarks = true }

// FollowWriters is for a step that reads nothing but the windows of another, through an internal topic.
// Their results are dated before they close, so its own records would close each a window late. The clock
// goes instead as far as the writers' input has, or to heldLimit of the oldest result that they hold.
func (c *Clock) FollowWriters(heldLimit func(oldest int64) int64) { c.heldLimit = heldLimit }

// writersTime returns how far [Clock.FollowWriters] lets the clock go.
func (c *Clock) writersTime() int64 {
	if c.heldLimit == nil || len(c.upstream.groups[0].inputs) == 0 {
		return record.NoTime
	}
	reached := &c.upstream.groups[0].inputs[0].writers.reached
	switch {
	case reached.Approximate || reached.BeforeHolds == watermark.Unbounded:
		return record.NoTime
	case reached.Oldest == watermark.Unbounded:
		return reached.BeforeHolds
	}
	return min(reached.BeforeHolds, c.heldLimit(reached.Oldest))
}

// connect runs once all steps have started.
func (c *Clock) connect() {
	t := c.step.task
	c.upstream = t.time.upstreamOf(c.step.Node)
	c.awaited = len(c.step.hooks.holds) > 0 && slices.ContainsFunc(t.time.sinks, func(sink *sinkProgress) bool {
		return slices.Contains(sink.upstream.steps, c.step)
	})
	for _, reader := range t.steps {
		if reader.Node.LooksUp && slices.Contains(reader.Node.Reads, c.trailed) {
			c.readers = append(c.readers, t.time.upstreamOf(reader.Node))
		}
	}
}

// Now returns the clock's time, which is [record.NoTime] before the first record.
func (c *Clock) Now() int64 { return c.now.value }

// Seen returns the largest timestamp observed, which may be ahead of Now.
func (c *Clock) Seen() int64 { return c.seen.value }

// InputTime returns how far the step's input has come, whether or not its records have reached the step.
func (c *Clock) InputTime() int64 { return min(c.upstream.watermark(), c.upstream.plainWatermark()) }

// Observe shows the clock a record's timestamp, and returns its time. The caller
// deals with any advance itself: OnAdvance does not run.
func (c *Clock) Observe(time int64) int64 {
	c.idled.Set(0)
	if time > c.seen.value {
		c.seen.Set(time)
	}
	// The clock goes no further than this record, which no hold covers any more. A cache
	// is emptied in no order of time, so behind one the clock waits until it is empty.
	if time > c.now.value && !c.upstream.coalesced {
		c.now.Set(max(c.now.value, min(time, c.limit())))
	}
	return c.now.value
}

// Jump moves the clock forward to time, whatever holds it back.
func (c *Clock) Jump(time int64) {
	c.seen.Set(max(c.seen.value, time))
	c.now.Set(max(c.now.value, time))
}

// Abandoned reports whether only a record of the task's own input partitions can move the clock, and those are idle.
func (c *Clock) Abandoned() bool {
	if c.upstream.repartitioned {
		return false
	}
	c.step.task.orders.watchesIdleness = true
	return c.upstream.drained()
}

// OnAdvance runs hook when the clock moves between records, because the watermark has.
func (c *Clock) OnAdvance(hook func() error) { c.onAdvance = c.step.whileActive(hook) }

// OnIdle runs hook once whenever the step's inputs, and all that feeds them,
// have had no record and no lag for the timeout, unless that is zero. It also runs
// when an order closes what steps hold, so every step that can release all it holds sets one.
func (c *Clock) OnIdle(timeout time.Duration, hook func() error) {
	c.idleAfter = timeout.Milliseconds()
	c.onIdle = c.step.whileActive(hook)
}

// KeepIdlePending is for the hook of [Clock.OnIdle]. It says that some of its work cannot be done yet, so it runs again.
func (c *Clock) KeepIdlePending() { c.idled.Set(0) }

func (c *Clock) awaitsIdle() bool { return c.idleAfter > 0 && c.idled.value == 0 }

// limit returns the time that the clock may not pass.
func (c *Clock) limit() int64 {
	if c.lenient {
		underWay, _ := c.upstream.underWay()
		return min(c.upstream.internalWatermark(), underWay)
	}
	limit := max(c.upstream.watermark(), c.writersTime())
	for _, reader := range c.readers {
		limit = min(limit, reader.nextRecord(c.step.task.time.merger.lastArrival))
	}
	return limit
}

// heldInTask reports whether the clock is behind for a reason that the next input record may remove.
func (c *Clock) heldInTask() bool {
	u := c.upstream
	return c.seen.value > c.now.value && !u.coalesced && (len(u.holds) > 0 || !u.merged) && u.internalWatermark() > c.now.value
}

// catchUp runs between records.
func (c *Clock) catchUp() error {
	if c.advance() && c.onAdvance != nil {
		if err := c.onAdvance(); err != nil {
			return err
		}
	}
	if c.step.task.orders.wallStopped() {
		return c.runStage()
	}
	u := c.upstream
	if !c.awaitsIdle() || u.quietFor() < c.idleAfter || u.working() || u.awaitsTimeout() {
		return nil
	}
	return c.fireIdle()
}

func (c *Clock) fireIdle() error {
	c.idled.Set(1)
	c.step.task.commit.timedOut = true
	return c.onIdle()
}

// advance moves the clock as far as it may go, and reports whether it has moved.
func (c *Clock) advance() bool {
	if c.ignoresWatermarks {
		return false
	}
	before := c.now.value
	elsewhere := c.timeElsewhere()
	if max(c.seen.value, elsewhere) <= before || c.upstream.mayBeCached() {
		return false
	}
	limit := c.limit()
	c.now.Set(max(before, min(c.seen.value, limit)))
	// If this releases nothing, the next owner of the task can find it out again. So a
	// thousand tasks without a record do not commit each time that the watermark moves.
	c.now.setLazily(max(c.now.value, min(elsewhere, limit)))
	return c.now.value > before
}

// timeElsewhere returns how far time has come for the step, apart from the records that this task has shown it.
func (c *Clock) timeElsewhere() int64 {
	u := c.upstream
	if !u.repartitioned || !u.shift.Known {
		return record.NoTime
	}
	c.followSiblings()
	elsewhere := c.siblings
	if c.stranded() {
		elsewhere = max(elsewhere, min(u.watermark(), c.tablesRead()))
	}
	return min(elsewhere, u.plainWatermark())
}

// followSiblings takes up what the step has seen in other tasks, at the point where
// a single task would have seen it: after all that was written before it.
func (c *Clock) followSiblings() {
	t := c.step.task
	if c.next.stamp == 0 && t.time.snapshot != nil {
		seen, found := t.time.snapshot.Shared[c.seenNumber]
		if !found {
			seen = record.NoTime
		}
		seen = max(seen, c.writersTime())
		if seen > c.siblings {
			c.next.seen = seen
			c.next.stamp = t.time.snapshot.Stamp
		}
	}
	if c.next.stamp == 0 || !c.upstream.hasReadPoll(c.next.stamp) {
		return
	}
	// A timer or a held record may look rows up when the clock moves.
	moment := watermark.Arrival{Stamp: c.next.stamp - 1, Wall: t.wall}
	if t.time.merger.tablesReach(c.upstream.groups, watermark.Add(c.next.seen, -c.upstream.shift.Min), moment) {
		c.siblings = c.next.seen
		c.next.stamp = 0
	}
}

// tablesRead returns the time up to which the tables that the step looks rows up in have been read.
// A poll can move the watermark before the task has taken the rows that it lets through.
func (c *Clock) tablesRead() int64 {
	t := c.step.task
	if !c.step.Node.LooksUp || t.time.snapshot == nil {
		return watermark.Unbounded
	}
	moment := watermark.Arrival{Stamp: t.time.snapshot.Stamp - 1, Wall: t.wall}
	return watermark.Add(t.time.merger.tablesReached(c.upstream.groups, moment), c.upstream.shift.Min)
}

// stranded reports whether the step holds results that other tasks wait for, and
// gets no records to release them, though time moves on upstream.
func (c *Clock) stranded() bool {
	return c.awaited && c.step.holding() && c.upstream.drained() && c.upstream.exact()
}
