package task

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// eventTime is all that carries time through a task: from the shell's polls and the inputs, past the
// steps' holds, to the clocks and the sinks. Only the goroutine that runs the task uses it.
type eventTime struct {
	task      *Task
	merger    merger
	shifts    shiftSet
	clocks    []*Clock
	upstreams []*upstream
	sinks     []*sinkProgress
	// snapshot is the last poll that the task has taken in, and watermarked says that an input needs it.
	snapshot    *watermark.Snapshot
	watermarked bool
}

// open runs before the steps start.
func (e *eventTime) open(t *Task) {
	e.task = t
	e.shifts.open(t)
	e.merger.open(t)
}

// connect joins the inputs, the holds, the clocks and the sinks, once all steps have started.
func (e *eventTime) connect() error {
	t := e.task
	for _, in := range t.inputs {
		if r := in.group.Repartition; r != nil && r.Watermarked {
			in.writers = newWriters(t.stepOf(r.Reader).CommittedInt64(r.ProgressNumber(), record.NoTime))
			e.watermarked = true
		}
	}
	for _, s := range t.steps {
		if !s.Node.Holds && len(s.hooks.holds) > 0 {
			return fmt.Errorf("step %s holds the watermark, and its node does not declare that", s.Node.Label())
		}
		if sink := s.Node.Sink; sink != nil && sink.Repartition != nil && sink.Repartition.Watermarked {
			e.sinks = append(e.sinks, openSinkProgress(s))
		}
		e.clocks = append(e.clocks, s.hooks.clocks...)
	}
	for _, sink := range e.sinks {
		for in := range sink.upstream.inputs {
			// Until its start is committed, a partition whose log has been emptied would seem to lag.
			in.consumed = in.position > 0 && t.config.Offsets[in.index].Metadata == ""
		}
	}
	for _, c := range e.clocks {
		c.connect()
	}
	e.merger.connectLookups()
	if merges := len(t.inputs) > 1 || len(e.merger.sides) > 0; merges && !t.config.Spec.Subtopology.Global {
		for _, in := range t.inputs {
			in.arrivals = &watermark.Arrivals{}
		}
	}
	t.connectBatches()
	return nil
}

// readSnapshot takes in the latest poll, if it is new.
func (e *eventTime) readSnapshot() {
	t := e.task
	snapshot := t.config.Watermarks.Latest()
	if snapshot == e.snapshot {
		return
	}
	e.snapshot = snapshot
	for _, in := range t.inputs {
		if in.writers != nil {
			in.writers.observe(snapshot.Internal[in.group.Repartition], in.Partition)
		} else if floors := snapshot.Floors[in.Topic]; floors != nil {
			in.floor = max(in.floor, floors[in.Partition])
		}
	}
	e.shifts.observe(snapshot.Shared)
	t.orders.observe(snapshot.Drain)
}

// adoptProgress takes up the watermarks that the inputs' positions have reached, and reports whether there were any.
func (e *eventTime) adoptProgress() (adopted bool) {
	t := e.task
	for _, in := range t.inputs {
		if in.writers != nil && in.writers.queue.Due(in.position) {
			in.writers.advance(in.position)
			adopted = true
		}
	}
	return adopted
}

// readWatermarkRecord consumes a record that an instance of format version 1 has written, or needs.
func (e *eventTime) readWatermarkRecord(in *input) error {
	t := e.task
	r, err := watermark.ParseRecord(in.head())
	if err != nil {
		return fmt.Errorf("%s: %w", in.TopicPartition, err)
	}
	in.pop()
	if in.writers == nil { // An earlier topology needed it.
		return nil
	}
	in.writers.hear(r)
	in.writers.advance(in.position)
	t.processor.watermarkMoved = true
	return nil
}

// holders is [Task.WatermarkHolders].
func (e *eventTime) holders() (names []string) {
	holders := slices.Clone(e.merger.awaited())
	for _, c := range e.clocks {
		for in := range c.upstream.inputs {
			if w := in.writers; w != nil && w.latest != nil && w.adopted.value < in.time {
				holders = append(holders, w.latest.Slowest...)
			}
		}
	}
	slices.SortFunc(holders, taskid.ID.Compare)
	for _, id := range slices.Compact(holders) {
		names = append(names, id.String())
	}
	if in := e.merger.blockedBy; in != nil && in.writers == nil && in.atOpenTransaction() {
		names = append(names, "an open transaction in "+in.String())
	}
	return names
}

// upstreamOf returns what feeds a step. All steps must have started.
func (e *eventTime) upstreamOf(n *topology.Node) *upstream {
	t := e.task
	if i := slices.IndexFunc(e.upstreams, func(u *upstream) bool { return u.node == n }); i >= 0 {
		return e.upstreams[i]
	}
	u := &upstream{task: t, node: n, drivers: t.config.Layout.DrivingGroups(n)}
	for _, driver := range u.drivers {
		u.groups = append(u.groups, e.merger.groupOf(driver))
		u.repartitioned = u.repartitioned || driver.Repartition != nil
	}
	for _, above := range n.Above() {
		step := t.stepOf(above)
		u.steps = append(u.steps, step)
		u.coalesced = u.coalesced || step.hooks.coalesces
	}
	u.applyShifts()
	e.upstreams = append(e.upstreams, u)
	return u
}
