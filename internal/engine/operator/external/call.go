package external

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/serde"
)

// call is one use of a sink, on a goroutine of its own.
type call struct {
	// done is closed once the goroutine has set err and timedOut.
	done     chan struct{}
	err      error
	timedOut bool
}

// startCall runs work, and then wakes the task. Work that fails after its timeout has met an outage.
func startCall(step *task.Step, timeout time.Duration, work func(context.Context) error) *call {
	c := &call{done: make(chan struct{})}
	taskCtx := step.Context()
	ctx, cancel := context.WithTimeout(taskCtx, timeout)
	go func() {
		defer func() {
			c.timedOut = c.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)
			if c.timedOut {
				c.err = serde.Retryable(fmt.Errorf("the sink did not answer within its CallTimeout of %v: %w", timeout, c.err))
			}
			cancel()
			close(c.done)
			if taskCtx.Err() == nil {
				step.Wake()
			}
		}()
		c.err = errors.New("the sink ended its goroutine without returning")
		c.err = task.Protect(func() error { return work(ctx) })
	}()
	return c
}

func (c *call) returned() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// closeWait is how long a closing task waits for its sink. One that honours its context is closed by
// then, and one that hangs must not hold up a rebalance or a shutdown.
const closeWait = 100 * time.Millisecond

// closeAfter closes a session once its last call, which may be nil, has returned.
func closeAfter(last *call, s *session) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if last != nil {
			<-last.done
		}
		_ = task.Protect(func() error { // The task has ended, so a panic has nobody to go to.
			s.close()
			return nil
		})
	}()
	timer := time.NewTimer(closeWait)
	defer timer.Stop()
	select {
	case <-closed:
	case <-timer.C:
	}
}
