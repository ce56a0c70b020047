package runtime

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/task"
)

// State is where an application is in its life.
type State string

// The states; package streams describes them.
const (
	Created   State = "created"
	Starting  State = "starting"
	Restoring State = "restoring"
	Running   State = "running"
	Stopping  State = "stopping"
	Stopped   State = "stopped"
	Failed    State = "failed"
)

// Role is what an instance does with a task.
type Role string

// The roles; package streams describes them.
const (
	Active  Role = "active"
	Standby Role = "standby"
	Warmup  Role = "warm-up"
)

// Status is a snapshot of an application in one process.
type Status struct {
	State  State
	Paused bool
	Err    error
	Tasks  []TaskStatus
	Stalls []Stall
	Counts task.Totals
	// Steps is in the order of the plan's nodes.
	Steps   []task.StepCounts
	Commits Commits
}

// TaskStatus is a snapshot of one task.
type TaskStatus struct {
	ID                              taskid.ID
	Role                            Role
	Running                         bool
	InputLag, RestoreLag, DiskBytes int64
	HeldBy                          []string
	task.Progress
	Stores []StoreStatus
}

// RestoreProgress is how far one store has come.
type RestoreProgress struct {
	Task                            taskid.ID
	Store                           string
	Standby                         bool
	From, Position, Target, Records int64
	Done                            bool
}

func (a *App) reportRestore(p RestoreProgress) {
	a.watch.noteRestore(p)
	a.restoring.Lock()
	defer a.restoring.Unlock()
	a.callHook("OnRestore", func() { a.config.OnRestore(p) })
}

func (a *App) snapshot() (State, *instance, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.phase, a.instance, a.err
}

// State returns the application's state.
func (a *App) State() State {
	phase, in, _ := a.snapshot()
	if in == nil {
		return phase
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.state()
}

func (in *instance) state() State {
	switch {
	case in.stopping && errors.Is(in.failure, errRestart):
		return Starting
	case in.stopping:
		return Stopping
	case in.era == 0:
		return Starting
	}
	for _, s := range in.slots {
		if s.wish.role == Active && s.run == nil {
			return Restoring
		}
	}
	return Running
}

// Status returns a snapshot of the application.
func (a *App) Status() Status {
	phase, in, err := a.snapshot()
	status := Status{State: phase, Paused: a.paused.Load(), Err: err, Counts: a.stats.Totals()}
	status.Steps, status.Commits = a.stats.Steps(len(a.config.Plan.Nodes)), a.watch.commitsSoFar()
	if in == nil {
		return status
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	status.State = in.state()
	status.Stalls = slices.Clone(in.stalls)
	for id, s := range in.slots {
		if s.wish.role != "" {
			status.Tasks = append(status.Tasks, TaskStatus{
				ID: id, Role: s.wish.role, Running: s.wish.role == Active && s.run != nil,
				InputLag: s.inputLag, RestoreLag: s.lag, DiskBytes: s.diskBytes, HeldBy: slices.Clone(s.timeHolders),
				Progress: a.stats.Progress(id), Stores: a.watch.storesOf(s),
			})
		}
	}
	slices.SortFunc(status.Tasks, func(a, b TaskStatus) int { return a.ID.Compare(b.ID) })
	return status
}
