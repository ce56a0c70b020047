package testutil

// Unmute cuts over to a topology that was started [Muted]. What has been sent so far is
// processed and committed first, so only later results reach the outputs.
func (d *Driver) Unmute() {
	d.t.Helper()
	d.check(d.core.Unmute())
}
