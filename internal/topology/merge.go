package topology

import (
	"fmt"
	"slices"
)

// InputGroup is the inputs of a sub-topology that its tasks treat as one when they merge by
// timestamp: an internal topic, or the topics of the sources that share any.
type InputGroup struct {
	Sources []*Node
	Topics  []string
	// Repartition is nil for users' topics.
	Repartition *Repartition
	// Ordered says that each partition is in order of time, if the application's input is.
	Ordered bool
	// Waits lists the groups whose older records must be taken before a record of this one.
	Waits []Wait
	// Peers are the groups of users' topics whose records share a clock or an internal topic
	// with this one's, itself among them. An idle partition is taken to have kept up with them.
	Peers []*InputGroup
	// readAhead says that the group may be read out of turn, for the sake of a lookup.
	readAhead bool
	// tablePeers are the groups that fill a looked-up table together with this one.
	tablePeers []*InputGroup
}

// Wait says that one group's records wait for another's.
type Wait struct {
	For  *InputGroup
	Kind WaitKind
}

// WaitKind says why records wait, and so how long.
type WaitKind int

const (
	// WaitToMerge orders records where a clock already keeps any from being late.
	// It does not wait for results that upstream tasks hold back.
	WaitToMerge WaitKind = iota
	// WaitForStream keeps a row from a table until the older records that look it up have passed.
	WaitForStream
	// WaitForTable keeps a record until every older row is in the table, which is read ahead if need be.
	WaitForTable
)

func (g *InputGroup) waitsFor(other *InputGroup) bool {
	return slices.ContainsFunc(g.Waits, func(w Wait) bool { return w.For == other })
}

func (g *InputGroup) waitsForTable(other *InputGroup) bool {
	return slices.Contains(g.Waits, Wait{For: other, Kind: WaitForTable})
}

// SharesTable reports whether two groups fill a looked-up table together. They are then read ahead together too.
func (g *InputGroup) SharesTable(other *InputGroup) bool { return slices.Contains(g.tablePeers, other) }

// Follows reports whether a record of the group is never taken before an older one of other.
func (g *InputGroup) Follows(other *InputGroup) bool {
	return g.waitsFor(other) && (!g.readAhead || g.SharesTable(other))
}

// AwaitsHeldRows reports whether a step's lookups in a table wait for rows that are held back on their way to it,
// inside the task.
func (l *Layout) AwaitsHeldRows(n *Node, table *Store) bool {
	for _, input := range l.DrivingGroups(table.Owner) {
		if slices.ContainsFunc(l.DrivingGroups(n), func(stream *InputGroup) bool { return !stream.waitsForTable(input) }) {
			return false
		}
	}
	return heldAbove(table)
}

// heldAbove leaves out a step that reads the table. That is its expiry, which lookups allow for by themselves.
func heldAbove(table *Store) bool {
	return slices.ContainsFunc(table.Owner.Above(), func(above *Node) bool {
		return above.Holds && !above.Calls && !slices.Contains(above.Reads, table)
	})
}

// InputGroups returns the groups of a sub-topology's inputs.
func (l *Layout) InputGroups(g *Subtopology) []*InputGroup { return l.merges.groups[g] }

// DrivingGroups returns the groups whose records reach a step.
func (l *Layout) DrivingGroups(n *Node) []*InputGroup { return l.merges.groupsOf(n.Drivers) }

// TimeWarnings lists the places where results may depend on timing, with the remedy for each.
func (l *Layout) TimeWarnings() []string { return l.merges.warnings }

// mergePlan says how each task orders its inputs.
//
// No group waits, directly or through others, for a topic that only its own progress can fill.
// That is why waits never deadlock.
type mergePlan struct {
	layout   *Layout
	groups   map[*Subtopology][]*InputGroup
	bySource map[*Node]*InputGroup
	warnings []string
}

func (l *Layout) planMerges() {
	m := &mergePlan{layout: l, groups: map[*Subtopology][]*InputGroup{}, bySource: map[*Node]*InputGroup{}}
	l.merges = m
	for _, g := range l.Subtopologies {
		m.groupInputs(g)
	}
	for _, r := range l.Repartitions { // Upstream first.
		m.bySource[r.Reader].Ordered = m.writesInOrder(r.Writer)
	}
	m.addWaits()
	m.findReadAhead()
	m.warnOfSharedInputs()
	m.findPeers()
	m.warnOfLoops()
}

