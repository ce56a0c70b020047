package runtime

import (
	"context"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/writeout"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// ShadowStatus describes an application that is, or began as, a shadow. Package streams describes its fields.
type ShadowStatus struct {
	Of         string
	Muted      bool
	WritingOut []string
}

// shadowState is what a process has last read of being a shadow. Any goroutine may use it.
type shadowState struct {
	// status is nil for an application that has never been one. What it points to never changes.
	status atomic.Pointer[ShadowStatus]
}

// assume goes by the option, until the record has been read.
func (s *shadowState) assume(config *Config) {
	if config.ShadowOf != "" {
		s.status.Store(&ShadowStatus{Of: config.ShadowOf, Muted: true})
	}
}

// follow keeps the state up to date with an instance's meta topic.
func (s *shadowState) follow(r *resources, logger *zap.Logger) {
	announced := false
	r.control.OnChange(func(control *meta.Control) {
		if control.Shadow == nil {
			return
		}
		status := &ShadowStatus{Of: control.Shadow.Of, Muted: control.Muted()}
		for _, w := range control.WriteOuts(r.catalog.Epoch) {
			if !slices.Contains(status.WritingOut, w.Table) {
				status.WritingOut = append(status.WritingOut, w.Table)
			}
		}
		s.status.Store(status)
		switch {
		case status.Muted && !announced:
			logger.Info("running as a shadow, with the outputs muted until the cut-over", zap.String("of", status.Of))
		case !status.Muted && announced:
			logger.Info("the cut-over has unmuted the outputs", zap.String("from", status.Of), zap.Strings("write_out", status.WritingOut))
		}
		announced = status.Muted
	})
}

func (s *shadowState) muted() bool {
	status := s.status.Load()
	return status != nil && status.Muted
}

// Shadow returns nil unless the application is, or began as, a shadow.
func (a *App) Shadow() *ShadowStatus {
	status := a.process.shadow.status.Load()
	if status == nil {
		return nil
	}
	return &ShadowStatus{Of: status.Of, Muted: status.Muted, WritingOut: slices.Clone(status.WritingOut)}
}

// writeOutOf returns what the cut-over has asked of a task, by the latest reading, or nil.
func (r *resources) writeOutOf(spec topology.Task) *task.WriteOut {
	return writeout.ForTask(r.cluster, r.catalog.Layout, spec, r.control.Control().WriteOuts(r.catalog.Epoch))
}

// closeWriteOuts records that every task of a promoted shadow has finished them, so that no task of a later deploy takes them up.
func (r *resources) closeWriteOuts(ctx context.Context, control *meta.Control) error {
	planned := control.WriteOuts(r.catalog.Epoch)
	if control.Promotion == nil || len(planned) == 0 && !control.ShadowBarred {
		return nil
	}
	if pending, err := writeout.Pending(ctx, r.cluster, r.catalog, planned); err != nil || pending > 0 {
		return err
	}
	return meta.EndShadow(ctx, r.cluster, topology.MetaTopic(r.catalog.Layout.App))
}
