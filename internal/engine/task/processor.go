package task

import (
	"slices"
	"sync/atomic"
)

// processor takes a task's input records, one at a time, through its steps. Only the goroutine
// that runs the task uses it. A record leaves its input only once it is wholly handled or skipped.
type processor struct {
	task    *Task
	current delivery
	warmer  warmer
	// heldFrom is the topic that [Step.OnBehalfOf] has named, while its call lasts.
	heldFrom string
	// streamTime is the largest timestamp taken up.
	streamTime int64
	// unsettled is set while the stream-time hooks have yet to see the latest record.
	unsettled bool
	// watermarkMoved is set while the clocks have yet to see the latest watermark.
	watermarkMoved bool
}

// delivery is the current input record.
type delivery struct {
	// input is nil between records.
	input  *input
	number int64
	start  undoMark
	// requeued says that the record is to be undone, and delivered again. If a backlog
	// has asked for that, it is waitsFor, and saw the record dated time.
	requeued bool
	waitsFor *Backlog
	time     int64
	// untouched says that the record had done nothing by then, so the backlog's batch can stay.
	untouched bool
}

// run is [Task.Process].
func (p *processor) run(limit int, interrupt *atomic.Bool) (int, error) {
	t := p.task
	fullAt := t.growth() + t.batchBytes
	for done := range limit {
		if t.time.watermarked && t.time.adoptProgress() {
			p.watermarkMoved = true
		}
		if (p.unsettled || p.watermarkMoved) && !t.waiting() {
			if err := p.settle(); err != nil {
				return done, err
			}
		}
		if t.waiting() || t.hooks.backpressured() || interrupt.Load() || done > 0 && t.growth() >= fullAt {
			return done, nil
		}
		if progressed, err := p.next(); err != nil || !progressed {
			return done, err
		}
	}
	return limit, nil
}

// next handles one record. Inputs merge by timestamp, so an empty input that is known to lag holds up the others.
func (p *processor) next() (progressed bool, err error) {
	t := p.task
	var next *input
	blocked := false
	for _, in := range t.inputs {
		switch {
		case len(in.queue) == 0:
			blocked = blocked || in.lagging() && !t.config.Spec.Subtopology.Global
			continue
		case in.prepared:
		case in.atWatermarkRecord():
			return true, t.time.readWatermarkRecord(in)
		default:
			if err := p.prepare(in); err != nil && in.held { // To skip the record would be to take it.
				in.prepared = false
				return false, nil
			} else if err != nil {
				return true, p.failed(in, err, t.undo.mark())
			}
		}
		if next == nil || in.headTime < next.headTime {
			next = in
		}
	}
	if next == nil || blocked {
		return false, nil
	}
	if next.arrivals != nil {
		next = t.time.merger.pick(next)
	}
	if next == nil || next.held {
		return false, nil
	}
	return true, p.deliver(next)
}

func (p *processor) prepare(in *input) error {
	offset := in.head().Offset
	p.task.activity.offset = offset
	if offset >= in.warmedTo {
		in.warmedTo = p.warmer.warm(in.queue[0].Records)
	}
	if err := in.prepare(); err != nil {
		return err
	}
	return p.task.failures.replay.rejectionOf(Origin{Input: in.index, Offset: offset})
}

func (p *processor) deliver(in *input) error {
	t := p.task
	d, timeBefore := &p.current, p.streamTime
	d.input = in
	d.number++
	d.start = t.undo.begin()
	unweighed := t.scope.UnweighedWrites()
	p.streamTime = max(timeBefore, in.headTime)
	t.scope.Time = in.headTime
	err := in.forward()
	d.input = nil
	if d.requeued {
		p.streamTime = timeBefore
		err = p.requeue(in)
		*d = delivery{number: d.number}
		return err
	}
	if err != nil {
		p.streamTime = timeBefore
		return p.failed(in, err, d.start)
	}
	if t.scope.UnweighedWrites() != unweighed {
		t.commit.storedInput += len(in.head().Value)
	}
	in.time = max(in.time, in.headTime)
	p.unsettled = len(t.hooks.onStreamTime) > 0
	// Were the clocks to catch up only at commits, those would decide what the next record meets.
	p.watermarkMoved = p.watermarkMoved || slices.ContainsFunc(t.time.clocks, (*Clock).heldInTask)
	t.counters.processed++
	p.finish(in)
	return nil
}

func (p *processor) finish(in *input) {
	p.task.failures.retries.finished(recordWork)
	in.activeAt = p.task.wall
	in.pop()
}

func (p *processor) failed(in *input, cause error, start undoMark) error {
	in.prepared = false
	skipped, err := p.task.failures.recordFailed(in, cause, start)
	if skipped {
		p.finish(in)
	}
	return err
}

// requeue undoes the current delivery, and leaves its record at the head of its input.
func (p *processor) requeue(in *input) error {
	d := &p.current
	if !d.untouched {
		if !p.task.undo.rollBack(d.start) {
			return p.failed(in, errRequeue, d.start)
		}
		if d.waitsFor != nil {
			d.waitsFor.clock.Observe(d.time)
			d.waitsFor.Resume()
		}
	}
	in.prepared = false
	in.activeAt = p.task.wall
	return nil
}

// mergeAgain returns the error that sends the current record back to its input, to wait for its turn.
func (p *processor) mergeAgain() error {
	p.current.requeued = true
	return errRequeue
}

// settle lets the clocks and the stream-time hooks catch up.
func (p *processor) settle() error {
	if p.task.WritingOut() {
		return nil
	}
	p.task.time.adoptProgress()
	p.watermarkMoved = false
	if len(p.task.time.clocks) == 0 && !p.unsettled {
		return nil
	}
	return p.task.failures.background(clockWork, p.catchUp)
}

func (p *processor) catchUp() error {
	for _, clock := range p.task.time.clocks {
		if err := clock.catchUp(); err != nil {
			return err
		}
	}
	for _, side := range p.task.time.merger.sides {
		side.noteProgress()
	}
	if p.unsettled {
		if err := runAll(p.task.hooks.onStreamTime); err != nil {
			return err
		}
	}
	p.unsettled = false
	return nil
}
