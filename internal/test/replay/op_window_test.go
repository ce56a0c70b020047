package replay

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/replay/batch"
)

// regroupingCases regroup windows twice, over input that is out of order. Random topologies seldom go so deep.
func regroupingCases() map[string]Case {
	input := series(0, 60, 0, 10)
	for i := 0; i < len(input); i += 3 {
		input[i].Time -= 25
	}
	days := batch.Step{Window: batch.Tumbling, Via: batch.CalendarDays, Size: dayMillis, Final: true, Combine: true}
	hops := batch.Step{Window: batch.Hopping, Size: 100, After: 30, Final: true}
	updates := batch.Step{Window: batch.Tumbling, Size: 50, Combine: true}
	cases := map[string]Case{}
	for name, windows := range map[string]batch.Step{"days": days, "hops": hops, "updates": updates} {
		windows.Op, windows.In, windows.Fold = batch.OffsetWindows, []int{1}, batch.Sum
		windows.N, windows.Grace = firstTime+333, 26
		c := smallCase()
		c.Input = input
		c.Steps = []batch.Step{
			{Op: batch.Stream},
			{Op: batch.Rekey, In: []int{0}, N: 7},
			windows,
			{Op: batch.RegroupWindows, In: []int{2}, Fold: batch.Reduce, N: 3, Final: true},
			{Op: batch.RegroupWindows, In: []int{3}, Fold: batch.Sum, N: 1, Final: true},
			{Op: batch.EarlyWindows, In: []int{1}, Fold: batch.Count, Window: batch.Tumbling, Size: 50, Grace: 26},
		}
		cases[name] = c
	}
	return cases
}

func TestRegroupedWindowsAgreeWithTheBatchComputation(t *testing.T) {
	for name, c := range regroupingCases() {
		for seed, feed := range []Feed{Live, Backlog, Bursts, Skewed} {
			c.Feed, c.Seed = feed, uint64(seed)
			d, err := Run(c)
			apptest.Must(t, err)
			if d != nil {
				t.Errorf("%s, %s:\n%s", name, feed, d.Details())
			}
		}
	}
}

func TestRegroupedWindowsOnKafka(t *testing.T) {
	for name, c := range regroupingCases() {
		if name == "days" {
			c.Feed = Backlog
		}
		t.Run(fmt.Sprint(name, "-", c.Feed), func(t *testing.T) { runOnKafka(t, c) })
	}
}
