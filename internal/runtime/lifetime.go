package runtime

import (
	"context"
	"errors"
	"sync"
)

// errRestart ends an instance so that the next can look at the topics afresh.
var errRestart = errors.New("the application's topics have changed")

// lifetime says how long an instance runs, and why it ended. It is safe for concurrent use.
type lifetime struct {
	// alive ends when the instance must stop. working ends later, once the last
	// commits have had their time.
	alive, working context.Context
	end            context.CancelCauseFunc
	stopWorking    context.CancelFunc

	mu      sync.Mutex
	failure error
}

func newLifetime(ctx context.Context) *lifetime {
	l := &lifetime{}
	l.alive, l.end = context.WithCancelCause(ctx)
	l.working, l.stopWorking = context.WithCancel(context.WithoutCancel(ctx))
	return l
}

// fail stops the instance. The first real failure is the one reported.
func (l *lifetime) fail(err error) {
	l.mu.Lock()
	if l.failure == nil || errors.Is(l.failure, errRestart) {
		l.failure = err
	}
	l.mu.Unlock()
	l.end(err)
}

func (l *lifetime) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

// restarting reports whether the instance is ending so that another can follow.
func (l *lifetime) restarting() bool { return errors.Is(l.err(), errRestart) }
