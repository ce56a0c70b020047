package assign

import (
	"slices"

	"github.com/millrace/millrace/internal/base/taskid"
)

// Withhold makes a valid assignment safe to hand out while members keep
// running. A task that another member still claims is active nowhere this
// rebalance, so that the claimant gives it up first; if it is stateful, its next
// owner follows it as a standby meanwhile. FollowUp reports whether any task
// was withheld, and so needs another rebalance.
//
// A member keeps a task if its own claim is of a higher generation than any
// other. Withhold does not change its arguments.
func Withhold(in Input, planned Assignment) (safe Assignment, followUp bool) {
	claims := strongestClaims(in.Members)
	stateful := make(map[taskid.ID]bool, len(in.Tasks))
	for _, t := range in.Tasks {
		stateful[t.ID] = t.Stateful
	}
	safe = Assignment{Members: make(map[string]Tasks, len(planned.Members)), Unassigned: slices.Clone(planned.Unassigned)}
	for member, tasks := range planned.Members {
		given := Tasks{Standby: slices.Clone(tasks.Standby), Warmup: slices.Clone(tasks.Warmup)}
		for _, id := range tasks.Active {
			if claim, claimed := claims[id]; !claimed || claim.member == member && !claim.tied {
				given.Active = append(given.Active, id)
				continue
			}
			followUp = true
			if stateful[id] {
				given.Standby = append(given.Standby, id)
			}
		}
		slices.SortFunc(given.Standby, taskid.ID.Compare)
		safe.Members[member] = given
	}
	return safe, followUp
}
