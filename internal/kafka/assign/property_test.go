package assign

import (
	"flag"
	"fmt"
	"math/big"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/internal/base/taskid"
)

// TestMain fixes the seed. Pass -rapid.seed=0 for a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// anyGroup draws a group in any condition: with stale, conflicting and
// unknown claims, and members that can run different sub-topologies.
func anyGroup(t *rapid.T, maxMembers, maxPartitions int) *simulation {
	s := &simulation{t: t, generation: 10}
	s.Config = Config{Standbys: rapid.IntRange(0, 2).Draw(t, "standbys"), MaxWarmups: rapid.IntRange(1, 3).
		Draw(t, "warmups"), AcceptableLag: 100}
	groups := []string{"x", "y", "z"}[:rapid.IntRange(1, 3).Draw(t, "groups")]
	ids := []taskid.ID{{Subtopology: "gone"}}
	for _, name := range groups {
		s.Tasks = append(s.Tasks, tasksOf(name, rapid.IntRange(1, maxPartitions).Draw(t, "partitions"), rapid.Bool().
			Draw(t, "stateful"))...)
	}
	for _, task := range s.Tasks {
		ids = append(ids, task.ID)
	}
	someTasks := rapid.SliceOfDistinct(rapid.SampledFrom(ids), rapid.ID)
	mixed := rapid.Bool().Draw(t, "mixed")
	for i := range rapid.IntRange(1, maxMembers).Draw(t, "members") {
		m := s.join(fmt.Sprint("m", i), rapid.IntRange(1, 4).Draw(t, "workers"), groups...)
		if mixed {
			m.Subtopologies = rapid.SliceOfDistinct(rapid.SampledFrom(groups), rapid.ID).Draw(t, "runs")
		}
		m.Tags = map[string]string{"rack": rapid.SampledFrom([]string{"east", "west", "north"}).Draw(t, "rack")}
		m.Active, m.Standby = someTasks.Draw(t, "active"), someTasks.Draw(t, "standby")
		m.Generation = rapid.Int32Range(1, 10).Draw(t, "generation")
		m.Lag = rapid.MapOf(rapid.SampledFrom(ids), rapid.SampledFrom([]int64{0, 100, 101, 5000, 2 * changelogSize})).Draw(t, "lag")
	}
	return s
}

// settleLimit allows each task a rebalance to warm up and a rebalance to be withheld.
func (s *simulation) settleLimit() int { return 2*len(s.Tasks) + 2 }

func (s *simulation) runners(group string) []Member {
	return slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return !slices.Contains(m.Subtopologies, group) })
}

func lagOf(m Member, t Task) int64 {
	if lag, found := m.Lag[t.ID]; found {
		return lag
	}
	return t.ChangelogSize
}

// imbalance names a count that is not its exact share rounded, or returns "".
func (s *simulation) imbalance(owners map[taskid.ID]string) string {
	shares, counts := map[[2]string]*big.Rat{}, map[[2]string]int64{}
	for _, task := range s.Tasks {
		runners, workers := s.runners(task.ID.Subtopology), 0
		for _, m := range runners {
			workers += m.Workers
		}
		for _, m := range runners {
			for _, key := range [][2]string{{m.ID, task.ID.Subtopology}, {m.ID, "all groups"}} {
				if shares[key] == nil {
					shares[key] = new(big.Rat)
				}
				shares[key].Add(shares[key], big.NewRat(int64(m.Workers), int64(workers)))
				if owners[task.ID] == m.ID {
					counts[key]++
				}
			}
		}
	}
	for key, share := range shares {
		if share.Cmp(big.NewRat(counts[key]-1, 1)) <= 0 || share.Cmp(big.NewRat(counts[key]+1, 1)) >= 0 {
			return fmt.Sprintf("%s has %d tasks of %s, and a share of %v", key[0], counts[key], key[1], share)
		}
	}
	return ""
}

func (s *simulation) owners() map[taskid.ID]string {
	owners := make(map[taskid.ID]string)
	for _, m := range s.Members {
		for _, id := range m.Active {
			owners[id] = m.ID
		}
	}
	return owners
}

func TestEachTaskHasOneOwnerThatIsReadyForIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anyGroup(t, 6, 8)
		planned := Assign(s.Input)
		safe, followUp := Withhold(s.Input, planned)
		withheld, warmups := false, 0
		for _, given := range planned.Members {
			warmups += len(given.Warmup)
		}
		for _, task := range s.Tasks {
			runners := s.runners(task.ID.Subtopology)
			owners := slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool {
				return !slices.Contains(planned.Members[m.ID].Active, task.ID)
			})
			if len(owners) != min(len(runners), 1) || slices.Contains(planned.Unassigned, task.ID) != (len(runners) == 0) {
				t.Fatalf("%s has %d runners and %d owners:\n%s", task.ID, len(runners), len(owners), describe(planned))
			}
			if len(owners) == 0 {
				continue
			}
			owner := owners[0]
			claimed := slices.Contains(owner.Active, task.ID)
			contested := slices.ContainsFunc(s.Members, func(m Member) bool {
				return m.ID != owner.ID && slices.Contains(m.Active, task.ID) && (!claimed || m.Generation >= owner.Generation)
			})
			if slices.Contains(safe.Members[owner.ID].Active, task.ID) == contested {
				t.Fatalf("%s is contested = %v, yet:\n%s", task.ID, contested, describe(safe))
			}
			withheld = withheld || contested
			if lag := lagOf(owner, task); task.Stateful && !claimed && lag > s.Config.AcceptableLag &&
				slices.ContainsFunc(runners, func(m Member) bool { return lagOf(m, task) < lag }) {
				t.Fatalf("%s went to %s, which is %d behind", task.ID, owner.ID, lag)
			}
		}
		if followUp != withheld || warmups > s.Config.MaxWarmups {
			t.Fatalf("follow-up = %v, withheld = %v, %d warm-ups", followUp, withheld, warmups)
		}
	})
}

func TestInputOrderDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anyGroup(t, 6, 8)
		want := describe(Assign(s.Input))
		s.Tasks, s.Members = rapid.Permutation(s.Tasks).Draw(t, "tasks"), rapid.Permutation(s.Members).Draw(t, "order")
		for _, m := range s.Members {
			slices.Reverse(m.Active)
			slices.Reverse(m.Standby)
			slices.Reverse(m.Subtopologies)
		}
		if got := describe(Assign(s.Input)); got != want {
			t.Fatalf("got\n%swant\n%s", got, want)
		}
	})
}

func TestGroupSettlesBalancedAndThenStaysPut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anyGroup(t, 6, 12)
		s.settle(s.settleLimit())
		if fault := s.imbalance(s.owners()); fault != "" {
			t.Fatalf("%s:\n%s", fault, describe(s.last))
		}
		settled := describe(s.last)
		if again := s.rebalance(); again || describe(s.last) != settled {
			t.Fatalf("a needless rebalance changed\n%sinto\n%s", settled, describe(s.last))
		}
	})
}

func TestStandbysAreCompleteAndSpreadOverRacks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anyGroup(t, 6, 8)
		s.settle(s.settleLimit())
		for _, task := range s.Tasks {
			runners, copies := s.runners(task.ID.Subtopology), 0
			racks, used := map[string]bool{}, map[string]bool{}
			for _, m := range runners {
				racks[m.Tags["rack"]] = true
				if slices.Contains(m.Active, task.ID) || slices.Contains(m.Standby, task.ID) {
					copies++
					used[m.Tags["rack"]] = true
				}
			}
			if task.Stateful && (copies != min(1+s.Config.Standbys, len(runners)) || len(used) != min(copies, len(racks))) {
				t.Fatalf("%s has %d copies in %d of %d racks:\n%s", task.ID, copies, len(used), len(racks), describe(s.last))
			}
		}
	})
}

// fewestMoves tries every balanced assignment of tasks.
func (s *simulation) fewestMoves(tasks []Task, before, after map[taskid.ID]string, moves, best int) int {
	switch {
	case moves >= best:
		return best
	case len(tasks) == 0 && s.imbalance(after) == "":
		return moves
	case len(tasks) == 0:
		return best
	}
	id, runners := tasks[0].ID, s.runners(tasks[0].ID.Subtopology)
	if len(runners) == 0 {
		return s.fewestMoves(tasks[1:], before, after, moves, best)
	}
	for _, m := range runners {
		after[id] = m.ID
		cost := 0
		if owner, owned := before[id]; owned && owner != m.ID {
			cost = 1
		}
		best = s.fewestMoves(tasks[1:], before, after, moves+cost, best)
	}
	return best
}

func TestScalingOutMovesAsFewTasksAsAnyBalancedAssignment(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anyGroup(t, 3, 3)
		s.settle(s.settleLimit())
		s.join("new", rapid.IntRange(1, 4).Draw(t, "workers"), s.Members[0].Subtopologies...)
		want := s.fewestMoves(s.Tasks, s.owners(), map[taskid.ID]string{}, 0, len(s.Tasks)+1)
		s.moves = 0
		s.settle(s.settleLimit())
		if s.moves != want {
			t.Fatalf("moved %d tasks, where %d would do:\n%s", s.moves, want, describe(s.last))
		}
	})
}

func TestWarmupsLastUntilTheyCatchUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anyGroup(t, 5, 12)
		s.settle(s.settleLimit())
		for i := range rapid.IntRange(1, 3).Draw(t, "joiners") {
			s.join(fmt.Sprint("new", i), rapid.IntRange(1, 4).Draw(t, "workers"), "x", "y", "z")
		}
		s.Config.Standbys = 0
		s.rebalance()
		for range 5 {
			before := s.last
			s.advance(rapid.Int64Range(101, changelogSize).Draw(t, "lag"))
			s.rebalance()
			for id, given := range before.Members {
				if !slices.Equal(given.Warmup, s.last.Members[id].Warmup) {
					t.Fatalf("warm-ups changed from\n%sto\n%s", describe(before), describe(s.last))
				}
			}
		}
	})
}
