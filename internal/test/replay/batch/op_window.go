package batch

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

const (
	// OffsetWindows aggregates in tumbling or hopping windows, one of which starts at the time N.
	// Via [CalendarDays], their Size is a day.
	OffsetWindows Op = "offset-windows"
	// RegroupWindows sums the rows of each window under N new keys.
	RegroupWindows Op = "regroup-windows"
	// EarlyWindows is a windowed aggregate with early results, of which only the final ones are kept, as by [ToStream].
	EarlyWindows Op = "early-windows"
)

// CalendarDays has [OffsetWindows] use the days of a time zone.
const CalendarDays = "calendar"

func init() {
	define(OffsetWindows, definition{
		signatures: [][]Shape{{AStream}}, compute: offsetWindows,
		admit: func(s Step, in []node) error {
			if s.Via == CalendarDays && in[0].forward {
				return errors.New("records that are moved forward may put a day's sentinels in the grace period of the day before")
			}
			if !absorbs(s.Grace, in[0].disorder) {
				return ErrLate
			}
			return nil
		},
	})
	define(RegroupWindows, definition{
		signatures: [][]Shape{{AWindowed}}, compute: regroupWindows, repartitions: func(Step) bool { return true },
		admit: func(s Step, _ []node) error {
			if s.Window == Sliding || s.Window == Session {
				return errors.New("keys do not share their sliding windows or sessions")
			}
			return nil
		},
	})
	define(EarlyWindows, definition{
		signatures: [][]Shape{{AStream}},
		compute: func(s Step, in []node) node {
			s.Final = true
			return toStream(windowed(s, in[0].placed()))
		},
	})
}

func offsetWindows(s Step, inputs []node) node {
	in, advance := inputs[0].placed(), cmp.Or(s.After, s.Size)
	out := windowedIn(s, in, func(records []event) (all []bounds) {
		for _, e := range records {
			sinceStart := ((e.Time-s.N)%advance + advance) % advance
			for start := e.Time - sinceStart; start+s.Size > e.Time; start -= advance {
				all = append(all, bounds{max(start, 0), start + s.Size}) // The first day starts at the epoch.
			}
		}
		return all
	})
	if s.Combine && !s.Final {
		out.settled = out.settled && oncePerKey(in.events)
	}
	return out
}

// WindowGroup returns the number by which [NewKey] finds a row's group. It ignores the value,
// or which groups are left empty would depend on the intermediate updates.
func WindowGroup(key string) int64 { return int64(key[len(key)-1]) }

func regroupWindows(s Step, inputs []node) node {
	in := inputs[0]
	last := map[string]event{}
	for _, e := range in.events {
		e.Time = max(e.Time, last[e.Key].Time)
		last[e.Key] = e
	}
	groups := map[string]event{}
	for _, key := range slices.Sorted(maps.Keys(last)) {
		row := last[key]
		group := NewKey(row.plainKey, WindowGroup(row.plainKey), s.N)
		row.Key = group + strings.TrimPrefix(key, row.plainKey)
		row.plainKey = group
		row.path = group
		groups[row.Key] = fold(s, row, groups[row.Key])
	}
	results := slices.SortedFunc(maps.Values(groups), func(a, b event) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.Key, b.Key))
	})
	out := tableOf(s, in.timing, results)
	out.shape = AWindowed
	out.settled = s.Final
	out.loseOrder()
	if s.Final {
		out.holdForTime()
	}
	return out
}
