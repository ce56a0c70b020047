package assign

import (
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/base/taskid"
)

const changelogSize = 1_000_000

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// simulation is a group whose members do as they are told.
type simulation struct {
	Input

	t          failer
	generation int32
	last       Assignment
	moves      int // how often a live member has had to give up a task
}

func tasksOf(group string, partitions int, stateful bool) []Task {
	tasks := make([]Task, partitions)
	for p := range tasks {
		tasks[p] = Task{ID: taskid.ID{Subtopology: group, Partition: int32(p)}, Stateful: stateful}
		if stateful {
			tasks[p].ChangelogSize = changelogSize
		}
	}
	return tasks
}

func (s *simulation) join(id string, workers int, groups ...string) *Member {
	s.Members = append(s.Members, Member{ID: id, Workers: workers, Subtopologies: groups, Lag: map[taskid.ID]int64{}})
	return &s.Members[len(s.Members)-1]
}

func (s *simulation) leave(id string) {
	s.Members = slices.DeleteFunc(s.Members, func(m Member) bool { return m.ID == id })
}

// rebalance runs one rebalance, and reports whether another will follow.
func (s *simulation) rebalance() (again bool) {
	s.t.Helper()
	planned := Assign(s.Input)
	if err := Validate(s.Input, planned); err != nil {
		s.t.Fatalf("invalid assignment: %v", err)
	}
	s.last, again = Withhold(s.Input, planned)
	s.generation++
	for i := range s.Members {
		m := &s.Members[i]
		given := s.last.Members[m.ID]
		for _, id := range m.Active {
			if !slices.Contains(given.Active, id) {
				s.moves++
			}
		}
		m.Active = given.Active
		m.Standby = slices.Concat(given.Standby, given.Warmup)
		m.Generation = s.generation
		again = again || len(given.Warmup) > 0
	}
	return again
}

// advance lets owners write, so that state left on a disk goes stale, and
// brings followers to lag. Followers stay behind on a task without an owner.
func (s *simulation) advance(lag int64) {
	for _, t := range s.Tasks {
		if !t.Stateful || !slices.ContainsFunc(s.Members, func(m Member) bool { return slices.Contains(m.Active, t.ID) }) {
			continue
		}
		for _, m := range s.Members {
			switch _, stored := m.Lag[t.ID]; {
			case slices.Contains(m.Active, t.ID):
				m.Lag[t.ID] = 0
			case slices.Contains(m.Standby, t.ID):
				m.Lag[t.ID] = lag
			case stored:
				m.Lag[t.ID] = changelogSize / 2
			}
		}
	}
}

// settle runs rebalances, with followers catching up between them, until none is asked for.
func (s *simulation) settle(limit int) {
	s.t.Helper()
	for range limit {
		again := s.rebalance()
		s.advance(s.Config.AcceptableLag)
		if !again {
			return
		}
	}
	s.t.Fatalf("not settled after %d rebalances:\n%s", limit, describe(s.last))
}

// describe prints one line a member.
func describe(a Assignment) string {
	var text []byte
	for _, id := range slices.Sorted(maps.Keys(a.Members)) {
		text = append(text, id+":"...)
		given := a.Members[id]
		for i, ids := range [][]taskid.ID{given.Active, given.Standby, given.Warmup} {
			if len(ids) > 0 {
				text = fmt.Appendf(text, " %s%v", []string{"active", "standby", "warmup"}[i], ids)
			}
		}
		text = append(text, '\n')
	}
	if len(a.Unassigned) > 0 {
		text = fmt.Appendf(text, "unassigned%v\n", a.Unassigned)
	}
	return string(text)
}
