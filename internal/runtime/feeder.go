package runtime

import (
	"sync/atomic"

	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

// feeder moves fetched records into a task, one batch an input at a time.
type feeder struct {
	task   *task.Task
	inputs []*feed
	pace   *pace
	// loading holds where each input of a global table began, until all have caught up.
	loading []int64
	// redriver is nil for a global table.
	redriver *redriver
}

type feed struct {
	cursor *fetch.Cursor
	// reader is the cursor under the limit of lane, which is nil if it has none.
	reader *throttle.Reader
	lane   *lane
	// busy says that the task still has the cursor's last records.
	busy bool
	done func()
	// letters is nil unless a redrive has had some for the input.
	letters *letterbox
}

func (in *instance) newFeeder(t *task.Task, notify func()) *feeder {
	f := &feeder{task: t, pace: in.pacing()}
	for i, input := range t.Spec().Inputs {
		next := &feed{cursor: in.fetcher.Open(in.catalog.Topics[input.Topic], input.Partition, t.Position(i), notify)}
		switch {
		case t.Spec().Subtopology.Global:
			f.loading = append(f.loading, t.Position(i))
			next.lane = &f.pace.restore
		case input.Sources[0].Source.Repartition == nil:
			next.lane = &f.pace.input
		}
		next.reader = throttle.NewReader(next.cursor, nil, notify)
		if next.lane != nil {
			next.reader = throttle.NewReader(next.cursor, &next.lane.limiter, notify)
		}
		next.done = func() { next.busy = false }
		f.inputs = append(f.inputs, next)
	}
	return f
}

func (f *feeder) close() {
	for _, input := range f.inputs {
		input.cursor.Close()
	}
	f.pace.noteInputLag(f.task.Spec().ID, 0)
	if f.task.Spec().Subtopology.Global {
		f.pace.noteRestore(meta.RestoreProgress{Task: f.task.Spec().ID})
	}
}

// fill refills the empty inputs, and reports whether any had news.
func (f *feeder) fill() (filled bool, err error) {
	if f.redriver != nil && f.redriver.board != f.pace.board.Load() {
		f.followOrders()
	}
	for i, input := range f.inputs {
		if !input.busy && input.letters != nil && f.feedLetter(i) {
			filled = true
		} else if !input.busy {
			from := input.reader.Position()
			records, ok, err := input.reader.Next()
			if err != nil {
				return filled, err
			} else if ok {
				input.busy = true
				filled = true
				f.task.Enqueue(i, task.Batch{Records: records, Next: input.reader.Position(), Done: input.done})
				if input.lane != nil {
					input.lane.done.Add(input.reader.Position() - from)
				}
			}
		}
		if observed := input.cursor.Observed(); observed.End >= 0 {
			f.task.ObserveEnd(i, observed.End, observed.At)
		}
	}
	if f.loading != nil {
		f.noteLoading()
	}
	return filled, nil
}

// noteLoading counts a global table as a restore until it has read each partition to
// its end. From then on a limit would only make its lookups stale.
func (f *feeder) noteLoading() {
	progress, loaded := meta.RestoreProgress{Task: f.task.Spec().ID}, true
	for i, input := range f.inputs {
		end, position := input.cursor.Observed().End, input.reader.Position()
		if end >= 0 && position >= end {
			input.reader.Unlimit()
			input.lane = nil
		}
		progress.Done += position - f.loading[i]
		if input.lane != nil {
			progress.Left += max(0, end-position)
			loaded = false
		}
	}
	f.pace.noteRestore(progress)
	if loaded {
		f.loading = nil
	}
}

// turnRecords is the most that a task handles before the next has its turn.
const turnRecords = 512

// turn lets the task work, and reports whether there may be more to do at once.
func (f *feeder) turn(limit int, interrupt *atomic.Bool) (bool, error) {
	filled, err := f.fill()
	if err != nil {
		return false, err
	}
	done, err := f.task.Process(limit, interrupt)
	return filled || done > 0, err
}

// noteLag publishes the progress in users' topics. It returns the number of offsets,
// in all inputs, that are known and not yet processed.
func (f *feeder) noteLag() (lag int64) {
	var external int64
	for i, input := range f.inputs {
		behind := max(0, input.cursor.Observed().End-f.task.Position(i))
		lag += behind
		if input.lane != nil {
			external += behind
		}
	}
	f.pace.noteInputLag(f.task.Spec().ID, external)
	return lag
}
