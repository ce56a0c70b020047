package window

import (
	"github.com/millrace/millrace/internal/base/record"
)

// Windows by the wall clock date each record by its arrival. The step's clock is committed like any
// other and never goes back, so no record is late, even for a new owner whose machine is behind.

// followWallClock makes the wall clock all that moves the step's own.
func (w *windows) followWallClock() {
	w.clock.IgnoreWatermarks()
	w.lastArrival = w.clock.Now()
	w.step.OnTick(func() error {
		if !w.wallClockMatters() {
			return nil
		}
		w.clock.Jump(w.step.Wall())
		return w.releaseClosed(nil)
	})
}

// wallClockMatters reports whether moving the clock would close or expire something. Each move costs a commit.
func (w *windows) wallClockMatters() bool {
	now, wall := w.clock.Now(), w.step.Wall()
	if w.finals != nil && w.finals.first.Get() < w.firstOpen(wall) {
		return true
	}
	// A sliding window can start just after its last record.
	mayHaveRows := w.lastArrival != record.NoTime && w.floor(now) <= w.lastArrival+1
	return mayHaveRows && w.floor(wall) > w.floor(now)
}

// arrive returns the time of a record that arrives now.
func (w *windows) arrive() int64 {
	w.clock.Jump(w.step.Wall())
	w.lastArrival = w.clock.Now()
	return w.lastArrival
}
