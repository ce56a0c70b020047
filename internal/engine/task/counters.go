package task

import (
	"maps"

	"github.com/millrace/millrace/internal/engine/taskstats"
)

// counters is what a task has counted since its last seal. Only the goroutine that runs the
// task uses it, so the counts are plain numbers. Drops are undone with a failed record.
type counters struct {
	numbers   *numberSet
	processed int64
	outlets   []*outlet
	drops     []*dropCounter
	pending   []pendingGauge
	// steps holds what the outlets have handed over early, if anything.
	steps map[int]taskstats.StepCounts
	// muted goes by output, and writtenOut by table.
	muted, writtenOut namedCounts
}

// outlet is one port of a step.
type outlet struct {
	count int64
	from  *Step
	to    []inlet
	// open indexes the inlets that get records: all, except in a write-out.
	open []int
}

// inlet is one input of a step.
type inlet struct {
	step  *Step
	input int
}

type dropCounter struct {
	// kind has no Count.
	kind  taskstats.Drop
	count *Int64State
	// cause is the error of the first record in the count, if that failed.
	cause error
}

type pendingGauge struct {
	step  string
	count *Int64State
}

func (c *counters) drop(kind taskstats.Drop) *dropCounter {
	for _, counter := range c.drops {
		if counter.kind == kind {
			return counter
		}
	}
	counter := &dropCounter{kind: kind, count: c.numbers.local(0)}
	c.drops = append(c.drops, counter)
	return counter
}

// dropFailed counts a record that failed.
func (c *counters) dropFailed(kind taskstats.Drop, cause error) {
	counter := c.drop(kind)
	if counter.count.Get() == 0 {
		counter.cause = cause
	}
	counter.count.Add(1)
}

// take returns the counts, and starts them again from zero.
func (c *counters) take(streamTime int64) taskstats.Tally {
	tally := taskstats.Tally{
		Progress: taskstats.Progress{Processed: c.processed, StreamTime: streamTime},
		Pending:  map[string]int64{},
		Steps:    c.takeSteps(),
		Muted:    c.muted.take(), WrittenOut: c.writtenOut.take(),
	}
	c.processed = 0
	for _, gauge := range c.pending {
		tally.Pending[gauge.step] += gauge.count.value
	}
	for _, counter := range c.drops {
		if counter.count.value == 0 {
			continue
		}
		drop := taskstats.CausedDrop{Drop: counter.kind, Cause: counter.cause}
		drop.Count = counter.count.value
		tally.Dropped = append(tally.Dropped, drop)
		counter.count.value = 0
	}
	return tally
}

func (c *counters) takeSteps() map[int]taskstats.StepCounts {
	steps := map[int]taskstats.StepCounts{}
	maps.Copy(steps, c.steps)
	c.steps = nil
	add := func(s *Step, received, forwarded int64) {
		counts := steps[s.Node.Index]
		counts.Received += received
		counts.Forwarded += forwarded
		steps[s.Node.Index] = counts
	}
	for _, out := range c.outlets {
		if out.count == 0 {
			continue
		}
		if out.from.Node.Source != nil {
			add(out.from, out.count, 0)
		}
		if len(out.to) > 0 {
			add(out.from, 0, out.count)
		}
		for _, i := range out.open {
			add(out.to[i].step, out.count, 0)
		}
		out.count = 0
	}
	return steps
}
