package async

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/serde"
)

// Outcome is what a call gives for one record.
type Outcome[V any] struct {
	Value V
	Err   error
}

// call is one run of the user's function, on one record or a batch.
type call[V any] struct {
	shares []share[V]
	// inputs are the shares' records, without the tombstones.
	inputs []*input
	// deadline is the wall time at which the call times out.
	deadline int64
	ctx      context.Context
	cancel   context.CancelCauseFunc
	ended    bool

	// The call's goroutine sets these: an outcome for each input, or an error for all.
	outcomes []Outcome[V]
	err      error
}

// calls runs calls in order for each key. It knows nothing of stores, and is never
// undone: a result may be used again, or not at all. Only the task's goroutine
// changes it, so even timeouts, retries and lingering follow the test driver's clock.
type calls[V any] struct {
	limits
	step *task.Step
	work func(context.Context, []*input) ([]Outcome[V], error)

	// queues has each key that has unfinished records. Its queue is in ready, in resting or in a running call.
	queues         map[string]*keyQueue[V]
	ready, resting []*keyQueue[V]
	running        []*call[V]
	// finished is in order of finishing.
	finished []*pending[V]
	// goroutines includes those of calls that timed out and have yet to return.
	goroutines int
	// lingerTimer asks for a tick when a batch that is not full has waited long enough.
	lingerTimer *time.Timer

	mu       sync.Mutex
	returned []*call[V]
}

func (cs *calls[V]) add(p *pending[V]) {
	if q := cs.queues[string(p.Key)]; q != nil && p.Key != nil {
		q.last.behind = p
		q.last = p
		return
	}
	q := &keyQueue[V]{first: p, last: p}
	if p.Key != nil {
		cs.queues[string(p.Key)] = q
	}
	cs.makeReady(q)
}

// makeReady lets a queue's records be called for. A tombstone only keeps its place among its key's results.
func (cs *calls[V]) makeReady(q *keyQueue[V]) {
	for q.first != nil && q.first.Value == nil {
		cs.finishFirst(q)
	}
	if q.first != nil {
		cs.ready = append(cs.ready, q)
	}
}

func (cs *calls[V]) finishFirst(q *keyQueue[V]) {
	p := q.first
	q.first = p.behind
	p.behind = nil
	cs.finished = append(cs.finished, p)
	if q.first == nil && p.Key != nil {
		delete(cs.queues, string(p.Key))
	}
}

// active counts the calls that will go on without the wall clock's help.
func (cs *calls[V]) active() int {
	if len(cs.running) == 0 && len(cs.ready) > 0 && cs.goroutines >= cs.concurrency {
		return 1 // They wait for a goroutine that has timed out.
	}
	return len(cs.running)
}

// collect takes in the calls that have returned or timed out, and the retries that are due.
func (cs *calls[V]) collect() {
	now := cs.step.Wall()
	cs.mu.Lock()
	returned := cs.returned
	cs.returned = nil
	cs.mu.Unlock()
	if cs.step.Context().Err() != nil {
		return // The errors are those of the task's own end, and its successor calls again.
	}
	for _, c := range returned {
		cs.goroutines--
		if !c.ended {
			cs.end(c, c.outcomes, c.err)
		}
	}
	for _, c := range cs.running {
		if !c.ended && (c.deadline <= now || errors.Is(c.ctx.Err(), context.DeadlineExceeded)) {
			cs.end(c, nil, cs.timedOut())
		}
	}
	cs.running = slices.DeleteFunc(cs.running, func(c *call[V]) bool { return c.ended })
	cs.resting = slices.DeleteFunc(cs.resting, func(q *keyQueue[V]) bool {
		if q.retryAt <= now {
			cs.makeReady(q)
		}
		return q.retryAt <= now
	})
}

