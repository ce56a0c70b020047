package watermark

import "sync/atomic"

// Exchange is where a shell's poller and its tasks meet. Any goroutine may use it.
type Exchange struct {
	latest    atomic.Pointer[Snapshot]
	stamps    atomic.Int64
	requested atomic.Int64
	wake      chan struct{}
}

// NewExchange returns an exchange that has no snapshot yet.
func NewExchange() *Exchange { return &Exchange{wake: make(chan struct{}, 1)} }

// Stamp returns a number greater than any that it has returned before. Stamps put the arrival of
// records and the starts of polls in order, which the driver's wall clock could not.
func (e *Exchange) Stamp() int64 { return e.stamps.Add(1) }

// Publish replaces the latest snapshot.
func (e *Exchange) Publish(s *Snapshot) { e.latest.Store(s) }

// Latest returns the snapshot of the last poll, or nil.
func (e *Exchange) Latest() *Snapshot { return e.latest.Load() }

// Request says that a record waits for the tasks upstream to catch up with a stamp.
func (e *Exchange) Request(stamp int64) {
	for {
		old := e.requested.Load()
		if stamp <= old || e.requested.CompareAndSwap(old, stamp) {
			break
		}
	}
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// Requests yields a value after one or more calls of Request.
func (e *Exchange) Requests() <-chan struct{} { return e.wake }

// Unanswered reports whether a record waits for a poll that has not yet been made.
func (e *Exchange) Unanswered() bool {
	latest := e.Latest()
	return latest == nil || e.requested.Load() > latest.Stamp
}
