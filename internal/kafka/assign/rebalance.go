package assign

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/base/taskid"
)

const (
	nobody = -1
	// maxWorkers keeps products of weights and counts far from overflow.
	maxWorkers = 1 << 20
)

// rebalance is the input in a canonical order, with members known by their index.
type rebalance struct {
	Config

	members       []Member
	subtopologies []*subtopology
	tasks         []*task // those that someone can run
	unassigned    []taskid.ID
}

type subtopology struct {
	tasks   []*task
	runners []int // the members that can run it, ascending
	workers int   // of all runners
}

type task struct {
	Task

	subtopology *subtopology
	replicas    []replica // by ascending member; only on runners
	owner       int       // the runner whose claim stands, or nobody
	// caretaker runs the task while its target is more than takeoverLag behind.
	caretaker   int
	takeoverLag int64

	target, active int
	warming        bool
	standbys       []int
}

// replica is what one member has of a stateful task.
type replica struct {
	member   int
	lag      int64
	followed bool // the member keeps it up to date
}

func newRebalance(in Input) *rebalance {
	r := &rebalance{Config: in.Config, members: slices.Clone(in.Members)}
	slices.SortFunc(r.members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	byID := r.addTasks(in.Tasks)

	claims := strongestClaims(r.members)
	for m, member := range r.members {
		for _, id := range member.Active {
			if t := byID[id]; t != nil && claims[id].member == member.ID && t.subtopology.runsOn(m) {
				t.owner = m
			}
		}
		for id, lag := range member.Lag {
			if replica := byID[id].addReplica(m); replica != nil {
				replica.lag = max(lag, 0)
			}
		}
		for _, id := range member.Standby {
			if replica := byID[id].addReplica(m); replica != nil {
				replica.followed = true
			}
		}
	}
	for _, t := range r.tasks {
		t.findCaretaker(max(r.AcceptableLag, 0))
	}
	return r
}

// addTasks sorts tasks into sub-topologies, and returns those that someone can run.
func (r *rebalance) addTasks(tasks []Task) map[taskid.ID]*task {
	subtopologies := make(map[string]*subtopology)
	for m := range r.members {
		member := &r.members[m]
		member.Workers = min(max(member.Workers, 1), maxWorkers)
		for _, name := range member.Subtopologies {
			sub := subtopologies[name]
			if sub == nil {
				sub = new(subtopology)
				subtopologies[name] = sub
			}
			if !sub.runsOn(m) {
				sub.runners = append(sub.runners, m)
				sub.workers += member.Workers
			}
		}
	}
	tasks = slices.SortedFunc(slices.Values(tasks), func(a, b Task) int { return a.ID.Compare(b.ID) })
	byID := make(map[taskid.ID]*task, len(tasks))
	for _, given := range slices.CompactFunc(tasks, func(a, b Task) bool { return a.ID == b.ID }) {
		sub := subtopologies[given.ID.Subtopology]
		if sub == nil {
			r.unassigned = append(r.unassigned, given.ID)
			continue
		}
		if len(sub.tasks) == 0 {
			r.subtopologies = append(r.subtopologies, sub)
		}
		t := &task{Task: given, subtopology: sub, owner: nobody}
		sub.tasks = append(sub.tasks, t)
		r.tasks = append(r.tasks, t)
		byID[t.ID] = t
	}
	return byID
}

func (sub *subtopology) runsOn(member int) bool {
	_, found := slices.BinarySearch(sub.runners, member)
	return found
}

// addReplica returns member's replica, or nil if it could be of no use.
// Members must come in ascending order.
func (t *task) addReplica(member int) *replica {
	if t == nil || !t.Stateful || !t.subtopology.runsOn(member) {
		return nil
	}
	if len(t.replicas) == 0 || t.replicas[len(t.replicas)-1].member != member {
		t.replicas = append(t.replicas, replica{member: member, lag: t.ChangelogSize})
	}
	return &t.replicas[len(t.replicas)-1]
}

func (t *task) findReplica(member int) (int, bool) {
	return slices.BinarySearchFunc(t.replicas, member, func(r replica, m int) int { return cmp.Compare(r.member, m) })
}

// replicaOn returns member's replica, which is an empty one if it has no state.
func (t *task) replicaOn(member int) replica {
	if i, found := t.findReplica(member); found {
		return t.replicas[i]
	}
	return replica{member: member, lag: t.ChangelogSize}
}

// findCaretaker picks the owner, or else the most caught-up member. A task
// without an owner has no reason to wait for a target that is as good as that.
func (t *task) findCaretaker(acceptableLag int64) {
	t.caretaker = t.owner
	t.takeoverLag = acceptableLag
	if t.owner != nobody || !t.Stateful {
		return
	}
	best := replica{member: nobody, lag: math.MaxInt64}
	consider := func(candidate replica) {
		if best.member == nobody || candidate.lag < best.lag {
			best = candidate
		}
	}
	for _, candidate := range t.replicas {
		consider(candidate)
	}
	for _, m := range t.subtopology.runners {
		if _, found := t.findReplica(m); !found {
			consider(t.replicaOn(m))
			break
		}
	}
	t.caretaker = best.member
	t.takeoverLag = max(acceptableLag, best.lag)
}

// claim is the strongest claim to a task.
type claim struct {
	member     string
	generation int32
	tied       bool // a member with a greater id claims it in the same generation
}

func strongestClaims(members []Member) map[taskid.ID]claim {
	claims := make(map[taskid.ID]claim)
	for _, member := range members {
		for _, id := range member.Active {
			switch held, found := claims[id]; {
			case !found || member.Generation > held.generation:
				claims[id] = claim{member: member.ID, generation: member.Generation}
			case member.Generation == held.generation && member.ID != held.member:
				claims[id] = claim{member: min(member.ID, held.member), generation: held.generation, tied: true}
			}
		}
	}
	return claims
}
