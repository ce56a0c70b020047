package batch

import (
	"cmp"
	"maps"
	"slices"
)

// The rankings. Each keeps the [TopLength] best by [Score], and gives the [Digest] of that list.
const (
	// TopValues ranks each key's values. In windows it gives final results, as [ToStream] does.
	TopValues Op = "TopValues"
	// TopRows ranks a table's rows in the groups of [NewKey].
	TopRows Op = "TopRows"
	// TopWindows sums each key's values in tumbling or hopping windows, ranks the sums in the groups of [KeyGroup], and gives
	// final results as [ToStream] does. It ranks final sums if the step is Final, and otherwise their updates.
	TopWindows Op = "TopWindows"
)

// TopLength is the n of every ranking.
const TopLength = 3

// Score makes many ties, and lets a sum fall as it grows.
func Score(value int64) int64 { return value % 7 }

// Digest adds an item to the number that stands for a list, so that its key, its value and its position all count.
func Digest(digest int64, key string, value int64) int64 {
	for _, c := range []byte(key) {
		digest = Paired(digest, int64(c))
	}
	return Paired(digest, value)
}

// KeyGroup gives one of n groups by the key alone.
func KeyGroup(key string, n int64) string { return Key(Digest(0, key, 0) % n) }

// digestOfBest breaks ties by key and then by value, as the bytes of both do.
func digestOfBest(items []Record) (digest int64) {
	sorted := slices.SortedFunc(slices.Values(items), func(a, b Record) int {
		return cmp.Or(cmp.Compare(Score(b.Value), Score(a.Value)), cmp.Compare(a.Key, b.Key), cmp.Compare(uint64(a.Value), uint64(b.Value)))
	})
	for _, item := range sorted[:min(TopLength, len(sorted))] {
		digest = Digest(digest, item.Key, item.Value)
	}
	return digest
}

func init() {
	always := func(Step) bool { return true }
	define(TopValues, definition{
		signatures: [][]Shape{{AStream}}, admit: admitInTime, compute: topValues, repartitions: func(s Step) bool { return s.Combine },
	})
	define(TopRows, definition{signatures: [][]Shape{{ATable}}, compute: topRows, repartitions: always})
	define(TopWindows, definition{signatures: [][]Shape{{AStream}}, admit: admitInTime, compute: topWindows, repartitions: always})
}

func topValues(s Step, in []node) node {
	out := summarize(s, in[0], func(values []int64) int64 {
		var items []Record
		for _, value := range values {
			items = append(items, Record{Value: value})
		}
		return digestOfBest(items)
	})
	if s.Window != "" {
		return toStream(out)
	}
	return out
}

func topRows(s Step, in []node) node {
	groups := map[string][]Record{}
	for key, value := range in[0].rows {
		group := NewKey(key, value, s.N)
		groups[group] = append(groups[group], Record{Key: key, Value: value})
	}
	out := regroup(s, in[0])
	out.rows = map[string]int64{}
	for group, rows := range groups {
		out.rows[group] = digestOfBest(rows)
	}
	return out
}

func topWindows(s Step, in []node) node {
	s.Fold = Sum
	s.Final = true
	sums := aggregate(s, in)
	groups := map[string][]Record{}
	results := map[string]event{}
	for _, sum := range sums.events {
		group := KeyGroup(sum.plainKey, s.N)
		row := WindowKey(group, sum.start, sum.start+s.Size)
		groups[row] = append(groups[row], Record{Key: sum.plainKey, Value: sum.Value})
		latest := max(sum.Time, results[row].Time)
		results[row] = event{Record: Record{Key: row, Time: latest}, path: group, plainKey: group, start: sum.start}
	}
	var lists []event
	for _, row := range slices.Sorted(maps.Keys(results)) {
		list := results[row]
		list.Value = digestOfBest(groups[row])
		lists = append(lists, list)
	}
	// A group's windows close in order.
	slices.SortStableFunc(lists, func(a, b event) int { return cmp.Compare(a.start, b.start) })
	sums.events = lists
	return toStream(sums)
}
