package streams

import (
	"time"

	"github.com/millrace/millrace/internal/base/throttle"
)

// InputRate limits the records that this instance takes from its input topics each
// second, over all its tasks. Repartition topics and global tables do not count. To
// a task, input that is held back is input that lags, so it is never taken for idle.
// The default, zero, is no limit.
func InputRate(perSecond int) Option {
	return checked(throttle.Check("InputRate", perSecond), func(c *config) { c.InputRate = perSecond })
}

// RestoreRate limits the changelog records that this instance restores each second,
// over all its tasks. A standby or a global table counts until it has first caught
// up. The default, zero, is no limit.
func RestoreRate(perSecond int) Option {
	return checked(throttle.Check("RestoreRate", perSecond), func(c *config) { c.RestoreRate = perSecond })
}

// SetInputRate changes [InputRate], before or during Run. A limit that package admin
// has set for the whole application overrides both, for as long as it is set.
func (a *App) SetInputRate(perSecond int) error {
	err := throttle.Check("the input rate", perSecond)
	if err == nil {
		a.core().SetInputRate(perSecond)
	}
	return err
}

// SetRestoreRate changes [RestoreRate], as [App.SetInputRate] does InputRate.
func (a *App) SetRestoreRate(perSecond int) error {
	err := throttle.Check("the restore rate", perSecond)
	if err == nil {
		a.core().SetRestoreRate(perSecond)
	}
	return err
}

// Progress is how far an instance has come in one kind of reading. It counts
// offsets, which transaction markers and compacted records take up too.
type Progress struct {
	// Limit is the rate in force, in records per second, or zero.
	Limit int
	// Done counts from the start of Run. Left is what the instance's tasks know of.
	Done, Left int64
	// PerSecond is the pace of the last ten seconds.
	PerSecond float64
}

// TimeLeft returns how long Left takes at the recent pace, leaving out what arrives
// meanwhile. It is not known while nothing moves.
func (p Progress) TimeLeft() (left time.Duration, known bool) { return throttle.Progress(p).TimeLeft() }

// InputProgress returns the progress of the running tasks in their input topics.
func (a *App) InputProgress() Progress { return Progress(a.core().Progress().Input) }

// RestoreProgress returns the progress of all the instance's restores together.
// [OnRestore] tells that of each store.
func (a *App) RestoreProgress() Progress { return Progress(a.core().Progress().Restore) }
