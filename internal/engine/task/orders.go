package task

import (
	"cmp"
	"slices"

	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/engine/watermark"
)

// orderState is a task's part in the order in force. See package orders. Only the goroutine that runs the task uses it.
type orderState struct {
	task  *Task
	order *orders.Order
	// token is zero for an order that is not acknowledged.
	token int64
	// stages is nil unless the order is staged.
	stages *orders.Stages
	// phase is that of the latest poll under the order, if there has been one.
	phase orders.Phase
	// wallStoppedAt, unless it is zero, is the wall time beyond which no timer fires.
	wallStoppedAt int64
	// watchesIdleness says that some step has asked whether a user's partition is idle.
	watchesIdleness bool

	// flushed is the answer as of the last flush, which had seen the poll flushedPoll. Sealed is that of the last commit.
	flushed, sealed orders.Ack
	flushedPoll     *watermark.Snapshot
}

func (o *orderState) open(t *Task) {
	o.task = t
	o.order = &orders.Order{}
	for i, offset := range t.config.Offsets {
		ack := orders.ReadAck(offset.Metadata)
		if i > 0 && ack != o.sealed { // An input has been added since.
			o.sealed = orders.Ack{}
			return
		}
		o.sealed = ack
	}
}

// Obey replaces the order in force. The shell must commit whenever [Task.CommitWanted] says so, and must
// not call Process or Tick under [orders.Hold].
func (t *Task) Obey(order *orders.Order) {
	t.readWallClock()
	o := &t.orders
	o.order = order
	o.token = 0
	if order.Mode != orders.Run {
		o.token = order.Token()
	}
	o.stages = nil
	if order.Staged() {
		o.stages = orders.StagesOf(t.config.Layout)
	}
	switch order.Mode {
	case orders.Run:
		o.wallStoppedAt = 0
	case orders.Hold, orders.HoldInput:
		o.stopWall()
	case orders.Drain: // The next poll decides.
	}
	o.phase = orders.Phase{}
	o.flushed = orders.Ack{}
	if t.time.snapshot != nil {
		o.observe(t.time.snapshot.Drain)
	}
	for _, in := range t.inputs {
		if in.Repartition() == nil {
			o.restrict(in)
		}
	}
}

func (o *orderState) restrict(in *input) {
	in.held = o.order.Mode == orders.HoldInput
	switch o.order.Mode {
	case orders.Drain:
		o.task.setBound(in, o.order.Bound[in.TopicPartition])
	case orders.Run, orders.HoldInput:
		o.task.setBound(in, orders.NoBound)
	case orders.Hold: // Nothing is read, and the clocks must not see new records in the last flush.
	}
}

// observe takes in a poll.
func (o *orderState) observe(phase orders.Phase) {
	if o.order.Mode != orders.Drain || phase.Order != o.token {
		o.phase = orders.Phase{}
		return
	}
	o.phase = phase
	if phase.AtBound {
		o.stopWall()
	} else {
		o.wallStoppedAt = 0
	}
}

func (o *orderState) stopWall() { o.wallStoppedAt = cmp.Or(o.wallStoppedAt, o.task.wall) }

func (o *orderState) wallStopped() bool { return o.wallStoppedAt != 0 }

// caughtUp reports whether the latest poll found every topic read.
func (o *orderState) caughtUp() bool { return o.phase.State != 0 }

// untilWallStops returns a tick hook that sees no later wall time than the order allows. A
// step that makes calls keeps the real time, which it needs for its retries and deadlines.
func (s *Step) untilWallStops(hook func() error) func() error {
	t := s.task
	return func() error {
		if !t.orders.wallStopped() || s.hooks.activeCalls != nil {
			return hook()
		}
		defer func(wall int64) { t.wall = wall }(t.wall)
		t.wall = min(t.wall, t.orders.wallStoppedAt)
		return hook()
	}
}

