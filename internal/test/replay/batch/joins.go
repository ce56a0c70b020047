package batch

import (
	"maps"
	"slices"
)

// pair joins two values that may be absent. It reports whether the join has a result for them.
func (j Join) pair(left int64, hasLeft bool, right int64, hasRight bool) (int64, bool) {
	if !hasLeft {
		left = Missing
	}
	if !hasRight {
		right = Missing
	}
	return Paired(left, right), hasLeft && hasRight || hasLeft && j != Inner || hasRight && j == Outer
}

func joinStreams(s Step, left, right node) node {
	var results []event
	add := func(key string, time, l int64, hasLeft bool, r int64, hasRight bool) {
		if value, ok := s.Join.pair(l, hasLeft, r, hasRight); ok {
			results = append(results, event{Record: Record{Key: key, Value: value, Time: time}})
		}
	}
	rightMatched := make([]bool, len(right.events))
	for _, l := range left.events {
		matched := false
		for i, r := range right.events {
			if r.Key == l.Key && l.Time-s.Size <= r.Time && r.Time <= l.Time+s.After {
				matched = true
				rightMatched[i] = true
				add(l.Key, max(l.Time, r.Time), l.Value, true, r.Value, true)
			}
		}
		if !matched {
			add(l.Key, l.Time, l.Value, true, 0, false)
		}
	}
	for i, r := range right.events {
		if !rightMatched[i] {
			add(r.Key, r.Time, 0, false, r.Value, true)
		}
	}
	out := node{timing: left.with(right.timing), shape: AStream, events: inAnyOrder(results)}
	if s.Join != Inner {
		out.holdForTime()
	}
	return out
}

func joinTable(s Step, in, table node) node {
	out := in.stream(nil)
	out.except(ofOlderRows(s, in, table))
	// Unless the table's history is unknown, a lookup that is open for other reasons must still miss no older row.
	bounded := out.open == "" && table.settled && (table.open == "" || table.racing)
	if table.heldForTime && table.history == 0 && table.crossed != 0 {
		// One watermark may release the older rows and any later ones together, those that end the input included.
		out.except(LaterRow)
		bounded = false
	}
	if table.heldForTime {
		out.hint = "the table's rows are held until event time moves on"
		// The stream now waits for whatever the table waits for.
		out.holdForTime()
	}
	if s.Grace > 0 {
		out.holdForTime()
	}
	changes := byKey(table.timeline())
	for _, e := range in.events {
		out.except(ofLaterRows(out, table, e, changes[e.Key]))
		if bounded {
			out.choices = append(out.choices, choiceOf(s, e, changes[e.Key], table.racing))
		}
		rows := table.rows
		if table.settled {
			rows = lastRows(slices.DeleteFunc(slices.Clone(changes[e.Key]), func(c event) bool { return c.Time > e.Time }))
		}
		row, found := rows[e.Key]
		if value, ok := s.Join.pair(e.Value, true, row, found); ok {
			e.Value = value
			out.events = append(out.events, e)
		}
	}
	if s.Grace > 0 {
		out.events = inAnyOrder(out.events)
	}
	return out
}

// choiceOf returns what a record may give if it misses none of its key's older changes, and meets any of the others.
// Changes that race may be applied in any order, so any of them may be the last.
func choiceOf(s Step, record event, changes []event, racing bool) Choice {
	states := append([]event{{Record: Record{Deleted: true}}}, changes...)
	first := 0
	for i, c := range changes {
		if c.Time < record.Time {
			first = i + 1
		}
	}
	if racing {
		first = min(first, 1)
	}
	choice := Choice{Key: record.Key, Time: record.Time}
	for _, row := range states[first:] {
		if value, ok := s.Join.pair(record.Value, true, row.Value, !row.Deleted); ok {
			choice.Values = append(choice.Values, value)
		} else {
			choice.Optional = true
		}
	}
	return choice
}

// referred joins a value with the row that it refers to.
func referred(s Step, value int64, rows map[string]int64) (int64, bool) {
	key, refers := Reference(value, s.N)
	row, found := rows[key]
	return s.Join.pair(value, true, row, refers && found)
}

func joinGlobal(s Step, in, global node) node {
	out := in.stream(nil)
	for _, e := range in.events {
		if value, ok := referred(s, e.Value, global.rows); ok {
			e.Value = value
			out.events = append(out.events, e)
		}
	}
	return out
}

// joined returns a join of tables, with no rows yet.
func joined(s Step, left, right node) node {
	return node{
		timing: left.with(right.timing), shape: ATable, rows: map[string]int64{},
		lastChange: max(left.lastChange, right.lastChange), coalesced: !s.Every,
	}
}

func joinTables(s Step, left, right node) node {
	out := joined(s, left, right)
	rowOf := func(key string, left, right map[string]int64) (int64, bool) {
		l, hasLeft := left[key]
		r, hasRight := right[key]
		return s.Join.pair(l, hasLeft, r, hasRight)
	}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(left.rows)), maps.Keys(right.rows)) {
		if value, ok := rowOf(key, left.rows, right.rows); ok {
			out.rows[key] = value
		}
	}
	out.settled = tableJoinSettles(s, left, right)
	if !out.settled {
		out.loseOrder()
		return out
	}
	// Play both sides' changes in the order of time.
	changes := byTime(slices.Concat(
		onPaths(left.events, func(int, event) string { return "left" }),
		onPaths(right.events, func(int, event) string { return "right" })))
	state := map[string]map[string]int64{"left": {}, "right": {}}
	for _, c := range changes {
		if c.Deleted {
			delete(state[c.path], c.Key)
		} else {
			state[c.path][c.Key] = c.Value
		}
		value, ok := rowOf(c.Key, state["left"], state["right"])
		if ok || out.inOrder {
			out.events = append(out.events, event{Record: Record{Key: c.Key, Value: value, Time: c.Time, Deleted: !ok}, path: c.Key})
		}
	}
	return out
}

func joinForeign(s Step, left, right node) node {
	out := joined(s, left, right)
	out.loseOrder()
	for key, value := range left.rows {
		if result, ok := referred(s, value, right.rows); ok {
			out.rows[key] = result
		}
	}
	out.settled = foreignJoinSettles(s, left, right)
	if !out.settled {
		return out
	}
	partners := byKey(right.events)
	for _, l := range left.events {
		result, ok := out.rows[l.Key]
		if !ok {
			continue
		}
		if key, refers := Reference(l.Value, s.N); refers && partners[key] != nil {
			l.Time = max(l.Time, partners[key][0].Time)
		}
		l.Value = result
		out.events = append(out.events, l)
	}
	return out
}
