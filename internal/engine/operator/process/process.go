// Package process runs users' processors, with their stores, punctuation and timers.
package process

import (
	"errors"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
)

// Runner is one processor in one task.
type Runner struct {
	Step *task.Step

	opened  map[*Store]any
	started bool
	// calling is set inside the user's handlers and callbacks.
	calling  bool
	occasion occasion
	// failed is the call's first failure. The call fails with it even if the user
	// lets it pass, because a forward may have been half done.
	failed error
	// keyInHand is a *heldKey[K] if the processor must keep its keys.
	keyInHand any

	// backlog is nil unless timers or sweeps follow event time. So is clock, unless the processor tracks the watermark.
	clock   *task.Clock
	backlog *task.Backlog
	timers  []eventTimers
	sweeps  []expiry
	watches []*watch
	// around is told the event time of a call before it, and flow.NoTime after.
	around []func(time int64)
	// punctuations counts the processor's schedules.
	punctuations int
	// chain counts the timers that timers have set in the past, since none was due.
	chain int
	// firing holds the time of the timer in hand under its domain, and else flow.NoTime.
	firing map[timequeue.Domain]int64
}

// expiry is an ops.Expiry on event time, whatever its rows.
type expiry interface {
	Sweep(s *task.Step, now int64, batch *task.Batches) error
	Next() int64
}

// occasion is what a call is for.
type occasion int

const (
	// onClock is a wall-clock callback, or no call at all.
	onClock occasion = iota
	onEventTime
	onRecord
)

type heldKey[K any] struct {
	key        K
	null, held bool
}

func (r *Runner) open(spec *spec, start func() error) error {
	r.opened = map[*Store]any{}
	r.firing = map[timequeue.Domain]int64{timequeue.EventTime: record.NoTime, timequeue.WallClock: record.NoTime}
	for _, store := range spec.stores {
		var err error
		r.opened[store], err = store.open(r)
		if err != nil {
			return err
		}
	}
	releases := len(r.timers)+len(r.sweeps) > 0
	if releases || spec.tracksWatermark {
		r.clock = r.Step.Clock(processorClock(r.Step.Node))
	}
	if releases {
		r.backlog = r.Step.Backlog(r.clock, r.releaseDue, func() int64 {
			oldest, _ := r.oldestHeld()
			return oldest
		})
		if r.due() {
			r.backlog.Resume()
		}
	}
	if spec.idleTimeout > 0 || len(r.timers) > 0 {
		r.clock.OnIdle(spec.idleTimeout, r.fireAll)
	}
	if err := r.outcome(task.Protect(start)); err != nil {
		return err
	}
	r.started = true
	if len(r.timers) > 0 {
		r.Step.HoldWatermark(r.oldestHeld)
	}
	return r.checkTimersHandled(spec.stores)
}

// receive runs the handler of a record of either input.
func (r *Runner) receive(time int64, handle func() error) error {
	r.Step.MarkActive()
	if err := r.loadWatched(); err != nil {
		return err
	}
	if r.backlog != nil {
		if err := r.backlog.Before(time, len(r.timers) > 0, r.releaseDue); err != nil {
			return err
		}
	} else if r.clock != nil {
		r.clock.Observe(time)
	}
	if err := r.call(time, onRecord, handle); err != nil {
		return err
	}
	return r.catchUp() // The handler may have set a timer that is already due.
}

func (r *Runner) oldestHeld() (int64, bool) {
	oldest := int64(math.MaxInt64)
	for _, timers := range r.timers {
		if time, holding := timers.earliest(); holding {
			oldest = min(oldest, time)
		}
	}
	return oldest, oldest != math.MaxInt64
}

func (r *Runner) due() bool {
	first, _ := r.oldestHeld()
	return first < r.clock.Now() || slices.ContainsFunc(r.sweeps, func(e expiry) bool { return e.Next() <= r.clock.Now() })
}

// fireAll moves the clock just past the last timer.
func (r *Runner) fireAll() error {
	for _, timers := range r.timers {
		last, found, err := timers.latest()
		if err != nil {
			return err
		}
		if found {
			r.clock.Jump(last + 1)
		}
	}
	return r.catchUp()
}

