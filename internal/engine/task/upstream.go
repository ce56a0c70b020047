package task

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// hold is a step's word on results that it has yet to forward.
type hold struct {
	// oldest returns a lower bound of their timestamps.
	oldest func() (time int64, holding bool)
	// working says that they leave without more input, as the results of calls do.
	working bool
}

// upstream is all that can send records to one step inside its task: some of the inputs, and the
// steps in between. Its watermark is the least of theirs, each moved by the shift on the way.
// Only the goroutine that runs the task uses it.
type upstream struct {
	task  *Task
	node  *topology.Node
	steps []*Step
	// groups are the inputs, and drivers their definitions.
	groups  []*inputGroup
	drivers []*topology.InputGroup
	// repartitioned says that an internal topic is among the inputs, and coalesced that a cache is on the way.
	repartitioned, coalesced bool

	// The rest changes when a step's shift is learnt.
	holds []shiftedHold
	shift watermark.Shift
	// trusted is the shift by which the watermarks of internal topics move. See [watermark.Trusted].
	trusted watermark.Shift
	// merged says that records from users' topics reach the step in the order in which they were merged.
	// Their own timestamps are then their watermark, as in Kafka Streams.
	merged bool
}

type shiftedHold struct {
	hold
	step  *Step
	shift int64
}

func (u *upstream) applyShifts() {
	paths := watermark.PathsTo(u.node, u.task.time.shifts.learnt)
	u.holds = nil
	for _, step := range u.steps {
		for _, h := range step.hooks.holds {
			u.holds = append(u.holds, shiftedHold{hold: h, step: step, shift: paths[step.Node].Min})
		}
	}
	u.shift, _ = paths.From(u.node.Drivers)
	u.trusted, _ = watermark.PathsTo(u.node, u.task.time.shifts.trusted).From(u.node.Drivers)
	// Once a step dates records as it likes, the inputs' timestamps say nothing of them.
	u.merged = u.shift.Varies || u.shift.Min == u.shift.Max && u.task.time.merger.offsets.KeepsOrder(u.drivers)
}

// watermark bounds the timestamps of the records that are still to reach the step, apart
// from those in caches, and those whose order the merging of users' topics has settled.
func (u *upstream) watermark() int64 {
	least := min(u.internalWatermark(), u.held())
	if !u.merged {
		least = min(least, u.plainWatermark())
	}
	return least
}

// internalWatermark is the watermark of the internal topics among the inputs.
func (u *upstream) internalWatermark() int64 {
	least := int64(watermark.Unbounded)
	for _, g := range u.groups {
		if g.Repartition != nil {
			least = min(least, g.adoptedWatermark())
		}
	}
	return watermark.Add(least, u.trusted.Min)
}

// plainWatermark is the watermark of the users' topics among the inputs.
func (u *upstream) plainWatermark() int64 {
	least := int64(watermark.Unbounded)
	for _, g := range u.groups {
		if g.Repartition == nil {
			least = min(least, u.mergedTime(g))
		}
	}
	return watermark.Add(least, u.shift.Min)
}

func (u *upstream) mergedTime(g *inputGroup) int64 {
	m := &u.task.time.merger
	merged := max(g.idleFloor(), m.offsets.MergedTime(g.InputGroup, u.drivers, m.latest))
	// Both of those assume that an empty input has kept up. A record that has come since knows better.
	for _, in := range g.inputs {
		switch {
		case in.prepared:
			merged = min(merged, max(in.time, in.headTime))
		case len(in.queue) > 0:
			merged = min(merged, in.time)
		}
	}
	return merged
}

// held bounds the timestamps of the results that steps on the way have yet to forward.
func (u *upstream) held() int64 {
	oldest := int64(watermark.Unbounded)
	for i := range u.holds {
		if time, holding := u.holds[i].oldest(); holding {
			oldest = min(oldest, watermark.Add(time, u.holds[i].shift))
		}
	}
	return oldest
}

// underWay is [upstream.held] for only the results that leave without more input.
func (u *upstream) underWay() (oldest int64, some bool) {
	oldest = watermark.Unbounded
	for _, h := range u.holds {
		if !h.working {
			continue
		}
		if time, holding := h.oldest(); holding {
			oldest = min(oldest, watermark.Add(time, h.shift))
			some = true
		}
	}
	return oldest, some
}

// working reports whether records may reach the step however quiet the inputs are.
func (u *upstream) working() bool {
	_, some := u.underWay()
	return some || u.task.hooks.backpressured() || u.mayBeCached()
}

func (u *upstream) mayBeCached() bool { return u.coalesced && !u.task.caches.clean() }

// awaitsTimeout reports whether a step on the way has an idle timeout that has yet to fire.
func (u *upstream) awaitsTimeout() bool {
	return slices.ContainsFunc(u.steps, func(s *Step) bool { return slices.ContainsFunc(s.hooks.clocks, (*Clock).awaitsIdle) })
}

func (u *upstream) inputs(yield func(*input) bool) {
	for _, g := range u.groups {
		for _, in := range g.inputs {
			if !yield(in) {
				return
			}
		}
	}
}

// drained reports whether every input has been without records long enough to be idle. An internal topic
// is idle at once when a drain has caught up, so that what the drain releases does not depend on how long it takes.
func (u *upstream) drained() bool {
	for in := range u.inputs {
		if in.Repartition() != nil && u.task.orders.caughtUp() {
			continue
		}
		if in.drainedFor() < u.task.config.Waits.IdleAfter.Milliseconds() {
			return false
		}
	}
	return true
}

// quietFor returns how long nothing is known to have moved in the inputs, or in the tasks that write them.
func (u *upstream) quietFor() int64 {
	quiet := u.task.wall - u.task.startedAt
	for in := range u.inputs {
		quiet = min(quiet, in.drainedFor())
		if in.writers != nil {
			quiet = min(quiet, in.writers.quietFor())
		}
	}
	return max(0, quiet)
}

// exact reports whether the watermark is true of the records' timestamps as they reach the step.
func (u *upstream) exact() bool {
	for in := range u.inputs {
		if in.writers != nil && in.writers.reached.Approximate {
			return false
		}
	}
	return u.shift.Exact()
}

// hasReadPoll reports whether the task has processed all that its internal topics held at a poll.
func (u *upstream) hasReadPoll(stamp int64) bool {
	for in := range u.inputs {
		if in.writers != nil && in.writers.reached.Stamp < stamp {
			return false
		}
	}
	return true
}

// nextRecord bounds the timestamps, at the step, of the records that were in the
// application's input at a moment and have yet to reach it.
func (u *upstream) nextRecord(moment watermark.Arrival) int64 {
	least := int64(watermark.Unbounded)
	for in := range u.inputs {
		if in.awaitsFetch() {
			return record.NoTime
		}
		least = min(least, in.oldestToCome(moment, true))
		if in.writers != nil { // Nothing waits for what a quiet writer holds, yet it will come.
			least = min(least, max(in.writers.adopted.value, in.writers.queue.At(in.fetched).Oldest))
		}
	}
	return min(watermark.Add(least, u.shift.Min), u.held())
}
