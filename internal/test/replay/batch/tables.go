package batch

import (
	"maps"
	"slices"
)

func lastRows(changes []event) map[string]int64 {
	rows := map[string]int64{}
	for _, c := range changes {
		if c.Deleted {
			delete(rows, c.Key)
		} else {
			rows[c.Key] = c.Value
		}
	}
	return rows
}

// tableOf returns the table that a step makes with the given changes.
func tableOf(s Step, t timing, changes []event) node {
	n := node{timing: t, shape: ATable, events: changes, settled: true, history: s.History}
	n.coalesced = !s.Every && !s.Final && s.History == 0
	n.rows = lastRows(n.timeline())
	for _, c := range changes {
		n.lastChange = max(n.lastChange, c.Time)
	}
	return n
}

// timeline returns a table's changes in the order in which they replace each other.
func (n node) timeline() []event {
	if n.history > 0 {
		return byTime(n.events)
	}
	return n.events
}

// written returns the table that a step makes by writing each record of a stream to its key's row.
// Next gives the change from the record and the row, which is zero if there is none.
func written(s Step, in node, next func(record, row event) event) node {
	var changes []event
	rows := map[string]event{}
	expire := func(row event) {
		delete(rows, row.Key)
		changes = append(changes, event{Record: Record{Key: row.Key, Time: row.Time + s.TTL, Deleted: true}, path: row.path})
	}
	for _, e := range in.events {
		if row, found := rows[e.Key]; found && s.TTL > 0 && e.Time >= row.Time+s.TTL {
			expire(row)
		}
		change := next(e, rows[e.Key])
		changes = append(changes, change)
		rows[e.Key] = change
		if change.Deleted {
			delete(rows, e.Key)
		}
	}
	if s.TTL == 0 {
		return tableOf(s, in.timing, changes)
	}
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		expire(rows[key])
	}
	out := tableOf(s, in.timing, changes)
	out.ownTTL = !in.expires
	out.expires = true
	out.except(ofTTL(in))
	return out
}

func toTable(s Step, in node) node {
	out := written(s, in, func(record, _ event) event { return record })
	out.except(ofTable(s, in.events))
	out.racing = out.open == SeveralWriters && in.open == ""
	return out
}

func aggregate(s Step, inputs []node) node {
	in := inputs[0].placed()
	if len(inputs) == 2 {
		in = merge(in, stateless(Step{Op: MapValues}, inputs[1].placed()))
	}
	if s.Window != "" {
		return windowed(s, in)
	}
	out := written(s, in, func(record, row event) event { return fold(s, record, row) })
	out.settled = sequenced(in.events) && (!s.Combine || oncePerKey(in.events))
	return out
}

// fold adds a record to a row. The result is dated by its latest record.
func fold(s Step, record, row event) event {
	record.Value = row.Value + s.Fold.Weight(record.Value)
	record.Time = max(record.Time, row.Time)
	return record
}

// view computes a table's Filter or MapValues.
func view(s Step, in node) node {
	derive := func(value int64) (derived int64, kept bool) {
		if s.Op == Filter {
			return value, Keeps(value, s.N)
		}
		return Mapped(value), true
	}
	out := in
	out.events = nil
	out.rows = map[string]int64{}
	present := map[string]bool{}
	for _, c := range in.events {
		value, kept := derive(c.Value)
		c.Value = value
		c.Deleted = c.Deleted || !kept
		// A filter says nothing of a row that was not there before either, unless that is a version.
		if s.Op != Filter || in.history > 0 || !c.Deleted || present[c.Key] {
			out.events = append(out.events, c)
		}
		present[c.Key] = !c.Deleted
	}
	for key, value := range in.rows {
		if derived, kept := derive(value); kept {
			out.rows[key] = derived
		}
	}
	return out
}

func materialize(s Step, in node) node {
	out := in
	out.coalesced = !s.Every && s.History == 0
	out.ownTTL = false
	return out
}

func regroup(s Step, in node) node {
	out := node{timing: in.timing, shape: ATable, rows: map[string]int64{}, lastChange: in.lastChange}
	out.loseOrder()
	for key, value := range in.rows {
		out.rows[NewKey(key, value, s.N)] += s.Fold.Weight(value)
	}
	maps.DeleteFunc(out.rows, func(_ string, sum int64) bool { return sum == 0 })
	return out
}

// suppress forwards each key's last change in the end. It frees keys in the order of their times, not of their arrival.
func suppress(in node) node {
	out := in
	out.holdForTime()
	out.settled = in.settled && oncePerKey(in.events)
	out.events = inAnyOrder(in.events)
	return out
}

func toStream(in node) node {
	out := in.stream(nil)
	out.except(ofToStream(in))
	if in.coalesced {
		out.inOrder = false
	}
	if in.shape == AWindowed {
		out.rekeyed = true
	}
	for _, c := range in.events {
		if in.shape == AWindowed {
			c.Key = c.plainKey
			c.Value = Paired(c.Value, c.start)
		}
		if !c.Deleted {
			out.events = append(out.events, c)
		}
	}
	if in.coalesced {
		// A commit forwards the rows in any order.
		out.events = inAnyOrder(out.events)
	}
	return out
}
