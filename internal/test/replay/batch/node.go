package batch

import (
	"cmp"
	"fmt"
	"slices"
)

// Shape is what a step gives.
type Shape string

// The shapes.
const (
	AStream   Shape = "stream"
	ATable    Shape = "table"
	AWindowed Shape = "windowed table"
	AGlobal   Shape = "global table"
)

// event is a record on its way.
type event struct {
	Record
	// path names the steps and keys by which it came. Events of one path share every partition and queue, and so arrive in the order
	// of their slice in any run. Events of different paths arrive in any order.
	path string
	// plainKey and start are those of a window.
	plainKey string
	start    int64
}

// timing is what a step's place in the topology says about when its events arrive. A step inherits it from its inputs.
type timing struct {
	// disorder is the most by which a source's record is older than one sent before it.
	disorder int64
	// inOrder is whether each task meets the events in the order of their timestamps, and as it reads their cause.
	inOrder bool
	// readInOrder is whether it reads their causes in that order, though a slow call or a cache may then delay the events.
	readInOrder bool
	// rekeyed is whether the next step with state reads through a repartition topic.
	rekeyed bool
	// resized is whether the number of partitions may differ from the sources'.
	resized bool
	// heldForTime is whether a step upstream delays events until event time moves on.
	heldForTime bool
	// expires is whether a step upstream has a TTL.
	expires bool
	// shift is the sum of the shifts on a path from a source. forward and backward say which kinds are on any path.
	shift             int64
	forward, backward bool
}

// with returns the timing of a step that reads both.
func (t timing) with(other timing) timing {
	return timing{
		disorder:    max(t.disorder, other.disorder),
		inOrder:     t.inOrder && other.inOrder,
		rekeyed:     t.rekeyed || other.rekeyed,
		resized:     t.resized || other.resized,
		readInOrder: t.readInOrder && other.readInOrder,
		heldForTime: t.heldForTime || other.heldForTime,
		expires:     t.expires || other.expires,
		shift:       t.shift,
		forward:     t.forward || other.forward,
		backward:    t.backward || other.backward,
	}
}

// loseOrder notes a step after which merging by timestamp no longer fixes the order of events.
func (t *timing) loseOrder() {
	t.inOrder = false
	t.readInOrder = false
}

// holdForTime notes a step that delays events until event time moves on.
func (t *timing) holdForTime() {
	t.loseOrder()
	t.heldForTime = true
}

// node is the whole output of a step. Steps get their inputs by value, and never change the slices and maps in them.
type node struct {
	timing
	shape  Shape
	events []event
	// open is the exception that leaves the output undetermined, if any.
	open Exception
	// choices is what a lookup may still give when it is open.
	choices []Choice
	// hint says why a result that is demanded is hard to give.
	hint string

	// reads has a bit for each topic that the step's task takes its events from, and crossed one for each
	// that they came through before. A topic's bit is that of the step which reads it.
	reads, crossed uint64
	// consults has the bits of the tables that steps upstream look rows up in.
	consults uint64

	// The rest is for tables.

	rows map[string]int64
	// lastChange is the time of the last change that any run can make.
	lastChange int64
	// settled is whether every run makes the changes in events. If not, only rows and lastChange are known.
	settled bool
	// coalesced is whether a key's change may replace its last one before that is forwarded.
	coalesced bool
	// history is that of a versioned table.
	history int64
	// ownTTL is whether a lookup reads the very store that has the TTL.
	ownTTL bool
	// racing is whether the table is open only because its events, which are known, arrive in any order.
	racing bool
	// suppressed is whether a lookup reads through a Suppress.
	suppressed bool
	// needsStream is whether the table, as one lookup sees it, waits for an internal topic that the lookup's input fills.
	needsStream bool
}

// stream returns a stream of the given events, which arrive as the node's do.
func (n node) stream(events []event) node {
	return node{timing: n.timing, shape: AStream, events: events, open: n.open}
}

// placed returns the stream as a step with state reads it.
func (n node) placed() node {
	if n.rekeyed {
		n.rekeyed = false
		n.reads = 0
		n.loseOrder()
	}
	return n
}

// except leaves the output open, unless the exception is empty.
func (n *node) except(e Exception) { n.open = cmp.Or(n.open, e) }

// forwardsAll reports whether a table forwards exactly its events.
func (n node) forwardsAll() bool { return n.settled && (!n.coalesced || oncePerKey(n.events)) }

func byKey(events []event) map[string][]event {
	groups := map[string][]event{}
	for _, e := range events {
		groups[e.Key] = append(groups[e.Key], e)
	}
	return groups
}

func byTime(events []event) []event {
	return slices.SortedStableFunc(slices.Values(events), func(a, b event) int { return cmp.Compare(a.Time, b.Time) })
}

func oncePerKey(events []event) bool { return len(byKey(events)) == len(events) }

// anyPair reports whether two events of one key, the earlier in the slice first, satisfy a test.
func anyPair(events []event, test func(a, b event) bool) bool {
	for _, group := range byKey(events) {
		for i, b := range group {
			if slices.ContainsFunc(group[:i], func(a event) bool { return test(a, b) }) {
				return true
			}
		}
	}
	return false
}

// sequenced reports whether each key's events arrive in the order of the slice.
func sequenced(events []event) bool {
	return !anyPair(events, func(a, b event) bool { return a.path != b.path })
}

// onPaths returns a copy of events with other paths.
func onPaths(events []event, path func(i int, e event) string) []event {
	out := slices.Clone(events)
	for i, e := range events {
		out[i].path = path(i, e)
	}
	return out
}

// inAnyOrder gives each event a path of its own.
func inAnyOrder(events []event) []event {
	return onPaths(events, func(i int, _ event) string { return fmt.Sprint(i) })
}

// inKeyOrder gives each key one path.
func inKeyOrder(events []event) []event {
	return onPaths(events, func(_ int, e event) string { return e.Key })
}
