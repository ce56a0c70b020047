package driver

import "github.com/millrace/millrace/internal/engine/task"

func (d *Driver) muted() bool { return d.config.Muted }

func (r *runner) writeOut() *task.WriteOut {
	if r.driver.config.WriteOut == nil {
		return nil
	}
	return r.driver.config.WriteOut(r.spec)
}

// Unmute does what a cut-over does to a shadow: it commits all that has been sent, and lets later results out.
func (d *Driver) Unmute() error {
	if err := d.Commit(); err != nil || !d.config.Muted {
		return err
	}
	d.config.Muted = false
	d.each(func(r *runner) error {
		r.task.Unmute(r.writeOut())
		return nil
	})
	return d.Commit()
}
