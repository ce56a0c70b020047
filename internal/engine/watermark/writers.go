package watermark

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/topology"
)

// maxNamed bounds the tasks that a snapshot names as holding one topic back.
const maxNamed = 8

// topicWriters works out the progress of one internal topic from that of the tasks which write it.
type topicWriters struct {
	resolver *Resolver
	topic    *topology.Repartition
	// name is the topic's real name.
	name    string
	commits *commits
	// drivers are the inputs whose records reach the topic.
	drivers []*topology.InputGroup
	holds   bool
	// clocks and shifts are the places, among the shared numbers, of what the holding steps
	// above the sink have seen, and of the shifts that the steps above it have learnt.
	clocks, shifts []int
	// alone says that the topic's records never meet those of another path.
	alone bool
	tasks []writer
}

// writer is one task that writes the topic.
type writer struct {
	Progress
	// unreported says that the task holds results, and runs format version 1.
	unreported bool
	// slowInput and awaitedInput are the internal topics, if any, that keep Watermark and CaughtUp back.
	slowInput, awaitedInput *topology.Repartition
	// hold changes whenever the held results come nearer to their release, as it last did at holdMovedAt.
	hold        [3]int64
	holdMovedAt int64
}

func newTopicWriters(r *Resolver, topic *topology.Repartition, commits *commits) *topicWriters {
	sink := topic.Writer
	w := &topicWriters{
		resolver: r, topic: topic, name: topology.RepartitionTopic(r.layout.App, topic),
		commits: commits, drivers: r.layout.DrivingGroups(sink),
		holds: topic.WriterHolds(), alone: staysAlone(topic),
		tasks: make([]writer, r.layout.TaskCount(sink.Subtopology)),
	}
	for _, n := range sink.Above() {
		for i, number := range commits.shared {
			switch {
			case number == n.ShiftNumber:
				w.shifts = append(w.shifts, i)
			case n.Holds && slices.Contains(n.Numbers, number):
				w.clocks = append(w.clocks, i)
			}
		}
	}
	return w
}

func staysAlone(topic *topology.Repartition) bool {
	for _, n := range topic.Reader.Subtopology.Nodes {
		switch {
		case !slices.Contains(n.Drivers, topic.Reader):
		case len(n.Drivers) > 1:
			return false
		case n.Sink != nil && n.Sink.Repartition != nil && !staysAlone(n.Sink.Repartition):
			return false
		}
	}
	return true
}

// resolve returns the topic's progress, and passes it on to the topic's readers.
func (w *topicWriters) resolve(poll Poll, s *Snapshot) *Topic {
	sink := w.topic.Writer
	learnt := func(n *topology.Node) int64 {
		if by, found := s.Shared[n.ShiftNumber]; found {
			return by
		}
		return ShiftUnknown
	}
	shift, _ := PathsTo(sink, learnt).From(sink.Drivers)
	trusted, _ := PathsTo(sink, func(n *topology.Node) int64 { return Trusted(learnt(n), s.Shared[n.ShiftCount]) }).From(sink.Drivers)
	offsets := OffsetsOf(w.resolver.layout, sink.Subtopology, learnt)
	topic := &Topic{Progress: finished(poll)}
	allLearn := true
	for i := range w.tasks {
		committed := w.commits.tasks[i]
		task := &w.tasks[i]
		stalled := w.readInputs(task, i, offsets, poll)
		task.Watermark = Add(task.Watermark, trusted.Min)
		if !w.topic.SameWindows {
			task.BeforeHolds = task.Watermark
		}
		task.Held = Add(task.Held, shift.Min)
		task.Ahead = max(0, task.Ahead+shift.Max)
		task.Oldest = Add(task.Oldest, shift.Min)
		task.unreported = false
		if w.holds && !stalled {
			w.readHolds(task, committed, poll, s)
		}
		if task.unreported {
			topic.Progress.Unreported = append(topic.Progress.Unreported, int32(i))
		}
		if len(w.shifts) > 0 && committed.exists {
			allLearn = allLearn && committed.shared[w.shifts[0]].found // Format version 1 does not.
		}
		topic.Progress.limit(task.Progress)
	}
	topic.Progress.Approximate = topic.Progress.Approximate || !shift.Exact()
	if !shift.Known && allLearn && w.alone {
		// No record has come through yet, so nothing waits. The first may be far older than the input.
		topic.Progress.Watermark = record.NoTime
		topic.Progress.BeforeHolds = record.NoTime
	}
	if len(topic.Progress.Unreported) > 0 {
		topic.Progress.BeforeHolds = record.NoTime // Oldest does not cover what they hold.
	}
	if !poll.RecordsWanted { // Watermark records would never let the topic be quiet.
		// Writers also send on the wall clock, with no input.
		topic.Progress.QuietFor = min(topic.Progress.QuietFor, poll.Wall-w.grewAt())
	}
	w.nameHolders(topic, s)
	if poll.RecordsWanted && w.topic.WatermarkRecords {
		topic.Records = w.records()
	}
	w.passOn(topic, poll)
	return topic
}

// grewAt returns the wall time of the last poll that showed a new record in any partition of the topic.
func (w *topicWriters) grewAt() (at int64) {
	for i := range w.resolver.partitions[w.name] {
		at = max(at, w.resolver.partitions[w.name][i].grewAt)
	}
	return at
}

