package task

import (
	"strings"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
)

// ClockStatus says how far event time has come for one step of a task, and why it has come no further.
type ClockStatus struct {
	// Node is the step's index in the plan.
	Node int
	// Time is the clock's. Latest is the largest timestamp that it would follow if nothing held it back.
	// Either is [record.NoTime] before the first record.
	Time, Latest int64
	// Pending counts the results that the step holds until time moves on.
	Pending int64
	// WaitsFor is for people. It completes the sentence "The step waits for ...", and quotes no record.
	WaitsFor string
}

// Clocks describes the steps that act on event time. It changes nothing, and runs between records.
func (t *Task) Clocks() (clocks []ClockStatus) {
	// A hold may ask [Clock.Abandoned], and a drain must not go by a question that was only asked for a report.
	defer func(before bool) { t.orders.watchesIdleness = before }(t.orders.watchesIdleness)
	for _, s := range t.steps {
		if s.Node.Clocked && len(s.hooks.clocks) > 0 {
			clocks = append(clocks, s.hooks.clocks[0].status())
		}
	}
	return clocks
}

func (c *Clock) status() ClockStatus {
	t := c.step.task
	status := ClockStatus{Node: c.step.Node.Index, Time: c.now.value, Latest: max(c.now.value, c.seen.value)}
	if c.upstream.repartitioned && c.upstream.shift.Known && t.time.snapshot != nil {
		if elsewhere, found := t.time.snapshot.Shared[c.seenNumber]; found {
			status.Latest = max(status.Latest, elsewhere)
		}
	}
	for _, gauge := range t.counters.pending {
		if gauge.step == c.step.Node.Label() {
			status.Pending += gauge.count.value
		}
	}
	switch {
	case c.ignoresWatermarks:
		status.WaitsFor = "the wall clock"
	case status.Latest > status.Time:
		status.WaitsFor = c.holder(status.Latest)
	default:
		status.WaitsFor = c.nextCause()
	}
	return status
}

// nextCause says what would move a clock that nothing holds back.
func (c *Clock) nextCause() string {
	var partitions []string
	for in := range c.upstream.inputs {
		if in.Repartition() == nil && in.atOpenTransaction() {
			return "the end of an open transaction in " + in.String()
		}
		partitions = append(partitions, in.String())
	}
	cause := "a later record in " + strings.Join(partitions, " or ")
	switch {
	case c.upstream.repartitioned:
		cause = "a later record, of any key"
	case c.now.value == record.NoTime:
		cause = "a first record in " + strings.Join(partitions, " or ")
	}
	if c.awaitsIdle() {
		cause += ", or its IdleTimeout"
	}
	return cause
}

// holder names the least of the watermarks that keep the clock short of a time. See [upstream.watermark].
func (c *Clock) holder(latest int64) string {
	u := c.upstream
	least, name := latest, "records that are on their way to it"
	consider := func(time int64, holder string) {
		if time < least {
			least = time
			name = holder
		}
	}
	for _, g := range u.groups {
		for _, in := range g.inputs {
			switch {
			case in.writers != nil:
				consider(watermark.Add(in.writers.adopted.value, u.trusted.Min), in.watermarkHolder())
			case g.Repartition == nil && !u.merged && !c.lenient:
				consider(watermark.Add(u.mergedTime(g), u.shift.Min), "a later record in "+in.String())
			}
		}
	}
	for _, h := range u.holds {
		if time, holding := h.oldest(); holding && (h.working || !c.lenient) {
			consider(watermark.Add(time, h.shift), "the results that "+h.step.Node.Label()+" holds")
		}
	}
	return name
}

// watermarkHolder says what keeps the watermark of an internal topic where it is.
func (in *input) watermarkHolder() string {
	topic := in.writers.latest
	switch {
	case topic == nil:
		return "word of the tasks that write " + in.Topic
	case topic.Progress.Watermark > in.writers.adopted.value:
		return "its task to read on in " + in.String()
	case len(topic.Slowest) == 0:
		return "the tasks that write " + in.Topic
	case len(topic.Slowest) == 1:
		return "upstream task " + topic.Slowest[0].String()
	}
	var names []string
	for _, id := range topic.Slowest {
		names = append(names, id.String())
	}
	return "upstream tasks " + strings.Join(names, ", ")
}
