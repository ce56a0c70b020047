package driver

import (
	"github.com/millrace/millrace/internal/engine/watermark"
)

// poll does what the runtime's poller does, if anything has happened since the last poll, and
// lets the tasks act on it. It reports whether it has polled.
func (d *Driver) poll() bool {
	if d.resolver == nil || d.err != nil || !d.changed && !d.watermarks.Unanswered() {
		return false
	}
	d.changed = false
	poll := watermark.Poll{Stamp: d.watermarks.Stamp(), Wall: d.now.UnixMilli(), Topics: map[string][]watermark.Partition{}}
	for name, count := range d.polled {
		poll.Topics[name] = make([]watermark.Partition, count)
	}
	for _, r := range d.runners[d.globals:] {
		for i, in := range r.spec.Inputs {
			if partitions := poll.Topics[in.Topic]; partitions != nil {
				end := int64(len(d.topic(in.Topic).partitions[in.Partition]))
				partitions[in.Partition] = watermark.Partition{Committed: r.committed[i].At, Metadata: r.committed[i].Metadata, End: end}
			}
		}
	}
	d.watermarks.Publish(d.resolver.Resolve(poll))
	d.each((*runner).followWatermarks)
	return true
}