// working reports whether the task has anything left to do with no more input.
func (t *Task) working() bool {
	underWay := func(h hold) bool {
		_, holding := h.oldest()
		return h.working && holding
	}
	return t.waiting() || t.WritingOut() || t.processor.unsettled || t.ActiveCalls() > 0 || t.hooks.backpressured() ||
		slices.ContainsFunc(t.hooks.batches, (*Batches).Behind) ||
		slices.ContainsFunc(t.steps, func(s *Step) bool { return slices.ContainsFunc(s.hooks.holds, underWay) }) ||
		slices.ContainsFunc(t.inputs, func(in *input) bool { return len(in.queue) > 0 }) ||
		slices.ContainsFunc(t.time.clocks, (*Clock).owesStage)
}

// awaitsIdleness reports whether a step may yet release something, once an input that has no more records is found idle.
func (o *orderState) awaitsIdleness() bool {
	idleAfter := o.task.config.Waits.IdleAfter.Milliseconds()
	undecided := func(in *input) bool { return in.Repartition() == nil && !in.cutShort() && in.drainedFor() < idleAfter }
	return o.order.AwaitIdle && o.watchesIdleness && slices.ContainsFunc(o.task.inputs, undecided)
}

// answer runs at the end of each flush, when the clocks have acted on the latest poll.
func (o *orderState) answer() {
	o.flushedPoll = o.task.time.snapshot
	o.flushed = orders.Ack{Order: o.token, StagesLeft: o.phase.Left}
	if o.stages != nil && o.phase.Order == 0 {
		o.flushed.StagesLeft = o.stages.Count(o.order)
	}
	if o.caughtUp() && !o.task.working() && !o.awaitsIdleness() {
		o.flushed.Settled = o.phase.State
	}
}

// answerDue reports whether the last flush has something new to say. That a task is no longer settled
// is not new: whatever has unsettled it has changed the state too, and so voids the old answer.
func (o *orderState) answerDue() bool {
	switch {
	case o.flushed.Order == 0:
		return false
	case o.flushed.Order != o.sealed.Order:
		return true
	}
	return o.flushed.StagesLeft < o.sealed.StagesLeft || o.flushed.Settled != 0 && o.flushed != o.sealed
}

// seal adds the answer to the offsets of a commit.
func (o *orderState) seal(offsets []Offset) {
	o.sealed = o.flushed
	if o.sealed.Order == 0 {
		return
	}
	for i := range offsets {
		offsets[i].Metadata = o.sealed.AddTo(offsets[i].Metadata)
	}
}

// Halted reports whether the task has sealed its answer to [orders.Hold]. It must then be neither flushed nor sealed.
func (t *Task) Halted() bool {
	return t.orders.order.Mode == orders.Hold && t.orders.sealed.Order == t.orders.token
}

// CommitWanted reports whether the order in force cannot wait for the commit interval. Idle says that the task has run out of work.
func (t *Task) CommitWanted(idle bool) bool {
	o := &t.orders
	switch {
	case o.token == 0:
		return false
	case o.sealed.Order != o.token:
		return true
	case o.order.Mode == orders.Hold:
		return false
	case o.order.Mode == orders.HoldInput:
		return idle && t.Changed()
	}
	poll := t.config.Watermarks.Latest()
	if poll != nil && poll != o.flushedPoll && poll.Drain.Order == o.token && poll.Drain.State != 0 {
		return true
	}
	return idle && (o.phase.AtBound || t.atBound()) && t.Changed()
}

// atBound reports whether the task has bounded inputs, and has processed them all.
func (t *Task) atBound() (reached bool) {
	for _, in := range t.inputs {
		if in.bound == orders.NoBound {
			continue
		}
		if in.position < in.bound {
			return false
		}
		reached = true
	}
	return reached
}

// Bound returns the first offset of an input that the task will not process, or [orders.NoBound].
func (t *Task) Bound(index int) int64 { return t.inputs[index].bound }
