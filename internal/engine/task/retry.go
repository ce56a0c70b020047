package task

import (
	"time"

	"github.com/millrace/millrace/internal/topology"
)

const (
	// writeThroughFor is how long a task stays in write-through mode after a failure, so
	// that a run of bad records costs one abort and not one each.
	writeThroughFor = 5 * time.Second
	outageBackoff   = 100 * time.Millisecond
	maxBackoff      = 30 * time.Second
)

// workKind is a kind of work. Each counts its own failures, or one that passes would
// keep another from ever running out of retries.
type workKind int

const (
	recordWork workKind = iota
	tickWork
	clockWork
	workKinds
)

// retries decides whether and when a task's failed work is tried again. Times are of the
// wall clock, in milliseconds. Only the goroutine that runs the task uses it.
type retries struct {
	// current is the kind of the work that is running.
	current  workKind
	attempts [workKinds]int
	// retryAt is when the task may work again, and failedAt when it last failed.
	retryAt, failedAt int64
}

// allowed reports whether the current work may be tried again. An outage is no fault of the
// data, so it is retried for as long as it lasts.
func (r *retries) allowed(policy topology.Policy, outage bool) bool {
	return outage || r.attempts[r.current] < policy.Retries
}

// schedule counts a failure of the current work, and returns the wait before its retry.
func (r *retries) schedule(now int64, policy topology.Policy, outage bool) time.Duration {
	wait := Backoff(policy.Backoff, outage, r.attempts[r.current])
	r.attempts[r.current]++
	r.retryAt = now + wait.Milliseconds()
	return wait
}

// finished notes that work has succeeded, or has been given up.
func (r *retries) finished(kind workKind) { r.attempts[kind] = 0 }

func (r *retries) waiting(now int64) bool { return r.retryAt > now }

// recovered reports whether nothing has failed for long enough to leave write-through mode.
func (r *retries) recovered(now int64) bool {
	return r.attempts == [workKinds]int{} && now-r.failedAt >= writeThroughFor.Milliseconds()
}

// Backoff returns the wait before a retry that follows so many others.
func Backoff(first time.Duration, outage bool, retries int) time.Duration {
	if outage {
		first = outageBackoff
	}
	return min(max(first, maxBackoff), min(first, time.Hour)<<min(retries, 16))
}
