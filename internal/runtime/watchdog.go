package runtime

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/runtime/worker"
)

// Stall is a task that has been inside one step for too long.
type Stall struct {
	Task   taskid.ID
	Step   string
	Offset int64
	Since  time.Time
}

func stallOf(activity worker.Activity, since time.Time) Stall {
	return Stall{Task: activity.Task, Step: activity.Step, Offset: activity.Offset, Since: since}
}

func (s Stall) String() string {
	return fmt.Sprintf("task %s is in step %s, at input offset %d", s.Task, s.Step, s.Offset)
}

// watchdog finds workers that are stuck, and tasks whose watermark is held back.
// One goroutine runs it, and any may ask for its stalls.
type watchdog struct {
	timeout time.Duration
	logger  *zap.Logger
	// calls holds what the workers were doing at the last look, and since when.
	calls map[call]Stall
	holds map[taskid.ID]watermarkHold

	mu     sync.Mutex
	stalls []Stall
}

// call tells one record in one turn of a worker from all others. A turn ends
// within a commit interval, so a long one is a single slow call.
type call struct {
	worker int
	turn   uint64
	offset int64
}

// watermarkHold is a stretch in which the same upstream tasks have held back a task's watermark.
type watermarkHold struct {
	holders  []string
	since    time.Time
	reported bool
}

func (w *watchdog) run(ctx context.Context, workers *worker.Pool, manager *taskManager) {
	for wake.Sleep(ctx, min(w.timeout/4, time.Second)) {
		w.findStalls(workers.Busy(), time.Now())
		_, tasks := manager.snapshot()
		w.findHolds(tasks, time.Now())
	}
}

func (w *watchdog) findStalls(busy []worker.Activity, now time.Time) {
	earlier := w.currentStalls()
	calls := map[call]Stall{}
	var stalls []Stall
	for _, activity := range busy {
		key := call{worker: activity.Worker, turn: activity.Turn, offset: activity.Offset}
		stall, seen := w.calls[key]
		if !seen {
			stall = stallOf(activity, now)
		}
		calls[key] = stall
		if now.Sub(stall.Since) < w.timeout {
			continue
		}
		stalls = append(stalls, stall)
		if !slices.Contains(earlier, stall) {
			w.logger.Warn("a task is stalled", zap.Stringer("task", stall.Task), zap.String("step", stall.Step),
				zap.Int64("offset", stall.Offset))
		}
	}
	w.calls = calls
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stalls = stalls
}

func (w *watchdog) currentStalls() []Stall {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.stalls)
}

func (w *watchdog) findHolds(tasks []taskSnapshot, now time.Time) {
	holds := map[taskid.ID]watermarkHold{}
	for _, t := range tasks {
		if len(t.input.HeldBy) == 0 {
			continue
		}
		id := t.spec.ID
		hold := w.holds[id]
		if !slices.Equal(hold.holders, t.input.HeldBy) {
			hold = watermarkHold{holders: t.input.HeldBy, since: now}
		}
		if !hold.reported && now.Sub(hold.since) >= w.timeout {
			hold.reported = true
			w.logger.With(zap.Stringer("task", id)).Warn("upstream tasks are holding this task's windows open or its records back",
				zap.Strings("upstream", hold.holders))
		}
		holds[id] = hold
	}
	w.holds = holds
}
