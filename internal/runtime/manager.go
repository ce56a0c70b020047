package runtime

import (
	"cmp"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/topology"
)

type idleFolder struct {
	position int64
	since    time.Time
}

func (in *instance) memberConfig() group.Config {
	layout := in.catalog.Layout
	profile := group.Profile{
		Process:  in.dir.Process,
		Workers:  in.config.Workers,
		Tags:     in.config.Tags,
		Address:  in.app.Address(),
		Revision: in.catalog.Revision,
	}
	for _, g := range layout.Subtopologies {
		if g.Global {
			continue
		}
		described := group.Subtopology{Name: g.Name, Tasks: layout.TaskCount(g), Inputs: map[string]int32{}}
		for _, topic := range layout.Topics(g) {
			described.Inputs[topic] = layout.Partitions(topic)
		}
		for _, store := range g.Stores {
			if !store.Unlogged {
				described.Changelogs = append(described.Changelogs, topology.Changelog(layout.App, store))
			}
		}
		slices.Sort(described.Changelogs)
		profile.Subtopologies = append(profile.Subtopologies, described)
	}
	return group.Config{
		Cluster: in.cluster, Group: in.config.ID, Instance: cmp.Or(in.config.Instance, in.dir.Process),
		SessionTimeout: in.config.SessionTimeout,
		Profile:        profile, Settings: in.config.Assignment, Assign: in.config.Assign,
		OwnedTasks: in.announce, Assigned: in.assigned, Evicted: in.evicted,
		Led: func(live []string) {
			in.background.Go(func() { in.fence(func(process string) bool { return !slices.Contains(live, process) }) })
		},
	}
}

func (in *instance) assigned(era group.MembershipEpoch, a group.Assignment) {
	in.directory.doubt()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.era = era
	if in.stopping {
		return
	}
	in.logger.Info("assigned", zap.Stringers("active", a.Active), zap.Stringers("standby", a.Standby), zap.Stringers("warm_up", a.Warmup))
	in.reassign(a)
}

// evicted keeps the stores open and following, since their tasks may well come back.
func (in *instance) evicted() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.era = 0
	for _, s := range in.slots {
		if s.wish.role == Active {
			s.setWish(wish{role: Standby})
		}
	}
	in.released.Raise()
	in.app.changed.Raise()
}

// reassign tells each slot what it is now for. The caller holds the lock.
func (in *instance) reassign(a group.Assignment) {
	wishes := map[taskid.ID]wish{}
	for _, id := range a.Standby {
		wishes[id] = wish{role: Standby}
	}
	for _, id := range a.Warmup {
		wishes[id] = wish{role: Warmup}
	}
	for _, id := range a.Active {
		wishes[id] = wish{role: Active, era: in.era}
	}
	for id := range wishes {
		if in.slots[id] == nil {
			in.addSlot(id)
		}
	}
	for id, s := range in.slots {
		s.setWish(wishes[id])
	}
	in.app.changed.Raise()
}

func (in *instance) addSlot(id taskid.ID) {
	layout := in.catalog.Layout
	// The leader gives a member only tasks of the groups that it described.
	g := layout.Subtopologies[slices.IndexFunc(layout.Subtopologies, func(g *topology.Subtopology) bool {
		return g.Name == id.Subtopology && !g.Global
	})]
	s := &slot{
		in:       in,
		spec:     layout.Task(g, id.Partition),
		logger:   in.logger.With(zap.Stringer("task", id)),
		lag:      unknownLag,
		position: in.idle[id].position,
	}
	in.slots[id] = s
	delete(in.idle, id)
	in.slotsDone.Go(s.live)
}

// recentlyFor is how long a follower that was caught up still counts as such. Its
// lag jumps with each of the owner's commits.
const recentlyFor = 3 * time.Second

func (in *instance) holdings() group.OwnedTasks {
	in.mu.Lock()
	defer in.mu.Unlock()
	h := group.OwnedTasks{Lag: map[taskid.ID]int64{}, Position: map[taskid.ID]int64{}}
	for id, folder := range in.idle {
		h.Position[id] = folder.position
	}
	for id, s := range in.slots {
		if s.claim != 0 && s.claim == in.era {
			h.Active = append(h.Active, id)
		} else if s.wish.role != "" {
			h.Standby = append(h.Standby, id)
		}
		switch {
		case s.run != nil:
			h.Lag[id] = 0
		case s.lag == unknownLag:
			h.Position[id] = s.position
		case time.Since(s.nearAt) < recentlyFor:
			h.Lag[id] = min(s.lag, in.config.Assignment.AcceptableLag)
		default:
			h.Lag[id] = s.lag
		}
	}
	slices.SortFunc(h.Active, taskid.ID.Compare)
	slices.SortFunc(h.Standby, taskid.ID.Compare)
	return h
}

// announce returns the holdings for a join, and notes which followers the leader
// will now know to be ready.
func (in *instance) announce() group.OwnedTasks {
	h := in.holdings()
	in.mu.Lock()
	defer in.mu.Unlock()
	for id, s := range in.slots {
		lag, known := h.Lag[id]
		s.announced = known && lag <= in.config.Assignment.AcceptableLag
	}
	return h
}

// releaseWait is how long a released task waits for slower ones, so that one
// round hands them all on.
const releaseWait = 300 * time.Millisecond

// release tells the group that a task is free. The caller holds the lock.
func (in *instance) release() {
	in.released.Raise()
	if in.stopping {
		return
	}
	if in.pendingRelease != nil {
		in.pendingRelease.Stop()
	}
	for _, s := range in.slots {
		if s.claim != 0 && s.claim == in.era && s.wish.role != Active {
			in.pendingRelease = time.AfterFunc(releaseWait, in.member.Rejoin)
			return
		}
	}
	in.member.Rejoin()
}

// workerFor picks the worker with the fewest tasks of a slot's group, and then
// with the fewest in all. Workers start when they are first needed.
func (in *instance) workerFor(s *slot) *worker {
	in.mu.Lock()
	defer in.mu.Unlock()
	if s.worker != nil {
		return s.worker
	}
	same, all := map[*worker]int{}, map[*worker]int{}
	for _, other := range in.slots {
		all[other.worker]++
		if other.spec.Subtopology == s.spec.Subtopology {
			same[other.worker]++
		}
	}
	if len(in.workers) < in.config.Workers && !slices.ContainsFunc(in.workers, func(w *worker) bool { return all[w] == 0 }) {
		in.workers = append(in.workers, startWorker(in, len(in.workers)))
	}
	s.worker = slices.MinFunc(in.workers, func(a, b *worker) int {
		return cmp.Or(cmp.Compare(same[a], same[b]), cmp.Compare(all[a], all[b]))
	})
	return s.worker
}
