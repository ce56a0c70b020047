package task

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// recordCost paces watermark records, whose number is writers times partitions, to about ten thousand a second on a topic.
const recordCost = 100 * time.Microsecond

// sinkProgress tells the readers of one internal topic what they cannot see from the task's
// offsets: which results it holds back. Only the goroutine that runs the task uses it.
type sinkProgress struct {
	step     *Step
	topic    *topology.Repartition
	upstream *upstream
	// held and pending are nil if no step above the sink can hold a result.
	held, pending *Int64State

	// The rest serves readers of format version 1. sent is the last watermark
	// record, made at wall time sentAt from the poll of stamp sentStamp.
	sent              watermark.Record
	sentAt, sentStamp int64
}

func openSinkProgress(step *Step) *sinkProgress {
	topic := step.Node.Sink.Repartition
	s := &sinkProgress{step: step, topic: topic, upstream: step.task.time.upstreamOf(step.Node)}
	if topic.WriterHolds() {
		// No flush leaves this value, so a task that has never reported commits at once.
		s.held = step.CommittedInt64(topic.HeldNumber(), math.MinInt64)
		s.pending = step.CommittedInt64(topic.PendingNumber(), watermark.PendingNothing)
	}
	return s
}

// report runs at the end of each flush, so that the numbers are committed with the records that they describe.
func (s *sinkProgress) report() error {
	if s.held != nil {
		s.held.Set(s.upstream.held())
		s.pending.Set(s.whatIsPending())
	}
	if snapshot := s.step.task.time.snapshot; snapshot != nil && snapshot.RecordsWanted && s.topic.WatermarkRecords {
		return s.sendRecords(snapshot)
	}
	return nil
}

func (s *sinkProgress) whatIsPending() int64 {
	switch {
	case s.upstream.working():
		return watermark.PendingWork
	case s.upstream.awaitsTimeout():
		return watermark.PendingTimeout
	default:
		return watermark.PendingNothing
	}
}

// sendRecords writes the task's watermark into every partition, if it has moved or a heartbeat is due. A
// reader takes two idle records in a row as proof that the writer is alive, so each needs a poll of its own.
func (s *sinkProgress) sendRecords(snapshot *watermark.Snapshot) error {
	t := s.step.task
	to, err := s.step.Topic(topology.RepartitionTopic(t.config.Layout.App, s.topic))
	if err != nil {
		return err
	}
	records := snapshot.Internal[s.topic].Records
	next := records[s.step.TaskPartition()]
	pace := (recordCost * time.Duration(to.Partitions) * time.Duration(len(records))).Milliseconds()
	heartbeat := max(min(t.config.Waits.IdleAfter, time.Second).Milliseconds(), 4*pace)
	since := t.wall - s.sentAt
	if snapshot.Stamp == s.sentStamp || since < pace || next.Watermark <= s.sent.Watermark && since < heartbeat {
		return nil
	}
	// The poll is older than this commit, whose records must not count as idleness.
	next.Held = min(next.Held, s.upstream.held())
	if !s.upstream.drained() || since < heartbeat {
		next.Idle = false
		next.QuietFor = 0
	}
	for partition := range to.Partitions {
		if err := s.step.Send(to, partition, nil, nil, t.wall, next.Headers()); err != nil {
			return err
		}
	}
	s.sent = next
	s.sentAt = t.wall
	s.sentStamp = snapshot.Stamp
	return nil
}
