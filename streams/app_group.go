package streams

import (
	"math"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/assign"
	"github.com/millrace/millrace/internal/topology"
)

// InstanceID makes the instance a static member under a name of its own, such as
// its pod's. It then stays in the group when it stops, and if it is back within
// [SessionTimeout] its tasks have waited for it. Without one, a stop hands the
// tasks on at once.
func InstanceID(id string) Option {
	return checked(topology.CheckName("InstanceID", id), func(c *config) { c.Instance = id })
}

// Standbys sets how many other instances keep a copy of each stateful task, to
// take over without a restore. The default is none. Give every instance the same:
// the group's leader uses its own, as it does [MaxWarmups] and [AcceptableLag].
func Standbys(count int) Option {
	return within("Standbys", count, 0, 100, func(c *config) { c.Assignment.Standbys = count })
}

// MaxWarmups sets how many tasks may be copied to new owners at once in the whole
// group. The default is 2.
func MaxWarmups(count int) Option {
	return within("MaxWarmups", count, 1, 100_000, func(c *config) { c.Assignment.MaxWarmups = count })
}

// AcceptableLag sets how many changelog offsets an instance may be behind and yet
// be given a running task. The default is 10,000.
func AcceptableLag(offsets int64) Option {
	return within("AcceptableLag", offsets, 0, math.MaxInt64, func(c *config) { c.Assignment.AcceptableLag = offsets })
}

// Tag names something that the instance can fail together with, as in
// Tag("rack", "a"). A task's copies are spread over the values of each tag.
func Tag(name, value string) Option {
	return required("Tag", name == "", func(c *config) { c.Tags[name] = value })
}

// Assignor replaces [DefaultAssignor] on the group's leader. The result must give
// each task one active owner that can run it, or the leader stops with an error.
// A task that moves is withheld until its old owner has let go, whatever the
// assignor says. A warm-up that catches up starts a new rebalance.
func Assignor(plan func(AssignInput) (Assignment, error)) Option {
	return required("Assignor", plan == nil, func(c *config) {
		c.Assign = func(in AssignInput) (result Assignment, err error) {
			err = task.Protect(func() error {
				result, err = plan(in)
				return err
			})
			return result, err
		}
	})
}

// DefaultAssignor balances tasks by workers, moves as few as it can, prefers
// instances that hold a task's state, and warms a task up before it moves it.
func DefaultAssignor(in AssignInput) (Assignment, error) { return assign.Assign(in), nil }

// AssignInput is what an assignor works from, and must not change:
//
//	Tasks   []AssignTask
//	Members []AssignMember
//	Config  the leader's Standbys, MaxWarmups and AcceptableLag, in fields of those names
type AssignInput = assign.Input

// AssignTask is a task to place:
//
//	ID            its TaskID
//	Stateful      whether it has changelogs
//	ChangelogSize their offsets in all, which is the lag of an instance without its state
type AssignTask = assign.Task

// AssignMember is a live instance:
//
//	ID             its name in this rebalance
//	Workers        its weight
//	Tags           its tags, by name
//	Subtopologies  the names of those that it can run
//	Active         the tasks that it owns, given to it in rebalance Generation
//	Standby        the tasks that it follows
//	Lag            by TaskID, how far its state is behind; absent if it has none
type AssignMember = assign.Member

// Assignment is an assignor's result:
//
//	Members    map[string]MemberTasks, by member ID
//	Unassigned the tasks that no member can run
type Assignment = assign.Assignment

// MemberTasks holds one member's Active, Standby and Warmup tasks, each a []TaskID.
type MemberTasks = assign.Tasks
