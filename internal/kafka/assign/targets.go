package assign

import (
	"math"
	"slices"
)

// What it costs to make a member a task's target, other things being equal.
// A warm-up only ever moves up this list.
const (
	costFollowedReady = 2 * iota // odd costs mark a replica that is not the most caught up
	costStoredReady
	costFollowedBehind
	costStoredBehind
	costNoState
)

// planner chooses targets as a minimum-cost flow of one unit a task:
//
//	source -> task -> (pool of its sub-topology ->) seat of a member in it -> member -> sink
//
// A task has arcs of its own to the seats of its owner and of members with
// state, and reaches all others through the pool. The arcs out of seats and
// members carry the shares. Shares of a matrix can always be rounded so that
// row and column sums are rounded too, so every task gets through.
type planner struct {
	network

	source, sink, firstMember int
	// Each outweighs all lesser costs in a whole plan together.
	costMove, costRoundUp int64
}

// choice is an arc that stands for a member.
type choice struct{ arc, member int }

func (r *rebalance) chooseTargets() {
	p := new(planner)
	p.source, p.sink, p.firstMember = p.addNodes(1), p.addNodes(1), p.addNodes(len(r.members))
	tasks := int64(len(r.tasks))
	p.costMove = (costNoState+1)*tasks + 1
	p.costRoundUp = p.costMove * (tasks + 1)

	// Members get their arcs to the sink first, so that searches try those first.
	p.addMembers(r)
	direct, pooled := make([][][]choice, len(r.subtopologies)), make([][]choice, len(r.subtopologies))
	for i, sub := range r.subtopologies {
		direct[i], pooled[i] = p.addSubtopology(r, sub)
	}
	p.solve(p.source, p.sink)

	for i, sub := range r.subtopologies {
		var fromPool []int
		for _, c := range pooled[i] {
			for range p.flow(c.arc) {
				fromPool = append(fromPool, c.member)
			}
		}
		for j, t := range sub.tasks {
			if k := slices.IndexFunc(direct[i][j], func(c choice) bool { return p.flow(c.arc) > 0 }); k >= 0 {
				t.target = direct[i][j][k].member
			} else {
				t.target = fromPool[0]
				fromPool = fromPool[1:]
			}
		}
	}
}

func (sub *subtopology) share(workers int) float64 {
	return float64(len(sub.tasks)) * float64(workers) / float64(sub.workers)
}

// roundings returns share rounded down and up, forgiving floating-point error.
func roundings(share float64) (down, up int) {
	const tolerance = 1e-9
	return int(math.Floor(share + tolerance)), int(math.Ceil(share - tolerance))
}

// addShare lets share through, rounded either way. Since rounding up is dear,
// it happens only as often as it must, which is when no share goes short.
func (p *planner) addShare(from, to int, share float64, reluctance int64) {
	down, up := roundings(share)
	if down > 0 {
		p.addArc(from, to, down, 0)
	}
	if up > down {
		p.addArc(from, to, 1, p.costRoundUp+reluctance)
	}
}

func (p *planner) addMembers(r *rebalance) {
	shares := make([]float64, len(r.members))
	for _, sub := range r.subtopologies {
		for _, m := range sub.runners {
			shares[m] += sub.share(r.members[m].Workers)
		}
	}
	// Left-over tasks are best given to members whose workers they burden least.
	leftOver := len(r.tasks)
	burdens := make([]float64, len(r.members))
	var onOffer []float64
	for m, share := range shares {
		down, up := roundings(share)
		leftOver -= down
		burdens[m] = float64(up) / float64(r.members[m].Workers)
		if up > down {
			onOffer = append(onOffer, burdens[m])
		}
	}
	slices.Sort(onOffer)
	for m, share := range shares {
		var reluctance int64
		if leftOver > 0 && burdens[m] > onOffer[leftOver-1] {
			reluctance = 1
		}
		p.addShare(p.firstMember+m, p.sink, share, reluctance)
	}
}

// addSubtopology returns the choices that each task has of its own, and those of the pool.
func (p *planner) addSubtopology(r *rebalance, sub *subtopology) (direct [][]choice, pooled []choice) {
	pool, firstSeat := p.addNodes(1), p.addNodes(len(sub.runners))
	for i, m := range sub.runners {
		p.addShare(firstSeat+i, p.firstMember+m, sub.share(r.members[m].Workers), 0)
		pooled = append(pooled, choice{p.addArc(pool, firstSeat+i, len(sub.tasks), 0), m})
	}
	for _, t := range sub.tasks {
		node := p.addNodes(1)
		p.addArc(p.source, node, 1, 0)
		var choices []choice
		offer := func(member int, cost int64) {
			seat, _ := slices.BinarySearch(sub.runners, member)
			choices = append(choices, choice{p.addArc(node, firstSeat+seat, 1, cost), member})
		}
		if t.owner != nobody {
			offer(t.owner, 0)
		}
		for _, replica := range t.replicas {
			if replica.member != t.owner {
				offer(replica.member, p.moveCost(t, replica.lag)+stateCost(t, replica))
			}
		}
		p.addArc(node, pool, 1, p.moveCost(t, t.ChangelogSize)+costNoState)
		direct = append(direct, choices)
	}
	return direct, pooled
}

// moveCost is the cost of a target, not the owner, that is lag behind. A task
// without an owner has to move too if it must first run on its caretaker.
func (p *planner) moveCost(t *task, lag int64) int64 {
	if t.owner != nobody || t.Stateful && lag > t.takeoverLag {
		return p.costMove
	}
	return 0
}

func stateCost(t *task, r replica) int64 {
	var cost int64
	switch ready := r.lag <= t.takeoverLag; {
	case ready && r.followed:
		cost = costFollowedReady
	case ready:
		cost = costStoredReady
	case r.followed:
		cost = costFollowedBehind
	default:
		cost = costStoredBehind
	}
	// While there is an owner, lags that overtake each other must not change the target.
	if t.owner == nobody && r.lag > t.replicaOn(t.caretaker).lag {
		cost++
	}
	return cost
}
