package task

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// Behind a repartition topic, time is held back to the slowest task that writes
// the topic. Each writer sends every partition a marker with its progress, after
// its records and in the same transaction.
//
// An idle writer must not hold time for ever, yet it may have crashed since it
// said so, with input piling up. So an idle marker vouches only for the past: it
// lifts its writer to where the others were at its previous idle marker. A
// writer that falls silent holds time again. Nor is a writer ever lifted past a
// result that it holds, which would then be late through no fault of the input.

// markerCost paces markers, whose number is writers times partitions, to about
// ten thousand a second on a topic.
const markerCost = 100 * time.Microsecond

// upstream is what a task knows of the writers of one input.
type upstream struct {
	writers []writer
	// progress is the least of the writers' floors. It is committed; the rest
	// is learnt again from the next markers.
	progress *Int64State
	// peers are the other inputs that feed a step together with this one.
	peers []*input
}

type writer struct {
	last watermark.Record
	// floor is the time that the writer has passed, or has let pass. promised
	// becomes its floor if its next marker is idle too.
	floor, promised int64
	heardAt         int64
	idleMarkers     int64
}

// beacon sends one sink's markers.
type beacon struct {
	step   *Step
	to     *Destination
	inputs []*input
	feeds  []*Step
	// pace is the least time between markers; heartbeat, the most.
	pace, heartbeat int64
	last            watermark.Record
	lastAt          int64
	// idleAt is when the last idle marker was committed, and heard holds each
	// upstream writer's idleMarkers as of then. idling says that one is on its way.
	idleAt int64
	heard  map[*writer]int64
	idling bool
}

const longAgo = math.MinInt64 / 2

func (t *Task) openProgress() error {
	layout := t.config.Layout
	for _, in := range t.inputs {
		if r := in.Sources[0].Source.Repartition; r != nil && r.Watermarked {
			in.upstream = &upstream{
				writers: slices.Repeat([]writer{{floor: record.NoTime, promised: record.NoTime}},
					int(layout.TaskCount(r.Writer.Subtopology))),
				progress: t.numbers.named(r.Name+":progress", record.NoTime),
			}
		}
	}
	for _, s := range t.steps {
		t.clocks = append(t.clocks, s.hooks.clocks...)
		inputs := s.drivingInputs()
		for _, in := range inputs {
			for _, peer := range inputs {
				if u := in.upstream; u != nil && peer != in && !slices.Contains(u.peers, peer) {
					u.peers = append(u.peers, peer)
				}
			}
		}
		if sink := s.Node.Sink; sink != nil && sink.Repartition != nil && sink.Repartition.Watermarked {
			to, err := s.Topic(topology.RepartitionTopic(layout.App, sink.Repartition))
			if err != nil {
				return err
			}
			b := &beacon{step: s, to: to, inputs: inputs, feeds: s.upstreamSteps(), lastAt: longAgo, heard: map[*writer]int64{}}
			if t.config.PaceWatermarks {
				b.pace = (markerCost * time.Duration(to.Partitions) * time.Duration(layout.TaskCount(s.Node.Subtopology))).Milliseconds()
			}
			b.heartbeat = max(min(t.config.IdleAfter, time.Second).Milliseconds(), 4*b.pace)
			t.beacons = append(t.beacons, b)
		}
	}
	for _, c := range t.clocks {
		c.connect()
	}
	t.connectBatches()
	return nil
}

func (t *Task) readMarker(in *input) error {
	m, err := watermark.ParseRecord(in.head())
	if err != nil {
		return fmt.Errorf("%s: %w", in.TopicPartition, err)
	}
	in.pop()
	u := in.upstream
	if u == nil || m.Writer < 0 || int(m.Writer) >= len(u.writers) {
		return nil // An earlier topology had other writers.
	}
	w := &u.writers[m.Writer]
	w.last = m
	w.heardAt = t.wall
	w.floor = max(w.floor, m.Watermark)
	if m.Idle {
		w.idleMarkers++
		w.floor, w.promised = max(w.floor, min(w.promised, m.Held)), in.furthest()
	} else {
		w.promised = record.NoTime
	}
	least := w.floor
	for i := range u.writers {
		least = min(least, u.writers[i].floor)
	}
	if least > u.progress.value {
		t.undo.begin()
		u.progress.Set(least)
		return t.processor.settle()
	}
	return nil
}

