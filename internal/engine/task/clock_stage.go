package task

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
)

// A staged order moves clocks, or releases all that they hold back. Each clock has its turn
// once the group has settled after those upstream of it, so that their results are not late.

// inStage reports whether the clock's turn has come.
func (c *Clock) inStage() bool {
	o := &c.step.task.orders
	return o.stages != nil && o.phase.Begun > o.stages.Before(c.step.Node)
}

// Closing reports whether the hook of [Clock.OnIdle] runs because the input has ended, and not for a pause in it.
func (c *Clock) Closing() bool { return c.step.task.orders.order.Close && c.inStage() }

// alignment is a number that an order can move forward.
type alignment struct {
	ownName string
	reach   func(time int64) error
	// obeyed is the token of the last order under which reach has run.
	obeyed *Int64State
}

// OnAlign says how the step brings one of its aligned numbers to a time, and releases all up to there. The hook
// runs even if the number is there already, as the step may hold older records that have come since.
func (c *Clock) OnAlign(name string, reach func(time int64) error) {
	if number, _ := c.step.Node.Number(name); number.Aligned {
		c.alignments = append(c.alignments, alignment{ownName: number.OwnName(), reach: reach, obeyed: c.step.LocalInt64(0)})
	}
}

// OnHandover runs hook for as long as the step holds anything at the end of a cut-over's drain.
func (c *Clock) OnHandover(hook func() error) { c.onHandover = c.step.whileActive(hook) }

func (c *Clock) jumpAndRelease(time int64) error {
	c.Jump(time)
	if c.onAdvance == nil {
		return nil
	}
	return c.onAdvance()
}

// owedTime returns the time that the order in force has yet to bring a number to, or [record.NoTime].
func (c *Clock) owedTime(a alignment) int64 {
	o := &c.step.task.orders
	if !c.inStage() || a.obeyed.value == o.token {
		return record.NoTime
	}
	return o.order.Clocks.Of(a.ownName, c.step.TaskPartition())
}

func (c *Clock) owesClose() bool { return c.onIdle != nil && c.idled.value == 0 && c.Closing() }

func (c *Clock) owesHandover() bool {
	return c.onHandover != nil && c.step.task.orders.order.Handover && c.step.holding()
}

func (c *Clock) owesStage() bool {
	owed := func(a alignment) bool { return c.owedTime(a) != record.NoTime }
	return c.owesClose() || c.owesHandover() || slices.ContainsFunc(c.alignments, owed)
}

// runStage does what a drain asks of the clock, unless records are still on their way to it.
func (c *Clock) runStage() error {
	o := &c.step.task.orders
	switch {
	case !o.caughtUp() || !c.owesStage() || c.upstream.working():
		return nil
	case c.owesClose():
		return c.fireIdle()
	case c.owesHandover():
		return c.onHandover()
	}
	for _, a := range c.alignments {
		time := c.owedTime(a)
		if time == record.NoTime {
			continue
		}
		a.obeyed.Set(o.token)
		c.step.MarkActive()
		if err := a.reach(time); err != nil {
			return err
		}
	}
	return nil
}
