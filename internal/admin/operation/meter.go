package operation

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Progress says how far one stage of some work has come.
type Progress struct {
	Stage       string
	Done, Total int64
}

const reportInterval = 100 * time.Millisecond

// Meter follows long work on one goroutine. It reports progress, and ends its
// context if there is none for too long.
type Meter struct {
	// Context is for the work's waits.
	Context context.Context

	report     func(Progress)
	now        Progress
	reportedAt time.Time
	moved      func()
	cancel     context.CancelFunc
}

// NewMeter returns a meter, which must be closed. Report may be nil, and stallTimeout
// zero for work that waits for nothing.
func NewMeter(ctx context.Context, report func(Progress), stallTimeout time.Duration) *Meter {
	m := &Meter{report: report, moved: func() {}}
	if stallTimeout > 0 {
		m.Context, m.moved, m.cancel = cluster.WithProgressTimeout(ctx, stallTimeout)
	} else {
		m.Context, m.cancel = context.WithCancel(ctx)
	}
	return m
}

// Begin starts a stage.
func (m *Meter) Begin(stage string, total int64) {
	m.now = Progress{Stage: stage, Total: total}
	m.publish(0)
}

// Add counts work, which may be none, and fails once the context has ended.
func (m *Meter) Add(done int64) error {
	m.now.Done += done
	if time.Since(m.reportedAt) >= reportInterval {
		m.publish(min(m.now.Done, m.now.Total-1))
	}
	select {
	case <-m.Context.Done():
		return context.Cause(m.Context)
	default:
		return nil
	}
}

// End finishes a stage. Only its report has Done equal to Total.
func (m *Meter) End() error {
	m.publish(m.now.Total)
	m.now = Progress{}
	return context.Cause(m.Context)
}

func (m *Meter) publish(done int64) {
	if m.report != nil && m.now.Total > 0 {
		m.report(Progress{Stage: m.now.Stage, Done: done, Total: m.now.Total})
	}
	m.reportedAt = time.Now()
	m.moved()
}

// Close ends the context.
func (m *Meter) Close() { m.cancel() }
