package assign

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/base/taskid"
)

// maxFaults bounds the length of Validate's error.
const maxFaults = 10

// Validate checks that an assignment, before [Withhold], can be carried out:
// each task that someone can run is active on exactly one member, and members
// get only tasks that they can run, each in one role. It does not judge balance
// or the number of copies. Members without tasks may be left out, and
// Unassigned may be empty.
func Validate(in Input, a Assignment) error {
	v := validator{tasks: make(map[taskid.ID]Task, len(in.Tasks)), owners: make(map[taskid.ID]string)}
	for _, t := range in.Tasks {
		v.tasks[t.ID] = t
	}
	members, runnable := make(map[string]Member, len(in.Members)), make(map[string]bool)
	for _, member := range in.Members {
		members[member.ID] = member
		for _, name := range member.Subtopologies {
			runnable[name] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(a.Members)) {
		if member, found := members[id]; found {
			v.checkMember(member, a.Members[id])
		} else {
			v.fault("member %q is not in the group: assign only to the members given", id)
		}
	}
	for _, t := range in.Tasks {
		if _, owned := v.owners[t.ID]; !owned && runnable[t.ID.Subtopology] {
			v.fault("task %s is active nowhere: give it to a member that can run %q", t.ID, t.ID.Subtopology)
		}
	}
	for _, id := range a.Unassigned {
		if owner, owned := v.owners[id]; owned {
			v.fault("task %s is both unassigned and active on member %q: list only tasks that nobody can run as unassigned", id, owner)
		}
	}
	if v.count > maxFaults {
		v.faults = append(v.faults, fmt.Errorf("and %d more faults", v.count-maxFaults))
	}
	return errors.Join(v.faults...)
}

type validator struct {
	tasks  map[taskid.ID]Task
	owners map[taskid.ID]string
	faults []error
	count  int
}

func (v *validator) fault(format string, args ...any) {
	v.count++
	if v.count <= maxFaults {
		v.faults = append(v.faults, fmt.Errorf(format, args...))
	}
}

func (v *validator) checkMember(member Member, given Tasks) {
	roles := make(map[taskid.ID]string)
	check := func(role string, ids []taskid.ID, needsState bool) {
		for _, id := range ids {
			switch t, known := v.tasks[id]; {
			case !known:
				v.fault("member %q has the unknown task %s as %s: assign only the tasks given", member.ID, id, role)
			case !slices.Contains(member.Subtopologies, id.Subtopology):
				v.fault("member %q has task %s as %s but cannot run %q: choose a member that can", member.ID, id, role, id.Subtopology)
			case roles[id] != "":
				v.fault("member %q has task %s as %s and again as %s: give it one role", member.ID, id, roles[id], role)
			case needsState && !t.Stateful:
				v.fault("member %q has the stateless task %s as %s: only stateful tasks have copies", member.ID, id, role)
			}
			roles[id] = role
		}
	}
	check("active", given.Active, false)
	check("standby", given.Standby, true)
	check("warm-up", given.Warmup, true)
	for _, id := range given.Active {
		if other, owned := v.owners[id]; owned && other != member.ID {
			v.fault("task %s is active on members %q and %q: give it one owner", id, other, member.ID)
		}
		v.owners[id] = member.ID
	}
}