func (m *mergePlan) groupInputs(g *Subtopology) {
	together := newSets(len(m.layout.Nodes))
	readers := map[string]*Node{}
	for _, source := range g.Sources {
		for _, topic := range m.layout.topics[source] {
			if other := readers[topic]; other != nil {
				together.join(source, other)
			}
			readers[topic] = source
		}
	}
	groups := map[int]*InputGroup{}
	for _, source := range g.Sources {
		group := groups[together.find(source)]
		if group == nil {
			group = &InputGroup{Repartition: source.Source.Repartition, Ordered: true}
			groups[together.find(source)] = group
			m.groups[g] = append(m.groups[g], group)
		}
		group.Sources = append(group.Sources, source)
		group.Topics = appendNew(group.Topics, m.layout.topics[source]...)
		m.bySource[source] = group
	}
}

func (m *mergePlan) groupsOf(sources []*Node) (groups []*InputGroup) {
	for _, source := range sources {
		groups = appendNew(groups, m.bySource[source])
	}
	return groups
}

func (m *mergePlan) writesInOrder(sink *Node) bool {
	if m.layout.TaskCount(sink.Subtopology) > 1 {
		return false
	}
	shifts, merges := false, false
	for _, n := range sink.Above() {
		if n.Holds && !n.Pauses || n.Shift != nil && n.Shift.Min != n.Shift.Max {
			return false
		}
		shifts = shifts || n.ShiftsTime
		merges = merges || len(n.Inputs) > 1
	}
	unordered := slices.ContainsFunc(m.groupsOf(sink.Drivers), func(g *InputGroup) bool { return !g.Ordered })
	shiftsOnePath := shifts && merges
	return !unordered && !shiftsOnePath
}

// addWaits takes the waits in order of how much depends on them, since one may rule out another.
func (m *mergePlan) addWaits() {
	var lookups, others []*Node
	for _, n := range m.layout.Nodes {
		switch {
		case n.Subtopology.Global:
		case n.LooksUp:
			lookups = append(lookups, n)
		case len(n.Inputs) > 1 || len(localStores(n)) > 0:
			others = append(others, n)
		}
	}
	for _, n := range lookups {
		m.eachLookupPair(n, func(stream, table *InputGroup) {
			if !m.addWait(stream, table, WaitForTable) {
				m.warnings = appendNew(m.warnings, fmt.Sprintf("%s looks rows up in a table that its own input fills through topic %q, "+
					"so it cannot wait for them, and what it finds depends on timing: "+
					"if that matters, Repartition the stream before the step",
					n.Label(), table.Topics[0]))
			}
		})
	}
	// As in Kafka Streams, a task merges all of its users' topics, whether or not they meet.
	for _, g := range m.layout.Subtopologies {
		m.mergeAll(slices.DeleteFunc(slices.Clone(m.groups[g]), func(group *InputGroup) bool { return group.Repartition != nil }))
	}
	for _, n := range lookups {
		m.eachLookupPair(n, func(stream, table *InputGroup) {
			versioned := !slices.ContainsFunc(n.Tables(), func(s *Store) bool { return !s.Versioned })
			if !m.addWait(table, stream, WaitForStream) && !versioned {
				m.warnings = appendNew(m.warnings, fmt.Sprintf("%s may meet rows that are later than its records, because topic %q must "+
					"be read ahead to fill an internal topic that they wait for: if that matters, make the table Versioned",
					n.Label(), table.Topics[0]))
			}
		})
	}
	for _, n := range slices.Concat(lookups, others) {
		m.mergeAll(m.groupsOf(n.meetingSources()))
	}
}

func (m *mergePlan) eachLookupPair(n *Node, visit func(stream, table *InputGroup)) {
	for _, stream := range m.groupsOf(n.Drivers) {
		for _, store := range n.Tables() {
			for _, table := range m.groupsOf(store.Owner.Drivers) {
				visit(stream, table)
			}
		}
	}
}

func (m *mergePlan) mergeAll(groups []*InputGroup) {
	for _, g := range groups {
		for _, other := range groups {
			m.addWait(g, other, WaitToMerge)
		}
	}
}

// addWait reports whether g now waits for other.
func (m *mergePlan) addWait(g, other *InputGroup, kind WaitKind) bool {
	if g == other || g.waitsFor(other) {
		return true
	}
	if m.needsThroughTopic(other, g) {
		return false
	}
	if kind == WaitForTable && readsAhead(other, g) {
		kind = WaitForStream // Each side looks the other up, so neither can go ahead.
	}
	g.Waits = append(g.Waits, Wait{For: other, Kind: kind})
	return true
}

