package assign

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/base/taskid"
)

func newSimulation(t failer, standbys int, tasks ...Task) *simulation {
	return &simulation{t: t, Input: Input{Tasks: tasks, Config: Config{Standbys: standbys, MaxWarmups: 2, AcceptableLag: 100}}}
}

func sum(partitions ...int32) []taskid.ID {
	var ids []taskid.ID
	for _, p := range partitions {
		ids = append(ids, taskid.ID{Subtopology: "sum", Partition: p})
	}
	return ids
}

// expect runs a rebalance and compares its result.
func (s *simulation) expect(want ...string) {
	s.t.Helper()
	s.rebalance()
	if got, want := describe(s.last), strings.Join(want, "\n")+"\n"; got != want {
		s.t.Fatalf("rebalance %d gave\n%swant\n%s", s.generation, got, want)
	}
}

func TestNewMemberWarmsUpBeforeItTakesOver(t *testing.T) {
	s := newSimulation(t, 0, tasksOf("sum", 2, true)...)
	s.join("a", 1, "sum")
	s.settle(1)

	s.join("b", 1, "sum")
	s.expect("a: active[sum_0 sum_1]", "b: warmup[sum_0]")
	s.advance(101)
	s.expect("a: active[sum_0 sum_1]", "b: warmup[sum_0]")
	s.advance(100)
	s.expect("a: active[sum_1]", "b: standby[sum_0]")
	s.expect("a: active[sum_1]", "b: active[sum_0]")
}

func TestStatelessTaskMovesWithoutWarmingUp(t *testing.T) {
	s := newSimulation(t, 1, tasksOf("map", 2, false)...)
	s.join("a", 1, "map")
	s.settle(1)

	s.join("b", 1, "map")
	s.expect("a: active[map_1]", "b:")
	s.expect("a: active[map_1]", "b: active[map_0]")
}

func TestOrphansGoToTheCaughtUpMemberEvenAgainstBalance(t *testing.T) {
	s := newSimulation(t, 0, tasksOf("sum", 2, true)...)
	s.join("cold", 1, "sum")
	s.join("warm", 1, "sum").Lag = map[taskid.ID]int64{sum(0)[0]: 5, sum(1)[0]: 5000}
	s.Members[0].Lag[sum(1)[0]] = 9000
	s.expect("cold: warmup[sum_1]", "warm: active[sum_0 sum_1]")
}

func TestOrphanPrefersTheLeastLag(t *testing.T) {
	s := newSimulation(t, 0, tasksOf("sum", 1, true)...)
	for id, lag := range map[string]int64{"a": 90, "b": 3, "c": 40} {
		m := s.join(id, 1, "sum")
		m.Standby = sum(0)
		m.Lag[sum(0)[0]] = lag
	}
	s.expect("a:", "b: active[sum_0]", "c:")
}

func TestRestartedGroupFindsItsDisks(t *testing.T) {
	s := newSimulation(t, 0, tasksOf("sum", 3, true)...)
	for id, partition := range map[string]int32{"a": 2, "b": 0, "c": 1} {
		s.join(id, 1, "sum").Lag[sum(partition)[0]] = 5000
	}
	s.expect("a: active[sum_2]", "b: active[sum_0]", "c: active[sum_1]")
}

func TestStandbyInAnotherRackTakesOver(t *testing.T) {
	s := newSimulation(t, 1, tasksOf("sum", 1, true)...)
	for _, id := range []string{"east1", "east2", "west1"} {
		s.join(id, 1, "sum").Tags = map[string]string{"rack": id[:4]}
	}
	s.expect("east1: active[sum_0]", "east2:", "west1: standby[sum_0]")
	s.advance(0)
	s.leave("east1")
	s.expect("east2: standby[sum_0]", "west1: active[sum_0]")
}

func TestStandbysMoveToANewMemberOnlyAfterItsWarmups(t *testing.T) {
	s := newSimulation(t, 1, tasksOf("sum", 6, true)...)
	s.join("a", 1, "sum")
	s.join("b", 1, "sum")
	s.settle(1)

	s.join("c", 1, "sum")
	s.rebalance()
	if given := s.last.Members["c"]; len(given.Warmup) != 2 || len(given.Standby) != 0 {
		t.Fatalf("want only two warm-ups on c:\n%s", describe(s.last))
	}
	s.advance(0)
	s.settle(2)
	for _, given := range s.last.Members {
		if len(given.Active) != 2 || len(given.Standby) != 2 {
			t.Fatalf("want two actives and two standbys each:\n%s", describe(s.last))
		}
	}
}