// furthest returns the most progress that any writer or peer has made. Nothing
// orders a peer's log against this one, so in a backlog the peer may have been read
// far past the time of the marker in hand, and does not count.
func (in *input) furthest() int64 {
	u, most := in.upstream, int64(record.NoTime)
	for i := range u.writers {
		most = max(most, u.writers[i].floor)
	}
	if len(u.peers) == 0 || in.mayHaveRecords() {
		return most
	}
	for _, peer := range u.peers {
		if peer.upstream != nil {
			most = max(most, peer.upstream.progress.value)
		} else {
			most = max(most, peer.time)
		}
	}
	return most
}

// mayHaveRecords reports whether anything but markers may be left to read.
func (in *input) mayHaveRecords() bool {
	return in.lagging() || slices.ContainsFunc(in.queue, func(batch Batch) bool {
		return slices.ContainsFunc(batch.Records, func(r record.Raw) bool { return !watermark.IsRecord(&r) })
	})
}

// drainedFor returns how long an input is known to have had no record to read.
func (in *input) drainedFor() int64 {
	if len(in.queue) > 0 || in.lagging() {
		return 0
	}
	return max(0, in.emptyAt-in.activeAt)
}

// drained reports whether an input has been without records long enough to be idle.
func (t *Task) drained(in *input) bool { return in.drainedFor() >= t.config.IdleAfter.Milliseconds() }

// quietFor returns how long nothing is known to have moved in or above inputs.
func (t *Task) quietFor(inputs []*input) int64 {
	quiet := t.wall - t.startedAt
	for _, in := range inputs {
		quiet = min(quiet, in.drainedFor())
		if in.upstream != nil {
			for _, w := range in.upstream.writers {
				quiet = min(quiet, w.last.QuietFor, w.heardAt-in.activeAt)
			}
		}
	}
	return max(0, quiet)
}

// Heartbeat makes the next Flush send markers even if none is due.
func (t *Task) Heartbeat() {
	for _, b := range t.beacons {
		b.lastAt = longAgo
	}
}

func (t *Task) sendMarkers() error {
	for _, b := range t.beacons {
		since := t.wall - b.lastAt
		if since < b.pace {
			continue
		}
		m := b.measure()
		// A heartbeat waits for unread markers, which would make the task look busy.
		if m.Watermark <= b.last.Watermark && (since < b.heartbeat || slices.ContainsFunc(b.inputs, hasMarkerNext)) {
			continue
		}
		if m.Idle && (since < b.heartbeat || !b.vouched()) {
			if m.Watermark <= b.last.Watermark && b.lastAt != longAgo {
				continue
			}
			m.Idle = false
		}
		if err := b.send(m); err != nil {
			return err
		}
	}
	return nil
}

func (b *beacon) measure() watermark.Record {
	t := b.step.task
	m := watermark.Record{
		Writer:    t.config.Spec.ID.Partition,
		Watermark: math.MaxInt64,
		Held:      oldestHeld(b.feeds),
		Idle:      !anyDelaying(b.feeds),
	}
	// Plain inputs are merged by timestamp, so the furthest speaks for them all.
	plain, plainIdle := int64(record.NoTime), true
	for _, in := range b.inputs {
		drained := t.drained(in)
		m.Idle = m.Idle && drained
		if in.upstream == nil {
			plainIdle = plainIdle && (drained || isFeedback(in))
			plain = max(plain, in.time)
			continue
		}
		m.Watermark = min(m.Watermark, in.upstream.progress.value)
	}
	if !plainIdle || m.Watermark == math.MaxInt64 {
		m.Watermark = min(m.Watermark, plain)
	}
	m.Watermark = min(m.Watermark, m.Held)
	for w := range b.writers {
		m.Idle = m.Idle && w.last.Idle
		m.Held = min(m.Held, w.last.Held)
	}
	// Windows that an idle timeout here is about to close, or has yet to finish
	// forwarding, must get downstream before a timeout there fires.
	if m.Idle && !anyAwaitsIdle(b.feeds) && !t.hooks.backpressured() {
		m.QuietFor = min(t.quietFor(b.inputs), t.wall-b.step.sentAt)
	}
	return m
}

