package assign

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/base/taskid"
)

// BenchmarkAssign times one rebalance for 10,000 stateful tasks, with a standby
// each, on 500 members of unequal size in three racks.
func BenchmarkAssign(b *testing.B) {
	for _, groups := range []int{1, 20, 100} {
		s := newSimulation(b, 1)
		var names []string
		for g := range groups {
			names = append(names, fmt.Sprint("group", g))
			s.Tasks = append(s.Tasks, tasksOf(names[g], 10_000/groups, true)...)
		}
		grow := func(count int) {
			for range count {
				i := len(s.Members) + 1000*int(s.generation)
				s.join(fmt.Sprint("member", i), 1<<(i%4), names...).Tags = map[string]string{"rack": fmt.Sprint(i % 3)}
			}
		}
		measure := func(name string) {
			b.Run(fmt.Sprintf("groups=%d/%s", groups, name), func(b *testing.B) {
				for b.Loop() {
					Withhold(s.Input, Assign(s.Input))
				}
			})
		}
		grow(500)
		measure("first")
		s.rebalance()
		for _, m := range s.Members {
			for _, ids := range [][]taskid.ID{m.Active, m.Standby} {
				for _, id := range ids {
					m.Lag[id] = 0
				}
			}
		}
		measure("settled")
		s.Members = s.Members[100:]
		grow(100)
		measure("fifth-replaced")
	}
}
