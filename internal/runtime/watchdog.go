package runtime

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
)

// Stall is a task that has been inside one step for too long.
type Stall struct {
	Task   taskid.ID
	Step   string
	Offset int64
	Since  time.Time

	worker *worker
	turn   uint64
}

func (s Stall) String() string {
	return fmt.Sprintf("task %s is in step %s, at input offset %d", s.Task, s.Step, s.Offset)
}

// busyWorkers returns what each worker has in hand.
func (in *instance) busyWorkers() (busy []Stall) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, w := range in.workers {
		if turn, r := w.turns.Load(), w.current.Load(); r != nil {
			step, offset := r.task.Activity()
			busy = append(busy, Stall{Task: r.slot.spec.ID, Step: step, Offset: offset, Since: time.Now(), worker: w, turn: turn})
		}
	}
	return busy
}

// watchForStalls finds workers that are stuck, and tasks whose time is held back.
// A turn ends within a commit interval, so a long one is a single slow call.
func (in *instance) watchForStalls() {
	var busy []Stall
	held := map[taskid.ID]hold{}
	for in.sleep(min(in.config.StallTimeout/4, time.Second)) {
		earlier := busy
		busy = in.busyWorkers()
		var stalls []Stall
		for i, now := range busy {
			if j := slices.IndexFunc(earlier, func(s Stall) bool {
				return s.worker == now.worker && s.turn == now.turn && s.Offset == now.Offset
			}); j >= 0 {
				busy[i] = earlier[j]
			}
			if time.Since(busy[i].Since) >= in.config.StallTimeout {
				stalls = append(stalls, busy[i])
			}
		}
		in.mu.Lock()
		for _, stall := range stalls {
			if !slices.Contains(in.stalls, stall) {
				in.logger.Warn("a task is stalled", zap.Stringer("task", stall.Task), zap.String("step", stall.Step),
					zap.Int64("offset", stall.Offset))
			}
		}
		held = in.reportHolds(held)
		in.stalls = stalls
		in.mu.Unlock()
	}
}

// hold is a stretch in which the same upstream tasks have held back a task's time.
type hold struct {
	holders  []string
	since    time.Time
	reported bool
}

func (in *instance) reportHolds(earlier map[taskid.ID]hold) map[taskid.ID]hold {
	holds := map[taskid.ID]hold{}
	for id, s := range in.slots {
		if len(s.timeHolders) == 0 {
			continue
		}
		h := earlier[id]
		if !slices.Equal(h.holders, s.timeHolders) {
			h = hold{holders: s.timeHolders, since: time.Now()}
		}
		if !h.reported && time.Since(h.since) >= in.config.StallTimeout {
			h.reported = true
			s.logger.Warn("upstream tasks are holding this task's windows open", zap.Strings("upstream", h.holders))
		}
		holds[id] = h
	}
	return holds
}