func hasMarkerNext(in *input) bool { return len(in.queue) > 0 && in.atWatermarkRecord() }

func isFeedback(in *input) bool {
	r := in.Sources[0].Source.Repartition
	return r != nil && r.Feedback
}

// vouched reports whether, since the last idle marker was committed, Kafka has again
// shown every input to be empty, and every writer upstream has again been idle.
// Otherwise a broker out of reach, or a writer that has crashed, would look idle for ever.
func (b *beacon) vouched() bool {
	for w := range b.writers {
		if w.idleMarkers == b.heard[w] {
			return false
		}
	}
	return !b.idling && !slices.ContainsFunc(b.inputs, func(in *input) bool { return in.emptyAt < b.idleAt })
}

func (b *beacon) writers(yield func(*writer) bool) {
	for _, in := range b.inputs {
		for i := 0; in.upstream != nil && i < len(in.upstream.writers); i++ {
			if !yield(&in.upstream.writers[i]) {
				return
			}
		}
	}
}

func (b *beacon) send(m watermark.Record) error {
	t, dataSentAt := b.step.task, b.step.sentAt
	for partition := range b.to.Partitions {
		if err := b.step.Send(b.to, partition, nil, nil, t.wall, m.Headers()); err != nil {
			return err
		}
	}
	b.last = m
	b.lastAt = t.wall
	b.step.sentAt = dataSentAt
	b.idling = b.idling || m.Idle
	return nil
}

// committed starts the wait for new evidence. Readers promise by an idle marker's
// place in the log, and a slow commit puts that long after it was made.
func (b *beacon) committed() {
	if !b.idling {
		return
	}
	b.idleAt = b.step.task.config.Now().UnixMilli()
	b.idling = false
	for w := range b.writers {
		b.heard[w] = w.idleMarkers
	}
}

// WatermarkHolders names the upstream tasks that keep this task's clocks behind the
// records that it has seen.
func (t *Task) WatermarkHolders() (holders []string) {
	for _, in := range t.inputs {
		u := in.upstream
		if u == nil || u.progress.value >= in.time {
			continue
		}
		for i, w := range u.writers {
			if w.floor <= u.progress.value {
				holders = append(holders, fmt.Sprintf("%s_%d", in.Sources[0].Source.Repartition.Writer.Subtopology.Name, i))
			}
		}
	}
	return holders
}

// upstreamSteps returns the steps of this task whose records reach s.
func (s *Step) upstreamSteps() (found []*Step) {
	frontier := []*Step{s}
	for _, candidate := range slices.Backward(s.task.steps[:s.index]) {
		for _, step := range frontier {
			if step.receivesFrom(candidate) {
				frontier = append(frontier, candidate)
				break
			}
		}
	}
	return frontier[1:]
}

func (s *Step) receivesFrom(other *Step) bool {
	for _, edge := range s.Node.Inputs {
		if edge.From == other.Node {
			return true
		}
	}
	return false
}

// drivingInputs returns the inputs whose records reach s.
func (s *Step) drivingInputs() (inputs []*input) {
	for _, in := range s.task.inputs {
		for _, source := range in.Sources {
			if slices.Contains(s.Node.Drivers, source) {
				inputs = append(inputs, in)
				break
			}
		}
	}
	return inputs
}

func anyDelaying(steps []*Step) bool {
	for _, s := range steps {
		if s.hooks.delays {
			if _, holding := s.hooks.oldest(); holding {
				return true
			}
		}
	}
	return false
}