// needsThroughTopic reports whether the progress of from depends on that of to, by a path
// of waits and writers that has at least one internal topic in it.
func (m *mergePlan) needsThroughTopic(from, to *InputGroup) bool {
	type visit struct {
		group   *InputGroup
		written bool
	}
	seen := map[visit]bool{}
	for next := []visit{{group: from}}; len(next) > 0; next = next[1:] {
		v := next[0]
		if seen[v] {
			continue
		}
		seen[v] = true
		for _, wait := range v.group.Waits {
			next = append(next, visit{group: wait.For, written: v.written})
		}
		if r := v.group.Repartition; r != nil {
			for _, input := range m.groupsOf(r.Writer.Drivers) {
				next = append(next, visit{group: input, written: true})
			}
		}
	}
	return seen[visit{group: to, written: true}]
}

// readsAhead reports whether a record of from can make a task read ahead in to.
func readsAhead(from, to *InputGroup) bool {
	return slices.ContainsFunc(from.Waits, func(w Wait) bool {
		return w.Kind == WaitForTable && (w.For == to || readsAhead(w.For, to))
	})
}

func (m *mergePlan) findReadAhead() {
	var ahead []*InputGroup
	for _, n := range m.layout.Nodes {
		if !n.LooksUp {
			continue
		}
		for _, store := range n.Tables() {
			inputs := m.groupsOf(store.Owner.Drivers)
			for _, input := range inputs {
				input.tablePeers = appendNew(input.tablePeers, inputs...)
				if !input.Ordered || m.layout.AwaitsHeldRows(n, store) {
					ahead = appendNew(ahead, input)
				}
			}
			if heldAbove(store) && !m.layout.AwaitsHeldRows(n, store) {
				m.warnings = appendNew(m.warnings, fmt.Sprintf("%s looks rows up in a table whose rows are held back until its own "+
					"input moves on, so it cannot wait for them: if that matters, Repartition the stream before the step", n.Label()))
			}
		}
	}
	for i := 0; i < len(ahead); i++ {
		g := ahead[i]
		g.readAhead = true
		ahead = appendNew(ahead, g.tablePeers...)
		for _, wait := range g.Waits {
			if wait.Kind == WaitForTable {
				ahead = appendNew(ahead, wait.For)
			}
		}
	}
}

// warnOfSharedInputs finds the plain tables whose input is read ahead to release the held rows of another.
func (m *mergePlan) warnOfSharedInputs() {
	lookups := slices.DeleteFunc(slices.Clone(m.layout.Nodes), func(n *Node) bool { return !n.LooksUp })
	var releasing []*InputGroup
	for _, n := range lookups {
		for _, store := range n.Tables() {
			if m.layout.AwaitsHeldRows(n, store) {
				releasing = appendNew(releasing, m.groupsOf(store.Owner.Drivers)...)
			}
		}
	}
	for _, n := range lookups {
		for _, store := range n.Tables() {
			for _, input := range m.groupsOf(store.Owner.Drivers) {
				if !store.Versioned && !heldAbove(store) && slices.Contains(releasing, input) {
					m.warnings = appendNew(m.warnings, fmt.Sprintf("%s may meet rows that are later than its records, "+
						"because topic %q must be read ahead to release the held rows of another table: "+
						"if that matters, make the table Versioned", n.Label(), input.Topics[0]))
				}
			}
		}
	}
}

func (m *mergePlan) findPeers() {
	for _, n := range m.layout.Nodes {
		watermarked := n.Sink != nil && n.Sink.Repartition != nil && n.Sink.Repartition.Watermarked
		if !n.Clocked && !watermarked {
			continue
		}
		origins := m.groupsOf(n.Origins())
		for _, origin := range origins {
			origin.Peers = appendNew(origin.Peers, origins...)
		}
	}
}

func (m *mergePlan) warnOfLoops() {
	_, outputs := m.layout.UserTopics()
	for _, g := range m.layout.Subtopologies {
		for _, topic := range m.layout.Topics(g) {
			if !g.Global && slices.Contains(outputs, topic) {
				m.warnings = appendNew(m.warnings, fmt.Sprintf("topic %q is both written and read by this topology, and no watermark "+
					"passes through it, so windows and joins behind it depend on timing: "+
					"if that matters, use Repartition in its place", topic))
			}
		}
	}
}
