package assign

import (
	"cmp"
	"slices"
)

// standbyPlacer keeps the standbys that exist, adds those that are missing,
// and then moves one at a time while that separates a task's copies better
// or, failing that, evens out the load. Its result is a fixed point, so a
// settled group's standbys stay put.
type standbyPlacer struct {
	workers []int
	counts  []int     // standbys on each member
	shared  [][]int32 // how many tag values each pair of members has in common
}

func (r *rebalance) chooseStandbys() {
	if r.Standbys <= 0 {
		return
	}
	p := newStandbyPlacer(r.members)
	stateful := slices.DeleteFunc(slices.Clone(r.tasks), func(t *task) bool { return !t.Stateful })
	for _, t := range stateful {
		p.keep(t, r.Standbys)
	}
	for _, t := range stateful {
		// A warm-up stands in for a new standby, but does not evict a warm one.
		wanted := min(r.Standbys, len(t.subtopology.runners)-1)
		if t.warming {
			wanted--
		}
		for len(t.standbys) < wanted {
			best, _ := p.bestPlace(t, nobody)
			p.add(t, best)
		}
	}
	// Evening out the load can wait: new standbys would slow the warm-ups down.
	evenOut := !slices.ContainsFunc(stateful, func(t *task) bool { return t.warming })
	for moved := true; moved; {
		moved = false
		for _, t := range stateful {
			moved = p.improve(t, evenOut) || moved
		}
	}
}

func newStandbyPlacer(members []Member) *standbyPlacer {
	p := &standbyPlacer{counts: make([]int, len(members))}
	tagged := make(map[[2]string][]int)
	for m, member := range members {
		p.workers = append(p.workers, member.Workers)
		p.shared = append(p.shared, make([]int32, len(members)))
		for name, value := range member.Tags {
			tag := [2]string{name, value}
			tagged[tag] = append(tagged[tag], m)
		}
	}
	for _, alike := range tagged {
		for _, a := range alike {
			for _, b := range alike {
				p.shared[a][b]++
			}
		}
	}
	return p
}

// keep makes standbys of up to limit members that have the task's state already.
func (p *standbyPlacer) keep(t *task, limit int) {
	candidates := slices.DeleteFunc(slices.Clone(t.replicas), func(r replica) bool {
		// State that was left on a disk is worth less than a warm-up's.
		return t.hasRole(r.member) || t.warming && !r.followed
	})
	for len(t.standbys) < limit && len(candidates) > 0 {
		best := slices.MinFunc(candidates, func(a, b replica) int {
			return cmp.Or(
				cmp.Compare(p.overlap(t, a.member, nobody), p.overlap(t, b.member, nobody)),
				trueFirst(a.followed, b.followed),
				cmp.Compare(a.lag, b.lag))
		})
		p.add(t, best.member)
		candidates = slices.DeleteFunc(candidates, func(r replica) bool { return r == best })
	}
}

func (p *standbyPlacer) add(t *task, member int) {
	t.standbys = append(t.standbys, member)
	p.counts[member]++
}

func (t *task) hasRole(member int) bool {
	return member == t.active || t.warming && member == t.target || slices.Contains(t.standbys, member)
}

// overlap counts the tag values that member shares with the task's active and its standbys other than leaving.
func (p *standbyPlacer) overlap(t *task, member, leaving int) int32 {
	overlap := p.shared[t.active][member]
	for _, standby := range t.standbys {
		if standby != leaving {
			overlap += p.shared[standby][member]
		}
	}
	return overlap
}

// lighter reports whether a with one more standby has fewer a worker than b with extra more.
func (p *standbyPlacer) lighter(a, b, extra int) bool {
	return int64(p.counts[a]+1)*int64(p.workers[b]) < int64(p.counts[b]+extra)*int64(p.workers[a])
}

// bestPlace returns the free member with the least overlap and then the least load, or nobody.
func (p *standbyPlacer) bestPlace(t *task, leaving int) (best int, least int32) {
	best = nobody
	// Starting after the active scatters one member's standbys, and so its tasks when it dies.
	runners := t.subtopology.runners
	start, _ := slices.BinarySearch(runners, t.active)
	for _, part := range [][]int{runners[start:], runners[:start]} {
		for _, m := range part {
			overlap := p.overlap(t, m, leaving)
			if (best == nobody || overlap < least || overlap == least && p.lighter(m, best, 1)) && !t.hasRole(m) {
				best = m
				least = overlap
			}
		}
	}
	return best, least
}

func (p *standbyPlacer) improve(t *task, evenOut bool) (moved bool) {
	for i, from := range t.standbys {
		to, overlap := p.bestPlace(t, from)
		if now := p.overlap(t, from, from); to != nobody && (overlap < now || overlap == now && evenOut && p.lighter(to, from, 0)) {
			t.standbys[i] = to
			p.counts[from]--
			p.counts[to]++
			moved = true
		}
	}
	return moved
}
