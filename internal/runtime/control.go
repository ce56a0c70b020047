package runtime

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/lease"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/runtime/ratelimit"
	"github.com/millrace/millrace/internal/topology"
)

// controlLoop is an instance's side of the meta topic: its goroutines act on what commands
// have written there, and write the instance's progress. Its fields never change.
type controlLoop struct {
	config    *Config
	resources *resources
	limits    *ratelimit.Limits
	// member names the instance's report.
	member string
	// fail stops the instance.
	fail func(error)
}

// start runs the goroutines until ctx ends.
func (c *controlLoop) start(ctx context.Context, goroutines *sync.WaitGroup) {
	c.resources.control.OnChange(c.limits.SetControl)
	c.resources.control.OnChange((&orderPoster{board: c.resources.orders, fail: c.fail}).post)
	for _, loop := range []func(context.Context){c.resources.control.Run, c.followCommands, c.reportProgress, c.watchLeases} {
		goroutines.Go(func() { loop(ctx) })
	}
}

// watchLeases ends an operation whose command has gone.
func (c *controlLoop) watchLeases(ctx context.Context) {
	lease.Watch(ctx, c.resources.cluster, c.config.ID, c.resources.control)
}

// followCommands ends redrives that are done. It also notices a truncation of the meta topic, which the long poll may not.
func (c *controlLoop) followCommands(ctx context.Context) {
	for wake.Sleep(ctx, c.config.MaintenanceInterval) {
		bounded, cancel := context.WithTimeout(ctx, maintenanceTimeout)
		err := c.refresh(bounded)
		if err != nil && bounded.Err() == nil {
			c.config.Logger.Warn("cannot look for new limits and redrives", zap.Error(err))
		}
		cancel()
	}
}

func (c *controlLoop) refresh(ctx context.Context) error {
	control, err := c.resources.control.Sync(ctx)
	if err != nil {
		return err
	}
	return errors.Join(c.resources.redrives.closeIfDone(ctx, control), c.resources.closeWriteOuts(ctx, control))
}

const (
	sampleInterval = time.Second
	// longReplay is the least time left for which input with no limit is reported.
	longReplay = 10 * time.Second
	// reportedTasks keeps a report well inside a record's size limit.
	reportedTasks = 1000
	reportsKept   = 24 * time.Hour
)

// reportProgress measures the rates of reading. While a restore or a replay lasts,
// it logs the progress and writes it for the status command.
func (c *controlLoop) reportProgress(ctx context.Context) {
	_, written := c.resources.catalog.Control.Reports[c.member]
	var schedule meta.ReportSchedule
	c.limits.Sample()
	for wake.Sleep(ctx, sampleInterval) {
		report := c.limits.Sample()
		left, _ := report.Input.TimeLeft()
		replaying := left >= longReplay || report.Input.Limit > 0 && report.Input.Left > int64(report.Input.Limit)
		busy := replaying || len(report.Tasks) > 0
		due := schedule.Due(time.Now(), busy)
		if due {
			logProgress(c.config.Logger, "reading input", report.Input)
			logProgress(c.config.Logger, "restoring", report.Restore)
			report.Tasks = report.Tasks[:min(len(report.Tasks), reportedTasks)]
			c.writeReport(ctx, report)
			written = true
		} else if !busy && written {
			deleted := c.writeReport(ctx, nil)
			written = !deleted
		}
	}
}

func logProgress(logger *zap.Logger, what string, p throttle.Progress) {
	if p.Left == 0 {
		return
	}
	estimate := zap.Skip()
	if left, known := p.TimeLeft(); known {
		estimate = zap.Stringer("time_left", left)
	}
	logger.Info(what, zap.Int64("done", p.Done), zap.Int64("left", p.Left), zap.Int64("per_second", int64(p.PerSecond)), estimate)
}

// writeReport writes the member's report, or deletes it for nil, and says whether it could.
// It also deletes those that members left behind long ago.
func (c *controlLoop) writeReport(ctx context.Context, report any) bool {
	writes := map[string]any{}
	for other, old := range c.limits.Control().Reports {
		if time.Since(time.UnixMilli(old.At)) > reportsKept {
			writes[meta.ReportPrefix+other] = nil
		}
	}
	writes[meta.ReportPrefix+c.member] = report
	ctx, cancel := context.WithTimeout(ctx, maintenanceTimeout)
	defer cancel()
	err := meta.Write(ctx, c.resources.cluster, topology.MetaTopic(c.config.ID), writes)
	if err != nil && ctx.Err() == nil {
		c.config.Logger.Warn("cannot post the instance's progress", zap.Error(err))
	}
	return err == nil
}
