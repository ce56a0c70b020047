package batch

import "slices"

// The rule: for input that is in order within each partition, or out of order by less than the grace period, no record is late, and
// final results depend on the input alone. This file has every condition under which a step's results are not demanded.
//
// The wall clock, idle timeouts and folds that depend on the order of arrival cannot be written as a Program, and a global table
// is always loaded first. The limits on how input is sent are the fields Pauses and Skew of Expected.

// Exception says why the rule does not determine a step's results.
type Exception string

// The exceptions that the rule states.
const (
	Tie            Exception = "a tie of timestamps decides"
	ArrivalOrder   Exception = "the order of arrival decides"
	SeveralWriters Exception = "a plain table is behind several writers"
	Intermediate   Exception = "a table's intermediate updates depend on commits and on the order of tasks"
	LaterRow       Exception = "merging by timestamp cannot keep a later row from the record"
	RowOutOfOrder  Exception = "rows are out of order by the grace period or more"
)

// The exceptions that follow from a quiet table's delaying no stream: a live lookup cannot know that the change is to come.
const (
	RowFromFuture  Exception = "a shift dates the row before the record, though it is sent later"
	ExpiryInFlight Exception = "a row expires upstream only when its own input moves on"
)

// The exceptions for rows that a lookup cannot wait for.
const (
	SuppressedRow Exception = "a suppressed table shows what it last forwarded"
	OwnRow        Exception = "the row is on its way from the record's own input, of which the application warns"
)

// absorbs reports whether a grace period covers the disorder. If it does not, records are rightly late.
func absorbs(grace, disorder int64) bool { return disorder == 0 || grace > disorder }

// reaches reports whether a table's history is sure to go back to each record of a stream. If not, lookups are rightly too old.
func reaches(table, stream node) bool {
	return table.history == 0 || table.history == Forever || absorbs(table.history, stream.disorder) && !stream.backward && !table.forward
}

// ofTable covers a table that is made from a stream's events.
func ofTable(s Step, events []event) Exception {
	switch {
	case s.History > 0 && anyPair(events, func(a, b event) bool { return a.Time == b.Time }):
		return Tie
	case s.History == 0 && !sequenced(events):
		return SeveralWriters
	}
	return ""
}

// ofTTL covers a table with a TTL. A TTL has no grace period, and the order of a key's records decides whether its row starts afresh.
func ofTTL(in node) Exception {
	if in.disorder > 0 || anyPair(in.events, func(a, b event) bool { return a.path != b.path || a.Time > b.Time }) {
		return ArrivalOrder
	}
	return ""
}

// ofDeduplication covers twins that race, since the first to arrive is kept.
func ofDeduplication(s Step, events []event) Exception {
	if anyPair(events, func(a, b event) bool { return a.path != b.path && twins(s, a, b) }) {
		return ArrivalOrder
	}
	return ""
}

// ofToStream covers a table's changes, taken as records.
func ofToStream(table node) Exception {
	if !table.forwardsAll() {
		return Intermediate
	}
	return ""
}

// ofOlderRows covers the promise that a record misses no row older than itself.
func ofOlderRows(s Step, stream, table node) Exception {
	switch {
	case !absorbs(s.Grace, table.disorder):
		return RowOutOfOrder
	case stream.forward || table.backward:
		return RowFromFuture
	case table.expires && !table.ownTTL:
		return ExpiryInFlight
	case table.suppressed:
		return SuppressedRow
	case table.needsStream, stream.reads&(table.reads|table.consults) != 0 && table.heldForTime:
		return OwnRow
	}
	return ""
}

// ofLaterRows covers the promise that a record meets no later row that merging could have kept from it.
// Changes are those of the record's key.
func ofLaterRows(stream, table node, record event, changes []event) Exception {
	switch {
	case !table.settled && table.lastChange >= record.Time:
		return Intermediate
	case !table.settled:
		return ""
	case slices.ContainsFunc(changes, func(c event) bool { return c.Time == record.Time }):
		return Tie
	case table.history > 0 || stream.readInOrder && table.readInOrder:
		return ""
	case slices.ContainsFunc(changes, func(c event) bool { return c.Time > record.Time }):
		return LaterRow
	}
	return ""
}

// tableJoinSettles reports whether a join of tables makes the same changes in every run.
func tableJoinSettles(s Step, left, right node) bool {
	if !left.settled || !right.settled || left.expires || right.expires {
		return false
	}
	if anyPair(sides(left.events, right.events), func(a, b event) bool { return a.path != b.path && a.Time == b.Time }) {
		return false
	}
	// In an inner join of rows that are written once, whichever comes second makes the one result.
	return left.inOrder && right.inOrder || s.Join == Inner && oncePerKey(left.events) && oncePerKey(right.events)
}

// foreignJoinSettles reports whether a foreign-key join makes the same changes in every run: one for each left row at most.
// An answer is dated by the right change if that comes second, so an older right row must be sure to come first.
func foreignJoinSettles(s Step, left, right node) bool {
	if !left.settled || !oncePerKey(left.events) || !oncePerKey(right.events) || !right.settled || !right.inOrder || left.forward {
		return false
	}
	partners := byKey(right.events)
	return !slices.ContainsFunc(left.events, func(l event) bool {
		key, ok := Reference(l.Value, s.N)
		if !ok || partners[key] == nil {
			return false
		}
		partner := partners[key][0]
		return partner.Deleted || partner.Time == l.Time || s.Join == Left && partner.Time > l.Time
	})
}
