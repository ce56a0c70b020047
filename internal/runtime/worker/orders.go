package worker

import (
	"slices"

	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
)

// obey passes the order in force on to the task, between two records.
func (t *ActiveTask) obey(order *orders.Order) {
	if order == t.order {
		return
	}
	if t.order != nil {
		t.tickWanted.Store(true) // A hold may have kept the results of calls waiting.
	}
	t.followMuting(order.Muted)
	t.order = order
	t.task.Obey(order)
}

// held reports whether the task must take no record and no tick.
func (t *ActiveTask) held() bool { return t.order.Mode == orders.Hold }

// orderWantsCommit reports whether some task has an answer to give, or work that a drain waits for.
func (w *worker) orderWantsCommit() bool {
	wants := func(t *ActiveTask) bool { return t.state.Phase == lifecycle.Running && t.task.CommitWanted(w.idle) }
	return w.pending == nil && slices.ContainsFunc(w.tasks, wants)
}
