package testutil

import "github.com/millrace/millrace/internal/engine/driver"

// LeaveCallsRunning lets the driver's methods return while calls of
// streams.Stream.MapValuesAsync are unfinished, to test what happens meanwhile. By
// default they wait for every call but those waiting for [Driver.Advance] to be
// tried again. Use [Driver.AwaitCalls] before reading results.
func LeaveCallsRunning() DriverOption {
	return always(func(c *driver.Config) { c.LeaveCalls = true })
}

// AwaitCalls waits until no more than the given number of asynchronous calls are
// running, and processes the results of the others. It fails after a minute in
// which none returns.
func (d *Driver) AwaitCalls(running int) {
	d.t.Helper()
	if running < 0 {
		d.t.Fatalf("AwaitCalls(%d): the number cannot be negative", running)
	}
	d.check(d.core.AwaitCalls(running))
}
