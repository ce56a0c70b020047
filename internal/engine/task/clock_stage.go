package task

import "github.com/millrace/millrace/internal/base/record"

// A staged order moves clocks, or releases all that they hold back. Each clock has its turn
// once the group has settled after those upstream of it, so that their results are not late.

// inStage reports whether the clock's turn has come.
func (c *Clock) inStage() bool {
	o := &c.step.task.orders
	return o.stages != nil && o.phase.Begun > o.stages.Before(c.step.Node)
}

// Closing reports whether the hook of [Clock.OnIdle] runs because the input has ended, and not for a pause in it.
func (c *Clock) Closing() bool { return c.step.task.orders.order.Close && c.inStage() }

// orderedTime returns the time that the order in force has the clock reach.
func (c *Clock) orderedTime() int64 {
	if !c.inStage() || c.timeNumber.Name == "" {
		return record.NoTime
	}
	return c.step.task.orders.order.Clocks.Of(c.timeNumber.OwnName(), c.step.TaskPartition())
}

func (c *Clock) owesClose() bool { return c.onIdle != nil && c.idled.value == 0 && c.Closing() }

func (c *Clock) owesStage() bool { return c.owesClose() || c.orderedTime() > c.now.value }

// runStage does what a staged order asks of the clock, unless records are still on their way to it.
func (c *Clock) runStage() error {
	if !c.step.task.orders.caughtUp() || !c.owesStage() || c.upstream.working() {
		return nil
	}
	if c.owesClose() {
		return c.fireIdle()
	}
	c.Jump(c.orderedTime())
	if c.onAdvance == nil {
		return nil
	}
	return c.onAdvance()
}
