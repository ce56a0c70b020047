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

// call is the work on one pending record.
type call[R any] struct {
	input
	number int64
	// behind is the next call of the same key.
	behind *call[R]

	failures int
	// at is the wall time at which a running call times out, or a resting one is tried again.
	at      int64
	attempt *attempt[R]
	result  R
	err     error
}

// attempt is one run of the user's function. Its goroutine sets result and err.
type attempt[R any] struct {
	call   *call[R]
	ctx    context.Context
	cancel context.CancelCauseFunc
	result R
	err    error
}

// limits are a step's options, settled.
type limits struct {
	concurrency, retries int
	timeout, backoff     time.Duration
}

// calls runs calls in order for each key. It knows nothing of stores, and is never
// undone: a result may be used again, or not at all. Only the task's goroutine
// changes it, so even timeouts and retries follow the test driver's clock.
type calls[R any] struct {
	limits
	step *task.Step
	work func(context.Context, *input) (R, error)

	// last holds the latest unfinished call of each key.
	last                    map[string]*call[R]
	ready, running, resting []*call[R]
	// finished is in order of finishing.
	finished []*call[R]
	// goroutines includes those of attempts that timed out and have yet to return.
	goroutines int

	mu       sync.Mutex
	returned []*attempt[R]
}

func (cs *calls[R]) add(c *call[R]) {
	if c.Key != nil {
		ahead := cs.last[string(c.Key)]
		cs.last[string(c.Key)] = c
		if ahead != nil {
			ahead.behind = c
			return
		}
	}
	cs.ready = append(cs.ready, c)
}

// active counts the calls that will go on without the wall clock's help.
func (cs *calls[R]) active() int {
	if len(cs.running) == 0 && len(cs.ready) > 0 {
		return 1 // They wait for a goroutine that has timed out.
	}
	return len(cs.running)
}

// advance takes in what has happened, and starts what can start.
func (cs *calls[R]) advance() {
	now := cs.step.Wall()
	cs.mu.Lock()
	returned := cs.returned
	cs.returned = nil
	cs.mu.Unlock()
	if cs.step.Context().Err() != nil {
		return // The errors are those of the task's own end, and its successor calls again.
	}
	for _, a := range returned {
		cs.goroutines--
		if a.call.attempt == a {
			cs.ended(a.call, a.result, a.err)
		}
	}
	for _, c := range cs.running {
		if c.attempt != nil && (c.at <= now || errors.Is(c.attempt.ctx.Err(), context.DeadlineExceeded)) {
			cs.ended(c, *new(R), cs.timedOut())
		}
	}
	cs.running = slices.DeleteFunc(cs.running, func(c *call[R]) bool { return c.attempt == nil })
	cs.resting = slices.DeleteFunc(cs.resting, func(c *call[R]) bool {
		if c.at <= now {
			cs.ready = append(cs.ready, c)
		}
		return c.at <= now
	})
	for len(cs.ready) > 0 && (cs.goroutines < cs.concurrency || cs.ready[0].Value == nil) {
		c := cs.ready[0]
		cs.ready[0], cs.ready = nil, cs.ready[1:]
		if c.Value == nil {
			cs.finish(c) // A tombstone only keeps its place among its key's results.
		} else {
			cs.start(c)
		}
	}
}

func (cs *calls[R]) timedOut() error {
	return fmt.Errorf("the call did not return within its CallTimeout of %v: %w", cs.timeout, context.DeadlineExceeded)
}

func (cs *calls[R]) start(c *call[R]) {
	ctx, cancel := context.WithCancelCause(cs.step.ContextOf(c.Headers))
	ctx, release := context.WithTimeout(ctx, cs.timeout)
	a := &attempt[R]{call: c, ctx: ctx, cancel: cancel}
	c.at = cs.step.Now() + cs.timeout.Milliseconds()
	c.attempt = a
	cs.running = append(cs.running, c)
	cs.goroutines++
	go func() {
		// A function that ignores its context must still time out.
		stop := context.AfterFunc(ctx, cs.wake)
		defer func() {
			stop()
			if a.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				a.err = cs.timedOut()
			}
			release()
			cs.mu.Lock()
			cs.returned = append(cs.returned, a)
			cs.mu.Unlock()
			cs.wake()
		}()
		a.err = errors.New("the function ended its goroutine without returning")
		a.err = task.Protect(func() (err error) {
			a.result, err = cs.work(ctx, &c.input)
			return err
		})
	}()
}

func (cs *calls[R]) wake() {
	if cs.step.Context().Err() == nil {
		cs.step.Wake()
	}
}

func (cs *calls[R]) ended(c *call[R], result R, err error) {
	c.attempt.cancel(err)
	c.attempt = nil
	c.result = result
	c.err = err
	outage := serde.IsRetryable(err)
	if err == nil || !outage && c.failures >= cs.retries {
		cs.finish(c)
		return
	}
	wait := task.Backoff(cs.backoff, outage, c.failures)
	cs.step.WillRetry(c.Offset, wait, err)
	c.failures++
	c.at = cs.step.Wall() + wait.Milliseconds()
	cs.resting = append(cs.resting, c)
}

func (cs *calls[R]) finish(c *call[R]) {
	cs.finished = append(cs.finished, c)
	if c.behind != nil {
		cs.ready = append(cs.ready, c.behind)
		c.behind = nil
	} else if c.Key != nil {
		delete(cs.last, string(c.Key))
	}
}