func (r *Runner) catchUp() error {
	if r.backlog == nil {
		return nil
	}
	return r.backlog.Release()
}

// releaseDue fires the timers before the clock's time. Records of that very time may
// still come, and one of them may be what a timer waits for. Rows expire after
// that, so a timer finds those that were alive at its own time.
func (r *Runner) releaseDue() error {
	if !r.backlog.Behind() {
		r.chain = 0
	}
	for {
		first, found := r.oldestHeld()
		if !found || first >= r.clock.Now() {
			break
		}
		// One time at a go, which keeps the order across the processor's timer stores.
		for _, timers := range r.timers {
			if err := timers.fireThrough(first, r.backlog.Batches); err != nil || r.backlog.Cut() {
				return err
			}
		}
	}
	for _, rows := range r.sweeps {
		if err := rows.Sweep(r.Step, r.clock.Now(), r.backlog.Batches); err != nil {
			return err
		}
	}
	return nil
}

// call runs the user's code, whose writes and results are dated time.
func (r *Runner) call(time int64, occasion occasion, user func() error) error {
	scope := r.Step.Scope()
	outer := scope.Time
	r.Step.MarkActive()
	scope.Time = time
	r.calling = true
	r.occasion = occasion
	if occasion != onClock {
		r.tell(time)
	}
	err := task.Protect(user)
	r.tell(record.NoTime)
	scope.Time = outer
	r.calling = false
	r.occasion = onClock
	return r.outcome(err)
}

func (r *Runner) tell(time int64) {
	for _, hook := range r.around {
		hook(time)
	}
}

func (r *Runner) outcome(err error) error {
	if r.failed != nil {
		err = r.failed
		r.failed = nil
	}
	return err
}

// Fail makes the call in hand fail, whatever it returns.
func (r *Runner) Fail(err error) error {
	if r.failed == nil {
		r.failed = err
	}
	return r.failed
}

// Starting reports whether the processor is still being set up, and fails the
// call in hand if it is not.
func (r *Runner) Starting(method string) bool {
	if r.started {
		_ = r.Fail(errors.New(method + " was called after the processor started: call it in the function that makes the processor"))
	}
	return !r.started
}

// Origin returns the place of the input record behind the record in hand.
func (r *Runner) Origin() (from record.TopicPartition, offset int64, ok bool) {
	if r.occasion != onRecord {
		return from, -1, false
	}
	return r.Step.Origin()
}

// Watermark returns the processor's clock. If it has none, that fails the call in hand.
func (r *Runner) Watermark() int64 {
	if r.clock == nil {
		// No record is to blame, so no policy may skip it.
		_ = r.Fail(fatal.Mark(errors.New("no watermark reaches this processor: give it the option TrackWatermark")))
		return record.NoTime
	}
	return r.clock.Now()
}

// LookupTime returns the time as of which tables are read.
func (r *Runner) LookupTime() int64 {
	if r.occasion != onClock {
		return r.Step.Scope().Time
	}
	return operator.Latest
}

// Resume takes the blame back from another step whose code has run, unless that failed.
func (r *Runner) Resume() {
	if r.failed == nil {
		r.Step.MarkActive()
	}
}

// OnClose runs the user's function when the task closes.
func (r *Runner) OnClose(release func()) {
	r.Step.OnClose(func() {
		// Nothing is left to fail, and a panic must not keep the task from closing.
		_ = task.Protect(func() error {
			release()
			return nil
		})
	})
}

func forwarder[K, V any](r *Runner) func(record.Record[K, V]) error {
	next := task.Forward[record.Record[K, V]](r.Step, 0)
	scope := r.Step.Scope()
	return func(out record.Record[K, V]) error {
		if !r.calling {
			return r.Fail(errors.New("there is nothing in hand to forward for: call Forward from the processor, a punctuation or a timer"))
		}
		if r.failed != nil {
			return r.failed
		}
		time := scope.Time
		if err := r.Step.Redate(time, out.Time); err != nil {
			return r.Fail(err)
		}
		if err := task.Protect(func() error { return next(out) }); err != nil {
			return r.Fail(err)
		}
		scope.Time = time
		r.Resume()
		return nil
	}
}
