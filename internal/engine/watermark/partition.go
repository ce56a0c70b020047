package watermark

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/orders"
)

// partition is what a resolver remembers of one input partition of one task.
type partition struct {
	Partition
	// newMetadata says that the last poll changed Metadata, and time is the partition time in it.
	newMetadata bool
	time        int64
	// These are the wall times of the last polls at which the end had moved, at which the task had
	// anything to read, at which it had nothing to read, and at which it had committed more.
	grewAt, busyAt, drainedAt, readAt int64
	// stalled says that the task has been waited for long enough.
	stalled bool
	// bound is the first offset that the task is not to process.
	bound int64
	// floor is the time that a partition of a user's topic has let pass while idle.
	floor int64
	// history holds the progress at the ends that earlier polls saw, and progress is that at Committed.
	history  Queue
	progress Progress
}

func newPartition(wall int64) partition {
	return partition{
		time: record.NoTime, floor: record.NoTime, bound: orders.NoBound, grewAt: wall, busyAt: wall, drainedAt: wall, readAt: wall,
	}
}

func (p *partition) restartWaits(wall int64) {
	p.grewAt = wall
	p.busyAt = wall
	p.readAt = wall
}

// update takes in a poll, and reports whether it shows any change.
func (p *partition) update(seen Partition, wall int64) (changed bool) {
	switch {
	case seen.End >= p.End:
	case p.LeaderEpoch.Known && seen.LeaderEpoch.Wire() > p.LeaderEpoch.Number:
		// A new leader gives no end until it has its predecessor's (KIP-207), so the log has been truncated.
		p.history.ahead = nil
	default:
		// A leader that has yet to learn of its successor can answer with an old high watermark. This covers all but the newest records.
		seen.End = p.End
		seen.LeaderEpoch = p.LeaderEpoch
	}
	before := p.Partition
	p.Partition = seen
	p.newMetadata = seen.Metadata != before.Metadata
	if seen.End != before.End {
		p.grewAt = wall
	}
	if p.lags() || seen.End != before.End || seen.Committed != before.Committed {
		p.busyAt = wall
	}
	if before.Committed >= min(before.End, p.bound) {
		p.drainedAt = wall
	}
	if seen.Committed != before.Committed {
		p.readAt = wall
	}
	return seen != before
}

// markStalled finds the inputs of one task that it has left unread for too long. While it
// reads any of them it has not stalled: the records of the others may just be later.
func markStalled(inputs []*partition, wall, maxWait int64) {
	var readAt int64
	for _, p := range inputs {
		readAt = max(readAt, p.readAt)
	}
	for _, p := range inputs {
		p.stalled = p.Committed < p.boundedEnd() && wall-max(readAt, p.drainedAt) >= maxWait
	}
}

func (p *partition) lags() bool { return p.Committed < p.End }

// idle reports whether the partition has had no record for a period, and has none waiting.
func (p *partition) idle(wall, period int64) bool {
	return p.stalled || !p.lags() && wall-p.grewAt >= period
}

// advance notes the progress at the partition's end, and finds how far its task has come.
func (p *partition) advance(atEnd *Progress) {
	p.history.Push(p.boundedEnd(), atEnd)
	p.progress = p.history.Advance(p.Committed)
	if p.stalled {
		p.progress = *atEnd
	}
	p.progress.QuietFor = min(p.progress.QuietFor, atEnd.QuietFor)
}