// dispatch starts the calls that can start. Stalled says that the step takes no record until a call ends.
func (cs *calls[V]) dispatch(stalled bool) {
	for len(cs.ready) > 0 && cs.goroutines < cs.concurrency && cs.step.Context().Err() == nil {
		next := nextBatch(cs.ready, cs.batch)
		wait := next.oldest + cs.batch.linger.Milliseconds() - cs.step.Wall()
		cannotGrow := stalled && len(cs.running) == 0
		if !next.full && !cannotGrow && wait > 0 {
			cs.wakeAfter(time.Duration(wait) * time.Millisecond)
			return
		}
		clear(cs.ready[:len(next.shares)])
		cs.ready = cs.ready[len(next.shares):]
		cs.start(&call[V]{shares: next.shares, inputs: next.inputs})
	}
}

func (cs *calls[V]) wakeAfter(wait time.Duration) {
	if cs.lingerTimer == nil {
		cs.lingerTimer = time.AfterFunc(wait, cs.wake)
	} else {
		cs.lingerTimer.Reset(wait)
	}
}

func (cs *calls[V]) close() {
	if cs.lingerTimer != nil {
		cs.lingerTimer.Stop()
	}
}

func (cs *calls[V]) timedOut() error {
	return fmt.Errorf("the call did not return within its CallTimeout of %v: %w", cs.timeout, context.DeadlineExceeded)
}

func (cs *calls[V]) start(c *call[V]) {
	ctx, cancel := context.WithCancelCause(cs.step.ContextOf(c.inputs[0].Headers))
	ctx, release := context.WithTimeout(ctx, cs.timeout)
	c.ctx = ctx
	c.cancel = cancel
	c.deadline = cs.step.Now() + cs.timeout.Milliseconds()
	cs.running = append(cs.running, c)
	cs.goroutines++
	go func() {
		// A function that ignores its context must still time out.
		stop := context.AfterFunc(ctx, cs.wake)
		defer func() {
			stop()
			if c.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				c.err = cs.timedOut()
			}
			release()
			cs.mu.Lock()
			cs.returned = append(cs.returned, c)
			cs.mu.Unlock()
			cs.wake()
		}()
		c.err = errors.New("the function ended its goroutine without returning")
		c.err = task.Protect(func() (err error) {
			c.outcomes, err = cs.work(ctx, c.inputs)
			return err
		})
	}()
}

func (cs *calls[V]) wake() {
	if cs.step.Context().Err() == nil {
		cs.step.Wake()
	}
}

// end settles a call's records. Those behind one that is to be tried again are tried again with it,
// so that the service too sees each key's records in order.
func (cs *calls[V]) end(c *call[V], outcomes []Outcome[V], callErr error) {
	c.cancel(callErr)
	c.ended = true
	sharedBy := 1
	if callErr != nil {
		outcomes = slices.Repeat([]Outcome[V]{{Err: callErr}}, len(c.inputs))
		sharedBy = len(c.inputs)
	}
	logged := false
	for _, share := range c.shares {
		q, blocked := share.queue, false
		for _, p := range share.records {
			if p.Value != nil {
				p.outcome = outcomes[0]
				outcomes = outcomes[1:]
			}
			wait, again := cs.retry(p, sharedBy)
			if again && !logged {
				cs.step.WillRetry(p.Offset, wait, p.outcome.Err)
				logged = true
			}
			switch {
			case blocked:
			case again:
				blocked = true
				q.retryAt = cs.step.Wall() + wait.Milliseconds()
			default:
				cs.finishFirst(q)
			}
		}
		if blocked {
			cs.resting = append(cs.resting, q)
		} else {
			cs.makeReady(q)
		}
	}
}

// retry counts a record's failure, if it has failed, and reports whether and when it is tried again.
// An error that several records share is none's last word: any one of them may have caused it.
func (cs *calls[V]) retry(p *pending[V], sharedBy int) (wait time.Duration, again bool) {
	if !p.failed() {
		return 0, false
	}
	outage := serde.IsRetryable(p.outcome.Err)
	if outage || p.failures < cs.retries {
		wait = task.Backoff(cs.backoff, outage, p.failures)
		p.failures++
		return wait, true
	}
	p.batchLimit = (sharedBy + 1) / 2
	return 0, sharedBy > 1
}
