package runtime

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/topology"
)

// followBoard takes up the limits and the redrives that commands post.
func (in *instance) followBoard() {
	p, topic := in.pacing(), in.catalog.Topics[topology.MetaTopic(in.config.ID)]
	for in.sleep(in.config.MaintenanceInterval) {
		ctx, cancel := context.WithTimeout(in.alive, choreTimeout)
		board, err := p.board.Load().Refresh(ctx, in.cluster, topic)
		if err == nil {
			in.app.changePace(func(p *pace) { p.board.Store(board) })
			err = in.closeOrder(ctx, board)
		}
		if err != nil && ctx.Err() == nil {
			in.logger.Warn("cannot look for new limits and redrives", zap.Error(err))
		}
		cancel()
	}
}

const (
	sampleInterval = time.Second
	// longReplay is the least time left for which input with no limit is reported.
	longReplay = 10 * time.Second
	// reportedTasks keeps a report well inside a record's size limit.
	reportedTasks = 1000
	reportsKept   = 24 * time.Hour
)

// reportProgress measures the pace. While a restore or a replay lasts,
// it logs the progress and posts it for the status command.
func (in *instance) reportProgress() {
	p, name := in.pacing(), cmp.Or(in.config.Instance, in.dir.Process)
	_, posted := in.catalog.Control.Reports[name]
	var schedule meta.ReportSchedule
	for p.sample(); in.sleep(sampleInterval); {
		report := p.sample()
		left, _ := report.Input.TimeLeft()
		replaying := left >= longReplay || report.Input.Limit > 0 && report.Input.Left > int64(report.Input.Limit)
		if busy := replaying || len(report.Tasks) > 0; schedule.Due(time.Now(), busy) {
			logProgress(in.logger, "reading input", report.Input)
			logProgress(in.logger, "restoring", report.Restore)
			report.Tasks = report.Tasks[:min(len(report.Tasks), reportedTasks)]
			in.post(name, report)
			posted = true
		} else if !busy {
			posted = posted && !in.post(name, nil)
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

// post writes a member's report, or deletes it for nil, and says whether it could.
// It also deletes those that members left behind long ago.
func (in *instance) post(name string, report any) bool {
	writes := map[string]any{}
	for other, old := range in.app.pace.board.Load().Reports {
		if time.Since(time.UnixMilli(old.At)) > reportsKept {
			writes[meta.ReportPrefix+other] = nil
		}
	}
	writes[meta.ReportPrefix+name] = report
	ctx, cancel := context.WithTimeout(in.alive, choreTimeout)
	defer cancel()
	err := meta.Write(ctx, in.cluster, topology.MetaTopic(in.config.ID), writes)
	if err != nil && ctx.Err() == nil {
		in.logger.Warn("cannot post the instance's progress", zap.Error(err))
	}
	return err == nil
}
