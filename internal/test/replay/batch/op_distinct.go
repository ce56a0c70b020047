package batch

import "slices"

// CountDistinct counts each key's distinct values modulo N, in tumbling or hopping windows or in none.
// With no window it can go Via a "sketch", which is exact for so few.
const CountDistinct Op = "CountDistinct"

func init() {
	define(CountDistinct, definition{
		signatures:   [][]Shape{{AStream}},
		admit:        admitInTime,
		repartitions: func(s Step) bool { return s.Combine },
		compute: func(s Step, in []node) node {
			return summarize(s, in[0], func(values []int64) int64 {
				var ids []int64
				for _, value := range values {
					ids = append(ids, value%s.N)
				}
				slices.Sort(ids)
				return int64(len(slices.Compact(ids)))
			})
		},
	})
}

// admitInTime refuses input that a step's windows would find late.
func admitInTime(s Step, in []node) error {
	if s.Window != "" && !absorbs(s.Grace, in[0].disorder) {
		return ErrLate
	}
	return nil
}

// summarize computes an aggregate that is a function of all the values in a row. It changes
// when a count does, and the count says how many of the row's values each change covers.
func summarize(s Step, in node, summary func(values []int64) int64) node {
	values := map[string][]int64{}
	for key, records := range byKey(in.events) {
		for _, e := range records {
			values[key] = append(values[key], e.Value)
		}
		for _, window := range windowsOf(s, records) {
			row := WindowKey(key, window.start, window.end)
			for _, e := range records {
				if window.holds(s, e.Time) {
					values[row] = append(values[row], e.Value)
				}
			}
		}
	}
	s.Fold = Count
	out := aggregate(s, []node{in})
	for i, change := range out.events {
		out.events[i].Value = summary(values[change.Key][:change.Value])
	}
	out.rows = lastRows(out.events)
	return out
}
