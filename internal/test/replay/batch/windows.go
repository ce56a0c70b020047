package batch

import (
	"cmp"
	"maps"
	"slices"
)

// bounds are a window's start and end.
type bounds struct{ start, end int64 }

func (b bounds) holds(s Step, time int64) bool {
	if s.Window == Tumbling || s.Window == Hopping {
		return b.start <= time && time < b.end
	}
	return b.start <= time && time <= b.end
}

// windowsOf returns the windows that one key's records may fall in. Some may be empty or repeated.
func windowsOf(s Step, records []event) []bounds {
	var all []bounds
	for _, e := range byTime(records) {
		switch s.Window {
		case Tumbling, Hopping:
			advance := cmp.Or(s.After, s.Size)
			for start := e.Time - e.Time%advance; start+s.Size > e.Time; start -= advance {
				all = append(all, bounds{start, start + s.Size})
			}
		case Sliding:
			all = append(all, bounds{e.Time - s.Size, e.Time}, bounds{e.Time + 1, e.Time + 1 + s.Size})
		case Session:
			if last := len(all) - 1; last >= 0 && e.Time-all[last].end <= s.Size {
				all[last].end = e.Time
			} else {
				all = append(all, bounds{e.Time, e.Time})
			}
		}
	}
	return all
}

func windowed(s Step, in node) node {
	return windowedIn(s, in, func(records []event) []bounds { return windowsOf(s, records) })
}

// windowedIn aggregates in the windows that a function gives for each key's records.
func windowedIn(s Step, in node, windows func(records []event) []bounds) node {
	var changes []event
	groups := byKey(in.events)
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		all := windows(groups[key])
		slices.SortFunc(all, func(a, b bounds) int { return cmp.Compare(a.start, b.start) })
		for _, window := range slices.Compact(all) {
			changes = append(changes, updatesOf(s, window, groups[key])...)
		}
	}
	out := tableOf(s, in.timing, changes)
	out.shape = AWindowed
	if s.Final {
		out.holdForTime()
		return out
	}
	// The updates of sliding windows and of sessions show when each window came to be, which the rule does not fix.
	out.settled = sequenced(in.events) && (s.Window == Tumbling || s.Window == Hopping)
	return out
}

// updatesOf returns the changes that one key's records make to a window, or only the last for final results.
func updatesOf(s Step, window bounds, records []event) []event {
	var updates []event
	var row event
	for _, e := range records {
		if !window.holds(s, e.Time) {
			continue
		}
		row = fold(s, e, row)
		row.Key = WindowKey(e.Key, window.start, window.end)
		row.plainKey = e.Key
		row.start = window.start
		row.path = row.Key
		updates = append(updates, row)
	}
	if !s.Final || len(updates) == 0 {
		return updates
	}
	// A key's windows close in order.
	row.path = row.plainKey
	return []event{row}
}
