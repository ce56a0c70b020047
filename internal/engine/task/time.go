package task

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/watermark"
)

// connectTime joins the inputs, the holds, the clocks and the sinks, once all steps have started.
func (t *Task) connectTime() error {
	for _, in := range t.inputs {
		if r := in.group.Repartition; r != nil && r.Watermarked {
			in.writers = newWriters(t.stepOf(r.Reader).CommittedInt64(r.ProgressNumber(), record.NoTime))
			t.watermarked = true
		}
	}
	for _, s := range t.steps {
		if !s.Node.Holds && len(s.hooks.holds) > 0 {
			return fmt.Errorf("step %s holds the watermark, and its node does not declare that", s.Node.Label())
		}
		if sink := s.Node.Sink; sink != nil && sink.Repartition != nil && sink.Repartition.Watermarked {
			t.sinks = append(t.sinks, openSinkProgress(s))
		}
		t.clocks = append(t.clocks, s.hooks.clocks...)
	}
	for _, sink := range t.sinks {
		for in := range sink.upstream.inputs {
			// Until its start is committed, a partition whose log has been emptied would seem to lag.
			in.consumed = in.position > 0 && t.config.Offsets[in.index].Metadata == ""
		}
	}
	for _, c := range t.clocks {
		c.connect()
	}
	t.merger.connectLookups()
	if merges := len(t.inputs) > 1 || len(t.merger.sides) > 0; merges && !t.config.Spec.Subtopology.Global {
		for _, in := range t.inputs {
			in.arrivals = &watermark.Arrivals{}
		}
	}
	t.connectBatches()
	return nil
}

// readSnapshot takes in the latest poll, if it is new.
func (t *Task) readSnapshot() {
	snapshot := t.config.Watermarks.Latest()
	if snapshot == t.snapshot {
		return
	}
	t.snapshot = snapshot
	for _, in := range t.inputs {
		if in.writers != nil {
			in.writers.observe(snapshot.Internal[in.group.Repartition], in.Partition)
		} else if floors := snapshot.Floors[in.Topic]; floors != nil {
			in.floor = max(in.floor, floors[in.Partition])
		}
	}
	t.shifts.observe(snapshot.Shared)
}

// adoptProgress takes up the watermarks that the inputs' positions have reached, and reports whether there were any.
func (t *Task) adoptProgress() (adopted bool) {
	for _, in := range t.inputs {
		if in.writers != nil && in.writers.queue.Due(in.position) {
			in.writers.advance(in.position)
			adopted = true
		}
	}
	return adopted
}

// readWatermarkRecord consumes a record that an instance of format version 1 has written, or needs.
func (t *Task) readWatermarkRecord(in *input) error {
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

// WatermarkHolders names the upstream tasks that a record waits for, or that keep
// this task's clocks behind the records which it has seen. It also names an open transaction that a record waits for.
func (t *Task) WatermarkHolders() (names []string) {
	holders := slices.Clone(t.merger.awaited())
	for _, c := range t.clocks {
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
	if in := t.merger.blockedBy; in != nil && in.writers == nil && in.atOpenTransaction() {
		names = append(names, "an open transaction in "+in.TopicPartition.String())
	}
	return names
}