func TestLeftOverTaskGoesToTheMemberWithWorkersToSpare(t *testing.T) {
	s := newSimulation(t, 0, tasksOf("map", 3, false)...)
	s.join("a", 1, "map")
	s.join("b", 8, "map")
	s.expect("a:", "b: active[map_0 map_1 map_2]")
}

func TestRollingDeployGivesMembersOnlyWhatTheyCanRun(t *testing.T) {
	s := newSimulation(t, 0, append(tasksOf("old", 2, false), tasksOf("new", 2, false)...)...)
	s.join("a", 1, "old")
	s.join("b", 1, "old")
	s.expect("a: active[old_0]", "b: active[old_1]", "unassigned[new_0 new_1]")
	s.Members[0].Subtopologies = []string{"old", "new"}
	s.expect("a: active[new_0 new_1 old_0]", "b: active[old_1]")
	s.Members[1].Subtopologies = []string{"old", "new"}
	s.rebalance()
	s.expect("a: active[new_1 old_0]", "b: active[new_0 old_1]")
}

func TestHigherGenerationWinsAConflict(t *testing.T) {
	s := newSimulation(t, 0, tasksOf("sum", 1, true)...)
	s.join("a", 1, "sum").Active = sum(0)
	b := s.join("b", 1, "sum")
	b.Active = sum(0)
	b.Generation = 7
	s.expect("a:", "b: active[sum_0]")
}

func TestTiedClaimsAreBothGivenUpFirst(t *testing.T) {
	s := newSimulation(t, 0, tasksOf("sum", 1, true)...)
	s.join("a", 1, "sum").Active = sum(0)
	s.join("b", 1, "sum").Active = sum(0)
	s.expect("a: standby[sum_0]", "b:")
	s.expect("a: active[sum_0]", "b:")
}

func TestOddInputStillGivesAnAssignment(t *testing.T) {
	s := newSimulation(t, 5, append(tasksOf("sum", 1, true), tasksOf("sum", 1, true)...)...)
	s.expect("unassigned[sum_0]")
	s.join("a", -3, "sum", "sum", "gone").Active = sum(0, 0, 9)
	s.join("b", 1<<31-1).Standby = sum(0, 9)
	s.expect("a: active[sum_0]", "b:")
}

func TestValidateNamesEachFault(t *testing.T) {
	s := newSimulation(t, 0, append(tasksOf("sum", 1, true), tasksOf("map", 1, false)...)...)
	s.join("a", 1, "sum", "map")
	s.join("b", 1, "sum")
	mapper := []taskid.ID{{Subtopology: "map"}}
	for want, members := range map[string]map[string]Tasks{
		`member "c" is not in the group`:              {"c": {}},
		`task map_0 is active nowhere`:                {"a": {Active: sum(0)}},
		`sum_0 is active on members "a" and "b"`:      {"a": {Active: sum(0)}, "b": {Active: sum(0)}},
		`unknown task sum_7 as standby`:               {"a": {Standby: sum(7)}},
		`"b" has task map_0 as active but cannot`:     {"b": {Active: mapper}},
		`sum_0 as active and again as warm-up`:        {"a": {Active: sum(0), Warmup: sum(0)}},
		`sum_0 as active and again as active`:         {"a": {Active: sum(0, 0)}},
		`"a" has the stateless task map_0 as standby`: {"a": {Standby: mapper}},
		`sum_0 is both unassigned and active`:         {"a": {Active: sum(0)}},
		`and 3 more faults`:                           {"a": {Active: sum(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)}},
	} {
		if err := Validate(s.Input, Assignment{Members: members, Unassigned: sum(0)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Validate(%v) = %v, want an error with %q", members, err, want)
		}
	}
	if err := Validate(s.Input, Assignment{Members: map[string]Tasks{"a": {Active: append(sum(0), mapper...)}}}); err != nil {
		t.Errorf("an unbalanced assignment that omits an idle member was refused: %v", err)
	}
}
