// Package ratelimit holds an application's limits on reading input and changelogs, and
// measures its progress in both. The runtime sets the limits; recovery and the workers
// read under them, and report to it.
package ratelimit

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

// Limits outlives an application's instances, and is safe for concurrent use. A limit
// that a command has set for the whole application overrides the process's own.
type Limits struct {
	Input, Restore Limit

	logger  *zap.Logger
	control atomic.Pointer[meta.Control]

	mu       sync.Mutex
	inputLag map[taskid.ID]int64
	restores map[taskid.ID]meta.RestoreProgress
}

// Limit is that on one kind of reading.
type Limit struct {
	limiter throttle.Limiter
	done    atomic.Int64

	// The lock of Limits guards the rest.
	own   int
	meter throttle.Meter
}

// Reader returns a reader of source that keeps to the limit. A nil Limit has none.
func (l *Limit) Reader(source throttle.Source, notify func()) *throttle.Reader {
	if l == nil {
		return throttle.NewReader(source, nil, notify)
	}
	return throttle.NewReader(source, &l.limiter, notify)
}

// Count adds offsets that have been read.
func (l *Limit) Count(offsets int64) { l.done.Add(offsets) }

func (l *Limit) progress() throttle.Progress {
	return throttle.Progress{Limit: l.limiter.Rate(), Done: l.done.Load(), PerSecond: l.meter.PerSecond()}
}

// New takes the process's own limits, in records per second. Zero is no limit.
func New(input, restore int, logger *zap.Logger) *Limits {
	return &Limits{Input: Limit{own: input}, Restore: Limit{own: restore}, logger: logger}
}

// Restart forgets the last instance's tasks, and takes what a new one found in the meta topic.
func (l *Limits) Restart(control *meta.Control) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inputLag = map[taskid.ID]int64{}
	l.restores = map[taskid.ID]meta.RestoreProgress{}
	l.control.Store(control)
	l.enforce()
}

// Control returns the latest that has been read of the meta topic.
func (l *Limits) Control() *meta.Control { return l.control.Load() }

// SetControl takes a newer reading of the meta topic.
func (l *Limits) SetControl(control *meta.Control) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.control.Store(control)
	l.enforce()
}

// SetInputRate changes the process's own limit on input.
func (l *Limits) SetInputRate(perSecond int) { l.setOwn(&l.Input, perSecond) }

// SetRestoreRate changes the process's own limit on restores.
func (l *Limits) SetRestoreRate(perSecond int) { l.setOwn(&l.Restore, perSecond) }

func (l *Limits) setOwn(limit *Limit, perSecond int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit.own = perSecond
	l.enforce()
}

// enforce puts the limits in force. The caller holds the lock.
func (l *Limits) enforce() {
	control := cmp.Or(l.control.Load(), &meta.Control{})
	input := max(*cmp.Or(control.InputLimit, &l.Input.own), 0)
	restore := max(*cmp.Or(control.RestoreLimit, &l.Restore.own), 0)
	if input != l.Input.limiter.Rate() || restore != l.Restore.limiter.Rate() {
		l.Input.limiter.Set(input)
		l.Restore.limiter.Set(restore)
		l.logger.Info("limits in records a second, where 0 is none", zap.Int("input", input), zap.Int("restore", restore))
	}
}

// NoteInputLag takes the offsets that a task has yet to read of users' topics.
func (l *Limits) NoteInputLag(id taskid.ID, lag int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inputLag[id] = lag
}

// NoteRestore takes a task's progress, and forgets it once nothing is left.
func (l *Limits) NoteRestore(r meta.RestoreProgress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.restores, r.Task)
	if r.Left > 0 {
		l.restores[r.Task] = r
	}
}

// EndRestore forgets a task's restore, whether it is done or not.
func (l *Limits) EndRestore(id taskid.ID) { l.NoteRestore(meta.RestoreProgress{Task: id}) }

// Progress returns how far the process has come in its input and its restores.
func (l *Limits) Progress() meta.ProgressReport {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enforce() // Before the first instance has started, nothing else has.
	return l.report()
}

// Sample is Progress after a new measurement of the rates.
func (l *Limits) Sample() meta.ProgressReport {
	l.mu.Lock()
	defer l.mu.Unlock()
	report := l.report()
	now := time.Now()
	l.Input.meter.Sample(now, report.Input.Done, report.Input.Left)
	l.Restore.meter.Sample(now, report.Restore.Done, report.Restore.Left)
	return l.report()
}

func (l *Limits) report() meta.ProgressReport {
	report := meta.ProgressReport{At: time.Now().UnixMilli(), Input: l.Input.progress(), Restore: l.Restore.progress()}
	report.Tasks = slices.SortedFunc(maps.Values(l.restores), func(a, b meta.RestoreProgress) int { return a.Task.Compare(b.Task) })
	for _, lag := range l.inputLag {
		report.Input.Left += lag
	}
	for _, r := range report.Tasks {
		report.Restore.Left += r.Left
	}
	return report
}
