package worker

import (
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/runtime/ratelimit"
)

// Inputs reads the partitions that tasks process.
type Inputs interface {
	// Open starts reading at a position. Notify is called when there is more to read.
	Open(tp record.TopicPartition, from cluster.Position, notify func()) fetch.Source
}

// Feeder moves fetched records into a task, one batch an input at a time. It belongs to
// the goroutine that runs the task: a worker's, or a global table's own.
type Feeder struct {
	task   *task.Task
	inputs []*input
	limits *ratelimit.Limits
	// loadingFrom holds where each input of a global table began, until all have caught up.
	loadingFrom []int64
	// redriver is nil for a global table.
	redriver *redriver
}

type input struct {
	source fetch.Source
	// reader is the source under limit, which is nil if there is none.
	reader *throttle.Reader
	limit  *ratelimit.Limit
	// busy says that the task still has the last batch, whose memory the next would reuse.
	busy bool
	done func()
}

// NewFeeder starts fetching at the offsets that the task was made with. Notify is called when there is more to feed.
func NewFeeder(t *task.Task, from []task.Offset, inputs Inputs, limits *ratelimit.Limits, notify func()) *Feeder {
	f := &Feeder{task: t, limits: limits}
	for i, spec := range t.Spec().Inputs {
		in := &input{source: inputs.Open(spec.TopicPartition, cluster.Committed(from[i]).Position(), notify)}
		switch {
		case t.Spec().Subtopology.Global:
			f.loadingFrom = append(f.loadingFrom, t.Position(i))
			in.limit = &limits.Restore
		case spec.Sources[0].Source.Repartition == nil:
			in.limit = &limits.Input
		}
		in.reader = in.limit.Reader(in.source, notify)
		in.done = func() { in.busy = false }
		f.inputs = append(f.inputs, in)
	}
	return f
}

// Close stops fetching.
func (f *Feeder) Close() {
	for _, in := range f.inputs {
		in.source.Close()
	}
	spec := f.task.Spec()
	f.limits.NoteInputLag(spec.ID, 0)
	if spec.Subtopology.Global {
		f.limits.EndRestore(spec.ID)
	}
}

// Observed returns the latest word on an input's end.
func (f *Feeder) Observed(index int) fetch.Observation { return f.inputs[index].source.Observed() }

// Seal is [task.Task.Seal], with the leader epoch of each offset.
func (f *Feeder) Seal() []task.Offset {
	offsets := f.task.Seal()
	for i, in := range f.inputs {
		offsets[i].LeaderEpoch = in.source.EpochAt(offsets[i].At)
	}
	return offsets
}

// TurnRecords is the most that a task handles before the next has its turn.
const TurnRecords = 512

// Turn lets the task handle up to limit records, and reports whether there may be more to do at once.
func (f *Feeder) Turn(limit int, interrupt *atomic.Bool) (bool, error) {
	filled, err := f.fill()
	if err != nil {
		return false, err
	}
	done, err := f.task.Process(limit, interrupt)
	return filled || done > 0, err
}

// fill refills the empty inputs, and reports whether any had something new.
func (f *Feeder) fill() (filled bool, err error) {
	if f.redriver != nil {
		f.redriver.follow(f.limits.Control())
	}
	for i, in := range f.inputs {
		if !in.busy {
			fed, err := f.feed(i)
			if err != nil {
				return filled, err
			}
			filled = filled || fed
		}
	}
	// The ends come last, so that none is older than another input's records.
	f.observeEnds()
	if f.loadingFrom != nil {
		f.reportLoading()
	}
	return filled, nil
}

// observeEnds tells the task where its inputs end. One whose end is older than the records
// of another has none for now, so the task waits for it as for one that lags.
func (f *Feeder) observeEnds() {
	var arrived time.Time
	if len(f.inputs) > 1 && !f.task.Spec().Subtopology.Global {
		for _, in := range f.inputs {
			if at := in.source.ArrivedAt(); at.After(arrived) {
				arrived = at
			}
		}
	}
	for i, in := range f.inputs {
		observed := in.source.ObservedSince(arrived)
		f.task.ObserveEnd(i, task.End{Stable: observed.End, HighWatermark: observed.HighWatermark, At: observed.At})
	}
}

// feed gives an empty input a dead letter or else its next batch, and reports whether there was either.
func (f *Feeder) feed(index int) (bool, error) {
	in := f.inputs[index]
	if f.redriver != nil && f.redriver.waiting(index) {
		f.feedDeadLetter(index)
		return true, nil
	}
	from := in.reader.Position()
	records, ok, err := in.reader.Next()
	if err != nil || !ok {
		return false, err
	}
	in.busy = true
	f.task.Enqueue(index, task.Batch{Records: records, Next: in.reader.Position(), Done: in.done})
	if in.limit != nil {
		in.limit.Count(in.reader.Position() - from)
	}
	return true, nil
}

func (f *Feeder) feedDeadLetter(index int) {
	in := f.inputs[index]
	letter, processed := f.redriver.take(index)
	if letter == nil {
		processed()
		return
	}
	in.busy = true
	done := func() {
		in.busy = false
		processed()
	}
	// A batch of one, so that the input's position never rests at the dead letter's old offset.
	f.task.Enqueue(index, task.Batch{Records: []record.Raw{*letter}, Next: in.reader.Position(), Done: done})
}

// reportLoading counts a global table as a restore until it has read each partition to
// its end. From then on a limit would only make its lookups stale.
func (f *Feeder) reportLoading() {
	progress := meta.RestoreProgress{Task: f.task.Spec().ID}
	loaded := true
	for i, in := range f.inputs {
		end := in.source.Observed().End
		position := in.reader.Position()
		if end >= 0 && position >= end {
			in.reader.Unlimit()
			in.limit = nil
		}
		progress.Done += position - f.loadingFrom[i]
		if in.limit != nil {
			progress.Left += max(0, end-position)
			loaded = false
		}
	}
	f.limits.NoteRestore(progress)
	if loaded {
		f.loadingFrom = nil
	}
}

// reportPositions publishes the progress in users' topics, and returns the task's place in each input.
func (f *Feeder) reportPositions() []inputPosition {
	positions := make([]inputPosition, len(f.inputs))
	var external int64
	for i, in := range f.inputs {
		positions[i] = inputPosition{source: in.source, position: f.task.Position(i), bound: f.task.Bound(i)}
		if in.limit != nil {
			external += positions[i].lag()
		}
	}
	f.limits.NoteInputLag(f.task.Spec().ID, external)
	return positions
}