// readInputs sets a task's progress to that of its inputs, and reports whether it has stalled on one.
func (w *topicWriters) readInputs(task *writer, index int, offsets MergeOffsets, poll Poll) (stalled bool) {
	task.Progress = finished(poll)
	task.slowInput = nil
	task.awaitedInput = nil
	latest := func(group *topology.InputGroup) int64 {
		latest := int64(record.NoTime)
		for p := range w.partitionsOf(group, index) {
			if group.Repartition != nil {
				return p.progress.InInputTime(p.time)
			}
			latest = max(latest, p.time)
		}
		return latest
	}
	for _, group := range w.drivers {
		for p := range w.partitionsOf(group, index) {
			input := p.progress
			if group.Repartition == nil {
				input.Watermark = max(p.floor, offsets.MergedTime(group, w.drivers, latest))
			} else if adopted, found := w.commits.tasks[index].numbers.Get(group.Repartition.ProgressNumber()); found {
				input.Watermark = max(input.Watermark, adopted)
			}
			upstream := group.Repartition
			if p.lags() { // Then the task itself is what is slow.
				upstream = nil
			}
			if input.Watermark < task.Watermark {
				task.slowInput = upstream
			}
			if input.CaughtUp < task.CaughtUp || input.CaughtUp == task.CaughtUp && input.Held < task.Held {
				task.awaitedInput = upstream
			}
			task.limit(input)
			stalled = stalled || p.stalled
		}
	}
	return stalled
}

func (w *topicWriters) partitionsOf(group *topology.InputGroup, task int) func(func(*partition) bool) {
	return func(yield func(*partition) bool) {
		for _, topic := range group.Topics {
			partitions := w.resolver.partitions[topic]
			if task < len(partitions) && !yield(&partitions[task]) {
				return
			}
		}
	}
}

// readHolds keeps a task's progress back to the results that it holds.
func (w *topicWriters) readHolds(task *writer, committed commit, poll Poll, s *Snapshot) {
	held, reported := committed.numbers.Get(w.topic.HeldNumber())
	if !reported {
		// Without a commit it has no state either. Otherwise the commit is of format version 1.
		task.unreported = w.topic.WatermarkRecords && committed.exists
		return
	}
	pending := committed.numbers.Value(w.topic.PendingNumber())
	if pending != PendingNothing {
		task.QuietFor = 0
	}
	if pending == PendingWork {
		s.Settled = false
	}
	seen := int64(record.NoTime)
	for _, clock := range w.clocks {
		seen = max(seen, committed.shared[clock].value)
	}
	hold := [3]int64{held, seen, min(seen, task.Watermark)}
	if hold != task.hold || pending == PendingWork {
		task.hold = hold
		task.holdMovedAt = poll.Wall
	}
	if held < task.Watermark {
		task.Watermark = held
		task.slowInput = nil
	}
	task.Oldest = min(task.Oldest, held)
	// A stream that waited for the rows which a quiet table holds back could wait for ever.
	if poll.Wall-task.holdMovedAt < w.resolver.idleAfter && held < task.Held {
		task.Held = held
		task.awaitedInput = nil
	}
}

// nameHolders names the tasks that keep the topic back. For one that only waits itself, it names the cause.
func (w *topicWriters) nameHolders(topic *Topic, s *Snapshot) {
	add := func(list []taskid.ID, ids ...taskid.ID) []taskid.ID {
		for _, id := range ids {
			if len(list) < maxNamed && !slices.Contains(list, id) {
				list = append(list, id)
			}
		}
		return list
	}
	least := topic.Progress
	for i := range w.tasks {
		task := &w.tasks[i]
		id := taskid.ID{Subtopology: w.topic.Writer.Subtopology.Name, Partition: int32(i)}
		switch {
		case task.Watermark > least.Watermark && !task.unreported:
		case task.slowInput != nil:
			topic.Slowest = add(topic.Slowest, s.Internal[task.slowInput].Slowest...)
		default:
			topic.Slowest = add(topic.Slowest, id)
		}
		behind := least.CaughtUp < s.Stamp && task.CaughtUp == least.CaughtUp
		holding := least.Held < Unbounded && task.Held == least.Held
		switch {
		case !behind && !holding:
		case task.awaitedInput != nil:
			topic.Awaited = add(topic.Awaited, s.Internal[task.awaitedInput].Awaited...)
		default:
			topic.Awaited = add(topic.Awaited, id)
		}
	}
}

func (w *topicWriters) records() []Record {
	records := make([]Record, len(w.tasks))
	for i, task := range w.tasks {
		records[i] = Record{Writer: int32(i), Watermark: task.Watermark, Held: task.Oldest, Idle: task.QuietFor >= w.resolver.idleAfter}
		if records[i].Idle {
			records[i].QuietFor = task.QuietFor
		}
	}
	return records
}

// passOn notes the topic's progress at each of its ends, for the tasks that read it and write further topics.
func (w *topicWriters) passOn(topic *Topic, poll Poll) {
	atEnd := topic.Progress
	if len(atEnd.Unreported) > 0 {
		atEnd.Watermark = record.NoTime // Only its readers can tell, and they commit what they find.
	}
	partitions := w.resolver.partitions[w.name]
	topic.Ends = make([]int64, len(partitions))
	for i := range partitions {
		p := &partitions[i]
		topic.Ends[i] = p.End
		p.advance(&atEnd)
		if !poll.RecordsWanted {
			// A reader that is behind has the progress of an earlier poll, when all may have been quiet.
			p.progress.QuietFor = min(p.progress.QuietFor, poll.Wall-p.busyAt)
		}
	}
}
