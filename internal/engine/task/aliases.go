package task

import (
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/engine/watermark"
)

// These have moved to package taskstats.
type (
	Stats      = taskstats.Stats
	Drop       = taskstats.Drop
	Pending    = taskstats.Pending
	Totals     = taskstats.Totals
	StepCounts = taskstats.StepCounts
	Progress   = taskstats.Progress
	HotKey     = taskstats.HotKey
)

// NewStats is [taskstats.New].
func NewStats(logger *zap.Logger) *Stats { return taskstats.New(logger) }

// IsWatermark is [watermark.IsRecord].
func IsWatermark(r *record.Raw) bool { return watermark.IsRecord(r) }
