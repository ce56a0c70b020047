// Package window holds the steps that aggregate in windows of event time, and
// lets any step keep a window or session store.
package window

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Expired is the reason for dropping a write that its store would not retain.
const Expired = "older than the store's retention"

// StoreSpec describes a window or session store that a step fills by itself.
type StoreSpec struct {
	Sessions bool
	// Size is the length of a window. Sessions have none.
	Size time.Duration
	// Retention is how far a window's start, or a session's end, may fall behind
	// the latest one written.
	Retention time.Duration
}

// Declare gives step the store. Every step that opens it must be Clocked.
func (spec StoreSpec) Declare(step *operator.Step, name string) *topology.Store {
	layout := typedstore.WindowLayout{Sessions: spec.Sessions, Indexed: true}
	shape := ""
	if !spec.Sessions {
		layout.Size = Millis(step, "the window size", spec.Size, time.Millisecond)
		shape = fmt.Sprintf("size=%dms", layout.Size)
	}
	Millis(step, "the retention", spec.Retention, max(spec.Size, time.Millisecond))
	return declare(step, name, layout, shape, topology.Windows{Clock: rowsClock(name)})
}

// OpenStore returns the task's view of a declared store. Convert it to a
// *state.Window or a *state.Session.
func OpenStore[K, V any](
	s *task.Step, def *topology.Store, spec StoreSpec, keys serde.Serde[K], values serde.Serde[V],
) *typedstore.Windows[K, V] {
	return typedstore.ViewWindows[K, V](spec.open(s, def, typedstore.EntryTypeOf[K, V](), keys, values))
}

func (spec StoreSpec) open(s *task.Step, def *topology.Store, entries *typedstore.EntryType, keys, values any) *typedstore.AnyWindows {
	return task.OpenAnyWindows(s, def, entries, keys, values, func() typedstore.Retention {
		return &trailing{step: s, clock: s.Clock(def.Windows.Clock), span: spec.Retention.Milliseconds()}
	})
}

// trailing retains a span of time up to the latest row written.
type trailing struct {
	step  *task.Step
	clock *task.Clock
	span  int64
}

func (t *trailing) Floor() int64 { return t.clock.Now() - t.span + 1 }

func (t *trailing) Admit(place int64) bool {
	t.clock.Observe(place)
	if place >= t.Floor() {
		return true
	}
	t.step.Dropped(Expired).Add(1)
	return false
}

// Millis converts a duration of event time, and records a mistake unless it is a
// whole number of milliseconds and no shorter than least.
func Millis(step *operator.Step, what string, d, least time.Duration) int64 {
	switch {
	case d < least:
		step.Fail("%s is %v: use at least %v", what, d, least)
	case d%time.Millisecond != 0:
		step.Fail("%s is %v: use whole milliseconds, as Kafka's timestamps do", what, d)
	}
	return d.Milliseconds()
}
