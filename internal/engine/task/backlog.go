package task

import (
	"errors"
	"math"
	"slices"

	"github.com/millrace/millrace/serde"
)

// backlogRows bounds the results that leave a [Backlog] at once.
const backlogRows = 10_000

// largestBatch is the most bytes that a batch adds to a task's memory. The shell may ask for less.
const largestBatch = 8 << 20

// Batches paces what a step releases, so that the task can commit in between. A batch ends
// at its size in results or in bytes, or as soon as a step downstream in the task is full.
// A tick follows when the next one can start.
//
// The task measures the bytes itself: the output, store writes and cached rows of the step
// and of all downstream. A batch may be empty, so a step must be able to stop before any
// result, and to go on from there after a commit and a restart.
type Batches struct {
	step *Step
	size int
	// below reports, for each step downstream that can be full, whether it is.
	below []func() bool
	// behind is 1 from a batch that is cut short until one that is not.
	behind *Int64State

	// The rest is about the batch in progress.
	left int
	// fullAt is the task's growth at which the batch ends.
	fullAt      int
	yields, cut bool
}

// batchLimit bounds one batch.
type batchLimit struct {
	rows, bytes int
	// yields ends it when a step downstream is full.
	yields bool
}

// Batches returns a pacer for work that the step does on each tick.
func (s *Step) Batches(size int) *Batches {
	b := &Batches{step: s, size: size, behind: s.LocalInt64(0)}
	s.task.hooks.batches = append(s.task.hooks.batches, b)
	return b
}

// Run runs one batch. Release must ask [Batches.Take] before each result.
func (b *Batches) Run(release func() error) error { return b.run(b.usualLimit(), release) }

func (b *Batches) usualLimit() batchLimit {
	return batchLimit{rows: b.size, bytes: b.step.task.batchBytes, yields: true}
}

func (b *Batches) run(limit batchLimit, release func() error) error {
	b.left = limit.rows
	b.fullAt = b.step.task.growth() + limit.bytes
	b.yields = limit.yields
	b.cut = false
	if err := release(); err != nil {
		return err
	}
	if b.cut {
		b.Resume()
	} else {
		b.behind.Set(0)
	}
	return nil
}

// Take reports whether the batch has room for one more result. No is final.
func (b *Batches) Take() bool {
	b.cut = b.cut || b.left == 0 || b.step.task.growth() >= b.fullAt || b.yields && b.blocked()
	b.left--
	return !b.cut
}

// Cut reports whether the batch in progress has refused a result.
func (b *Batches) Cut() bool { return b.cut }

// Behind reports whether results that are due are waiting for a later batch.
func (b *Batches) Behind() bool { return b.behind.value == 1 }

// Resume says that results are due, as they may be when a step starts.
func (b *Batches) Resume() {
	b.behind.Set(1)
	b.wake()
}

func (b *Batches) wake() {
	if b.Behind() && !b.blocked() {
		b.step.Wake()
	}
}

func (b *Batches) blocked() bool {
	return slices.ContainsFunc(b.below, func(full func() bool) bool { return full() })
}

// FanOut is [Batches] for results that must all leave before the task's next record. While it is behind,
// the task takes no record, and time stands still downstream, in this task too. Release passes on what is
// left, and oldest returns a lower bound of its timestamps. A step may have one, or else a [Backlog].
func (s *Step) FanOut(release func() error, oldest func() int64) *Batches {
	b := s.Batches(backlogRows)
	s.HoldWatermarkAndIdle(func() (int64, bool) {
		if !b.Behind() {
			return math.MaxInt64, false
		}
		return oldest(), true
	})
	s.PauseWhile(b.Behind)
	s.OnTick(func() error {
		if !b.Behind() {
			return nil
		}
		return b.Run(release)
	})
	return b
}

// SharesGroupWithVersion1 reports whether an instance of the first release was in the group at the latest poll.
// Such an instance may be the task's next owner, and knows only the unfinished work that it could leave itself.
func (s *Step) SharesGroupWithVersion1() bool {
	snapshot := s.task.time.snapshot
	return snapshot != nil && snapshot.RecordsWanted
}

// Backlog is a [Step.FanOut] for results that fall due on event time.
type Backlog struct {
	*Batches
	clock   *Clock
	release func() error
	// delivery is the last of the task's deliveries to have reached the step.
	delivery int64
}

// Backlog returns the step's backlog, of which it may have one. Release passes on what
// is due by clock, and oldest returns a lower bound of the timestamps of what is left.
func (s *Step) Backlog(clock *Clock, release func() error, oldest func() int64) *Backlog {
	b := &Backlog{Batches: s.FanOut(release, oldest), clock: clock, release: release}
	clock.OnAdvance(b.Release)
	return b
}

// Release starts on what is due.
func (b *Backlog) Release() error { return b.Run(b.release) }

// Run is Release with a function of the caller's. Once the backlog is behind it does
// nothing, or each record of a flush would bring a batch of its own.
func (b *Backlog) Run(release func() error) error {
	if b.Behind() {
		return nil
	}
	return b.Batches.Run(release)
}

// Some results must leave before the record that makes them due. If they are more
// than a batch, the input record goes back to the head of its queue, and is
// delivered again once they have left.

// errRequeue unwinds a delivery. It is retryable so that no policy skips the record,
// and so that a task which cannot undo the record replays it in write-through mode.
var errRequeue = serde.Retryable(errors.New("the record must wait, and is delivered again"))

// Before shows the clock a record's time, and releases all that is due ahead of the
// record. The step must return an error from it at once.
//
// Only an input record can be requeued, and only the first time that it reaches the
// step. For any other, a strict step releases everything now, and one that is not
// lets the record overtake what a batch leaves.
func (b *Backlog) Before(time int64, strict bool, release func() error) error {
	t := b.step.task
	d := &t.processor.current
	movable, untouched := d.input != nil && b.delivery != d.number, t.undo.mark() == d.start
	b.delivery = d.number
	b.clock.Observe(time)
	switch {
	case !movable && strict:
		return b.run(batchLimit{rows: math.MaxInt, bytes: math.MaxInt / 2}, release)
	case !movable && b.Behind():
		return nil
	case !movable:
		return b.run(batchLimit{rows: b.size, bytes: largestBatch, yields: true}, release)
	}
	limit := b.usualLimit()
	if !untouched {
		// Undoing a record may cost a replay, which neither a full step downstream nor a smaller commit is worth.
		limit = batchLimit{rows: b.size, bytes: largestBatch}
	}
	if err := b.run(limit, release); err != nil || !b.cut {
		return err
	}
	d.requeued = true
	d.waitsFor = b
	d.time = time
	d.untouched = untouched
	return errRequeue
}

// connectBatches runs once all steps have started.
func (t *Task) connectBatches() {
	for _, s := range t.steps {
		if s.hooks.full == nil {
			continue
		}
		above := s.Node.Above()
		for _, b := range t.hooks.batches {
			if slices.Contains(above, b.step.Node) {
				b.below = append(b.below, s.hooks.full)
			}
		}
	}
}
