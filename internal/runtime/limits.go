package runtime

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/control/meta"
)

// PaceConfig limits how fast input and changelogs are read, in records per second.
// Zero is no limit.
type PaceConfig struct{ InputRate, RestoreRate int }

// pace is an application's limits and progress. It outlives its instances.
type pace struct {
	input, restore lane
	// board is the latest that an instance has read.
	board atomic.Pointer[meta.Control]

	mu sync.Mutex
	// reader is the instance whose board it is.
	reader   *instance
	inputLag map[taskid.ID]int64
	restores map[taskid.ID]meta.RestoreProgress
}

// lane is one kind of reading.
type lane struct {
	limiter throttle.Limiter
	done    atomic.Int64
	// The pace's lock guards the rest. own overrides the configured rate.
	own   *int
	meter throttle.Meter
}

// SetInputRate changes the instance's own limit on input.
func (a *App) SetInputRate(perSecond int) { a.changePace(func(p *pace) { p.input.own = &perSecond }) }

// SetRestoreRate changes the instance's own limit on restores.
func (a *App) SetRestoreRate(perSecond int) {
	a.changePace(func(p *pace) { p.restore.own = &perSecond })
}

// changePace puts the limits in force after a change. The application's override the instance's.
func (a *App) changePace(change func(*pace)) {
	p := &a.pace
	p.mu.Lock()
	defer p.mu.Unlock()
	change(p)
	board := cmp.Or(p.board.Load(), &meta.Control{})
	input, restore := *cmp.Or(board.InputLimit, p.input.own, &a.config.InputRate), *cmp.Or(board.RestoreLimit,
		p.restore.own, &a.config.RestoreRate)
	input = max(input, 0)
	restore = max(restore, 0)
	if input != p.input.limiter.Rate() || restore != p.restore.limiter.Rate() {
		p.input.limiter.Set(input)
		p.restore.limiter.Set(restore)
		a.config.Logger.Info("limits in records a second, where 0 is none", zap.Int("input", input), zap.Int("restore", restore))
	}
}

// pacing returns the pace, with the limits that the instance found at its start in force.
func (in *instance) pacing() *pace {
	in.app.changePace(func(p *pace) {
		if p.reader != in {
			p.reader = in
			p.inputLag = map[taskid.ID]int64{}
			p.restores = map[taskid.ID]meta.RestoreProgress{}
			p.board.Store(in.catalog.Control)
		}
	})
	return &in.app.pace
}

// noteInputLag takes the offsets that a task has yet to read of users' topics.
func (p *pace) noteInputLag(id taskid.ID, lag int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inputLag[id] = lag
}

// noteRestore takes a task's progress, and forgets it once nothing is left.
func (p *pace) noteRestore(r meta.RestoreProgress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.restores, r.Task)
	if r.Left > 0 {
		p.restores[r.Task] = r
	}
}

// Progress returns how far the instance has come in its input and its restores.
func (a *App) Progress() (report meta.ProgressReport) {
	a.changePace(func(*pace) {})
	a.pace.mu.Lock()
	defer a.pace.mu.Unlock()
	return a.pace.report()
}

// sample is Progress after a new measurement of the pace.
func (p *pace) sample() meta.ProgressReport {
	p.mu.Lock()
	defer p.mu.Unlock()
	report, now := p.report(), time.Now()
	p.input.meter.Sample(now, report.Input.Done, report.Input.Left)
	p.restore.meter.Sample(now, report.Restore.Done, report.Restore.Left)
	return p.report()
}

func (p *pace) report() meta.ProgressReport {
	report := meta.ProgressReport{At: time.Now().UnixMilli(), Input: p.input.progress(), Restore: p.restore.progress()}
	report.Tasks = slices.SortedFunc(maps.Values(p.restores), func(a, b meta.RestoreProgress) int { return a.Task.Compare(b.Task) })
	for _, lag := range p.inputLag {
		report.Input.Left += lag
	}
	for _, r := range report.Tasks {
		report.Restore.Left += r.Left
	}
	return report
}

func (l *lane) progress() throttle.Progress {
	return throttle.Progress{Limit: l.limiter.Rate(), Done: l.done.Load(), PerSecond: l.meter.PerSecond()}
}
