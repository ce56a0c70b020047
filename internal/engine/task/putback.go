package task

import (
	"errors"
	"math"

	"github.com/millrace/millrace/serde"
)

// Some results must leave before the record that makes them due. If they are more
// than a batch, the input record goes back to the head of its queue, and is
// delivered again once they have left.

// errPutBack unwinds a delivery. It is retryable so that no policy skips the record,
// and so that a task which cannot undo the record replays it carefully.
var errPutBack = serde.Retryable(errors.New("the record waits for the results that it makes due"))

// delivery is the input record in hand.
type delivery struct {
	number int64
	start  mark
	// waitsFor is the backlog that has put the record back, which saw it dated time.
	waitsFor *Backlog
	time     int64
	// untouched says that the record had done nothing by then, so the batch can stay.
	untouched bool
}

// Before shows the clock a record's time, and releases all that is due ahead of the
// record. The step must return an error from it at once.
//
// Only an input record can be put back, and only the first time that it reaches the
// step. For any other, a strict step releases everything now, and one that is not
// lets the record overtake what a batch leaves.
func (b *Backlog) Before(time int64, strict bool, release func() error) error {
	t := b.step.task
	d := &t.delivery
	movable, untouched := t.current != nil && b.delivery != d.number, t.mark() == d.start
	b.delivery = d.number
	b.clock.Observe(time)
	switch {
	case !movable && strict:
		return b.run(math.MaxInt, false, release)
	case !movable:
		return b.Run(release)
	}
	// Undoing a record may cost a replay, which a full step downstream is not worth.
	if err := b.run(b.size, untouched, release); err != nil || !b.cut {
		return err
	}
	d.waitsFor = b
	d.time = time
	d.untouched = untouched
	return errPutBack
}

// putBack undoes the delivery in hand, and leaves its record at the head of its input.
func (t *Task) putBack(in *input) error {
	d := &t.delivery
	if !d.untouched {
		if !t.undo(d.start) {
			return t.recordFailed(in, errPutBack, d.start)
		}
		d.waitsFor.clock.Observe(d.time)
		d.waitsFor.Resume()
	}
	in.prepared = false
	in.activeAt = t.wall
	return nil
}
