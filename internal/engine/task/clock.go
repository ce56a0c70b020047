package task

import (
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
)

// Clock is one operator's event time: the largest timestamp that it has seen,
// held back to the progress of whatever upstream may still send older records.
// It never goes back, and it is committed. The node must be Clocked.
type Clock struct {
	step      *Step
	seen, now *Int64State
	inputs    []*input
	upstreams []*upstream
	// above are the steps of this task that feed the clock's.
	above, delayers []*Step
	// cached says that records may rest in a cache between the inputs and the
	// step. Then upstream's progress counts only once the caches have been
	// emptied, and flushed is how far it had come by then.
	cached  bool
	flushed int64
	// awaited says that what the step holds keeps time back in other tasks.
	awaited bool

	onAdvance func() error
	onIdle    func() error
	idleAfter int64
	// idled is 1 once onIdle has run, until the next record.
	idled *Int64State
}

// Clock returns a new clock. The name is part of the stored format.
func (s *Step) Clock(name string) *Clock {
	c := &Clock{
		step:  s,
		seen:  s.CommittedInt64(name+":seen", record.NoTime),
		now:   s.CommittedInt64(name+":time", record.NoTime),
		idled: s.LocalInt64(0),
	}
	s.hooks.clocks = append(s.hooks.clocks, c)
	return c
}

func (c *Clock) connect() {
	c.inputs = c.step.drivingInputs()
	for _, in := range c.inputs {
		if in.upstream != nil {
			c.upstreams = append(c.upstreams, in.upstream)
		}
	}
	c.above = c.step.upstreamSteps()
	c.cached, c.flushed = slices.ContainsFunc(c.above, func(s *Step) bool { return len(s.Node.Stores) > 0 }), c.upstreamProgress()
	c.delayers = slices.DeleteFunc(slices.Clone(c.above), func(s *Step) bool { return !s.hooks.delays })
	c.awaited = c.step.hooks.oldest != nil && slices.ContainsFunc(c.step.task.beacons, func(b *beacon) bool {
		return slices.Contains(b.feeds, c.step)
	})
}

func (c *Clock) upstreamProgress() int64 {
	least := int64(math.MaxInt64)
	for _, u := range c.upstreams {
		least = min(least, u.progress.value)
	}
	return least
}

// limit returns the time before which no more records are expected.
func (c *Clock) limit() int64 {
	if c.cached {
		return min(c.flushed, oldestHeld(c.delayers))
	}
	return min(c.upstreamProgress(), oldestHeld(c.delayers))
}

// noteDelays runs before a tick, which may move a delayed record into a cache,
// where nothing else would hold the clock for it.
func (c *Clock) noteDelays() { c.flushed = min(c.flushed, oldestHeld(c.delayers)) }

// Now returns the clock's time, which is flow.NoTime before the first record.
func (c *Clock) Now() int64 { return c.now.value }

// Seen returns the largest timestamp observed, which may be ahead of Now.
func (c *Clock) Seen() int64 { return c.seen.value }

// Observe shows the clock a record's timestamp, and returns its time. The caller
// deals with any advance itself: OnAdvance does not run.
func (c *Clock) Observe(time int64) int64 {
	c.idled.Set(0)
	if time > c.seen.value {
		c.seen.Set(time)
	}
	c.advance()
	return c.now.value
}

// Jump moves the clock forward to time, whatever holds it back.
func (c *Clock) Jump(time int64) {
	c.seen.Set(max(c.seen.value, time))
	c.now.Set(max(c.now.value, time))
}

// OnAdvance runs hook when the clock moves between records, because upstream
// has made progress.
func (c *Clock) OnAdvance(hook func() error) { c.onAdvance = c.step.whileActive(hook) }

// OnIdle runs hook once whenever the step's inputs, and all that feeds them,
// have had no record and no lag for the timeout.
func (c *Clock) OnIdle(timeout time.Duration, hook func() error) {
	c.idleAfter, c.onIdle = timeout.Milliseconds(), c.step.whileActive(hook)
}

func (c *Clock) advance() bool {
	if c.seen.value <= c.now.value {
		return false
	}
	target := min(c.seen.value, c.limit())
	if target <= c.now.value {
		return false
	}
	c.now.Set(target)
	return true
}

// stranded reports whether the step holds results that other tasks wait for, and
// gets no records to release them, though time moves on upstream.
func (c *Clock) stranded() bool {
	if !c.awaited || len(c.upstreams) == 0 {
		return false
	}
	_, holding := c.step.hooks.oldest()
	return holding && !slices.ContainsFunc(c.inputs, func(in *input) bool { return !c.step.task.drained(in) })
}

func (c *Clock) catchUp() error {
	t := c.step.task
	if c.cached && len(c.upstreams)+len(c.delayers) > 0 && t.caches.clean() {
		c.flushed = c.upstreamProgress()
	}
	if c.stranded() {
		c.seen.Set(max(c.seen.value, min(c.limit(), oldestHeld(c.above))))
	}
	if c.advance() && c.onAdvance != nil {
		if err := c.onAdvance(); err != nil {
			return err
		}
	}
	if !c.awaitsIdle() || t.quietFor(c.inputs) < c.idleAfter || c.awaitsOwnTask() {
		return nil
	}
	c.idled.Set(1)
	return c.onIdle()
}

// awaitsOwnTask reports whether records may be on their way to the step from
// inside its task, however quiet the inputs are.
func (c *Clock) awaitsOwnTask() bool {
	t := c.step.task
	return anyDelaying(c.delayers) || t.hooks.backpressured() || c.cached && !t.caches.clean() || anyAwaitsIdle(c.above)
}

func anyAwaitsIdle(steps []*Step) bool {
	return slices.ContainsFunc(steps, func(s *Step) bool { return slices.ContainsFunc(s.hooks.clocks, (*Clock).awaitsIdle) })
}

func (c *Clock) awaitsIdle() bool { return c.onIdle != nil && c.idled.value == 0 }

func oldestHeld(steps []*Step) int64 {
	oldest := int64(math.MaxInt64)
	for _, s := range steps {
		if s.hooks.oldest != nil {
			if time, holding := s.hooks.oldest(); holding {
				oldest = min(oldest, time)
			}
		}
	}
	return oldest
}
