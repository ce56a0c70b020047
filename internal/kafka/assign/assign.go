// Package assign decides which member of a group runs each task. It is pure
// and deterministic: the order of the input does not affect the result.
//
// [Assign] works in three steps.
//
//  1. Every task gets a target. A member's share of a sub-topology is in
//     proportion to its workers among the members that can run that. It is the
//     target of that share, rounded up or down, both in each sub-topology and
//     summed over all. Of all such plans, one that moves the fewest tasks is
//     chosen, and of those one that makes most use of existing state.
//  2. A stateful task whose target is too far behind stays with its owner, or
//     without one goes to the most caught-up member. The target warms up.
//  3. Standbys are placed.
//
// Progress on a plan only makes that plan cheaper, so targets hold from rebalance
// to rebalance with no memory between rebalances. The caller passes the result through
// [Withhold], and starts another rebalance when that asks for one or when a
// warm-up has come within the acceptable lag.
package assign

import (
	"cmp"
	"slices"

	"github.com/millrace/millrace/internal/base/taskid"
)

// Input is all that an assignment depends on.
type Input struct {
	// Tasks are the tasks to assign. What members say of other tasks is ignored.
	Tasks []Task
	// Members are the live members, with distinct ids.
	Members []Member
	// Config holds the group's settings.
	Config Config
}

// Task is a unit of work.
type Task struct {
	// ID names the task.
	ID taskid.ID
	// Stateful tasks get standbys and warm-ups.
	Stateful bool
	// ChangelogSize is the lag of a member that has none of the task's state.
	ChangelogSize int64
}

// Member is what one process reports when it joins a rebalance.
type Member struct {
	// ID names the member.
	ID string
	// Workers is the member's weight. Less than one counts as one.
	Workers int
	// Tags, such as a rack, name what the member can fail together with.
	Tags map[string]string
	// Subtopologies names the sub-topologies that the member can run. It gets no others.
	Subtopologies []string
	// Active are the tasks that the member claims to own.
	Active []taskid.ID
	// Generation is when it was given them. Of two claims the higher generation wins.
	Generation int32
	// Standby are the tasks that it follows, as a standby or as a warm-up.
	Standby []taskid.ID
	// Lag is how many changelog offsets its state is behind. A task without state is absent.
	Lag map[taskid.ID]int64
}

// Config holds the settings of a group.
type Config struct {
	// Standbys is the number of standby copies wanted of each stateful task.
	Standbys int
	// MaxWarmups limits the warm-ups in the whole group. Less than one counts as one.
	MaxWarmups int
	// AcceptableLag is the greatest lag at which a member may take over a task.
	AcceptableLag int64
}

// Assignment is the result of a rebalance.
type Assignment struct {
	// Members holds each member's tasks, by member id.
	Members map[string]Tasks
	// Unassigned are the tasks that no member can run.
	Unassigned []taskid.ID
}

// Tasks are one member's tasks, by role. Assign sorts each list.
type Tasks struct {
	// Active are the tasks to run.
	Active []taskid.ID
	// Standby are the tasks whose changelogs to follow.
	Standby []taskid.ID
	// Warmup are followed like standbys, in order to take them over.
	Warmup []taskid.ID
}

// Assign returns an assignment with an entry for every member. Its time and
// memory grow with tasks times members when there are standbys, and otherwise
// with sub-topologies times members.
func Assign(in Input) Assignment {
	r := newRebalance(in)
	r.chooseTargets()
	r.chooseActives()
	r.chooseStandbys()

	tasksOf := make([]Tasks, len(r.members))
	for _, t := range r.tasks {
		tasksOf[t.active].Active = append(tasksOf[t.active].Active, t.ID)
		if t.warming {
			tasksOf[t.target].Warmup = append(tasksOf[t.target].Warmup, t.ID)
		}
		for _, m := range t.standbys {
			tasksOf[m].Standby = append(tasksOf[m].Standby, t.ID)
		}
	}
	out := Assignment{Members: make(map[string]Tasks, len(r.members)), Unassigned: r.unassigned}
	for m, member := range r.members {
		out.Members[member.ID] = tasksOf[m]
	}
	return out
}

// chooseActives gives each task to its target if it may go there now, and
// hands out the warm-ups among the rest.
func (r *rebalance) chooseActives() {
	var waiting []*task
	for _, t := range r.tasks {
		t.active = t.target
		if t.Stateful && t.target != t.owner && t.replicaOn(t.target).lag > t.takeoverLag {
			t.active = t.caretaker
			waiting = append(waiting, t)
		}
	}
	// Warm-ups under way keep their place, and the shortest go first.
	slices.SortStableFunc(waiting, func(a, b *task) int {
		x, y := a.replicaOn(a.target), b.replicaOn(b.target)
		return cmp.Or(trueFirst(x.followed, y.followed), cmp.Compare(x.lag, y.lag))
	})
	for _, t := range waiting[:min(len(waiting), max(r.MaxWarmups, 1))] {
		t.warming = true
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
