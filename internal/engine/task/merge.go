package task

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// merger picks the input whose record is to be processed next. That is the oldest record which
// no other input can still precede, as far as [topology.InputGroup.Waits] asks.
// Only the goroutine that runs the task uses it.
type merger struct {
	task    *Task
	groups  []*inputGroup
	offsets watermark.MergeOffsets
	// shifted says that some offset is not zero.
	shifted bool
	// ready holds the groups that have a record, oldest first.
	ready []*inputGroup
	sides []*lookupSide
	// lastArrival is the latest arrival of a record that was picked.
	lastArrival watermark.Arrival
	// blockedBy is the input that the last pick waited for in vain, if any.
	blockedBy *input
}

// inputGroup is a [topology.InputGroup] in one task.
type inputGroup struct {
	*topology.InputGroup
	inputs []*input
	waits  []groupWait
	offset int64
	// sides are the lookups that the group feeds, and whose other side may hold records back inside the task.
	sides []*lookupSide
	// head is the input with the oldest record, and key is that record's time plus offset.
	head *input
	key  int64
	// clearing is set while what must precede head is looked for.
	clearing bool
}

type groupWait struct {
	group *inputGroup
	kind  topology.WaitKind
}

func (m *merger) open(t *Task) {
	m.task = t
	for _, def := range t.config.Layout.InputGroups(t.config.Spec.Subtopology) {
		g := &inputGroup{InputGroup: def}
		for _, in := range t.inputs {
			if slices.Contains(def.Topics, in.Topic) {
				in.group = g
				g.inputs = append(g.inputs, in)
			}
		}
		m.groups = append(m.groups, g)
	}
	for _, g := range m.groups {
		for _, wait := range g.Waits {
			other := m.groupOf(wait.For)
			g.waits = append(g.waits, groupWait{group: other, kind: wait.Kind})
			if wait.Kind != topology.WaitToMerge && !other.Ordered {
				other.followOldest()
			}
		}
	}
	m.applyShifts()
}

func (m *merger) applyShifts() {
	t := m.task
	m.offsets = watermark.OffsetsOf(t.config.Layout, t.config.Spec.Subtopology, t.time.shifts.learnt)
	m.shifted = false
	for _, g := range m.groups {
		g.offset = m.offsets[g.InputGroup]
		m.shifted = m.shifted || g.offset != 0
	}
}

func (m *merger) groupOf(def *topology.InputGroup) *inputGroup {
	return m.groups[slices.IndexFunc(m.groups, func(g *inputGroup) bool { return g.InputGroup == def })]
}

// latest returns the largest timestamp that has been processed of a group, without any shift upstream.
func (m *merger) latest(def *topology.InputGroup) int64 {
	latest := int64(record.NoTime)
	for _, in := range m.groupOf(def).inputs {
		if in.writers != nil {
			return in.writers.reached.InInputTime(in.time)
		}
		latest = max(latest, in.time)
	}
	return latest
}

// pick returns the input to take a record from, or nil if all must wait.
// Each input has its first record prepared, or is empty and does not lag.
// Oldest is the one whose record has the least timestamp.
func (m *merger) pick(oldest *input) *input {
	m.blockedBy = nil
	if !m.mayWait() {
		return oldest
	}
	m.ready = m.ready[:0]
	for _, g := range m.groups {
		g.findHead()
		if g.head == nil {
			continue
		}
		m.ready = append(m.ready, g)
		for i := len(m.ready) - 1; i > 0 && g.precedes(m.ready[i-1]); i-- {
			m.ready[i], m.ready[i-1] = m.ready[i-1], m.ready[i]
		}
	}
	for _, g := range m.ready {
		if in := m.clear(g, g); in != nil {
			m.blockedBy = nil
			if arrival := in.headArrival(); arrival.Stamp > m.lastArrival.Stamp {
				m.lastArrival = arrival
			}
			return in
		}
	}
	return nil
}

// mayWait reports whether anything but the timestamps at hand can decide. In a plain join of users' topics, nothing does.
func (m *merger) mayWait() bool {
	t := m.task
	return t.time.watermarked || m.shifted || len(m.sides) > 0 || slices.ContainsFunc(t.inputs, (*input).atOpenTransaction)
}

// clear returns the head of g if nothing must precede it, or a row that must and can. The record of
// turn is the one whose turn it is: g is another only when it is a table that is read ahead for it.
func (m *merger) clear(g, turn *inputGroup) *input {
	g.clearing = true
	defer func() { g.clearing = false }()
	moment := g.head.headArrival()
	if len(g.inputs) > 1 && !m.emptyInputsReach(g, g.key, moment, false) {
		return nil
	}
	for _, wait := range g.waits {
		first, ready := m.check(g, turn, wait, moment)
		if first != nil {
			return m.clear(first, turn)
		}
		if !ready {
			return nil
		}
	}
	for _, side := range g.sides {
		first, ready := side.check(g.head, moment)
		if first != nil {
			return m.clear(first, turn)
		}
		if ready {
			continue
		}
		if table := side.tableBeforeClock(g); table != nil {
			return m.clear(table, table)
		}
		return nil
	}
	return g.head
}

// check looks at one wait of the head of g. It returns a group to read first, or else whether the wait is over.
func (m *merger) check(g, turn *inputGroup, wait groupWait, moment watermark.Arrival) (first *inputGroup, ready bool) {
	other := wait.group
	if other.clearing { // It is for its sake that g is read.
		return nil, true
	}
	older := other.head != nil && other.precedes(g)
	if wait.kind != topology.WaitForTable {
		// The record of turn may fill the same table. What must follow it is not read ahead of it.
		behindTurn := older && other.Follows(turn.InputGroup) && turn.precedes(other)
		switch {
		case older && g != turn && g.SharesTable(other.InputGroup) && !behindTurn:
			return other, false
		case older && other.precedes(turn): // It has had its turn, and waits itself.
			return nil, false
		}
		return nil, m.emptyInputsReach(other, min(g.key, turn.key), moment, wait.kind == topology.WaitForStream)
	}
	switch table := other.head; {
	case older:
		return other, false
	case other.Ordered || table == nil:
		return nil, m.emptyInputsReach(other, g.key, moment, true)
	case watermark.Add(table.oldestToCome(moment, true), other.offset) >= g.key:
		return nil, true
	case table.lagging() || watermark.Add(table.oldest.From(table.position), other.offset) < g.key:
		// Only one batch is queued at a time, so what lies behind it shows only when it has been taken.
		return other, false
	default:
		m.waitFor(table, moment)
		return nil, false
	}
}

// emptyInputsReach reports whether the inputs of g that have no record cannot get one before a key.
func (m *merger) emptyInputsReach(g *inputGroup, key int64, moment watermark.Arrival, withHeld bool) bool {
	for _, in := range g.inputs {
		if len(in.queue) == 0 && watermark.Add(in.oldestToCome(moment, withHeld), g.offset) < key {
			m.waitFor(in, moment)
			return false
		}
	}
	return true
}

func (m *merger) waitFor(in *input, moment watermark.Arrival) {
	if m.blockedBy == nil {
		m.blockedBy = in
	}
	if in.writers != nil {
		m.task.config.Watermarks.Request(moment.Stamp)
	}
}

// tablesReach reports whether the tables in which the groups' records look rows up have been read up to a time.
func (m *merger) tablesReach(groups []*inputGroup, time int64, moment watermark.Arrival) bool {
	return m.tablesReached(groups, moment) >= time
}

// tablesReached returns the time up to which those tables have been read.
func (m *merger) tablesReached(groups []*inputGroup, moment watermark.Arrival) int64 {
	reached := int64(watermark.Unbounded)
	for _, g := range groups {
		for _, wait := range g.waits {
			if wait.kind != topology.WaitForTable {
				continue
			}
			for _, in := range wait.group.inputs {
				if in.awaitsFetch() {
					return record.NoTime
				}
				reached = min(reached, watermark.Add(in.oldestToCome(moment, true), wait.group.offset-g.offset))
			}
		}
	}
	return reached
}

// awaited names the upstream tasks that a record waits for.
func (m *merger) awaited() []taskid.ID {
	if m.blockedBy == nil || m.blockedBy.writers == nil || m.blockedBy.writers.latest == nil {
		return nil
	}
	return m.blockedBy.writers.latest.Awaited
}

func (g *inputGroup) findHead() {
	g.head = nil
	for _, in := range g.inputs {
		if len(in.queue) > 0 && (g.head == nil || in.headTime < g.head.headTime) {
			g.head = in
		}
	}
	if g.head != nil {
		g.key = g.head.headTime + g.offset
	}
}

// precedes orders two groups' records. In a tie, the topic whose name sorts first goes first.
func (g *inputGroup) precedes(other *inputGroup) bool {
	return g.key < other.key || g.key == other.key && g.head.index < other.head.index
}

func (g *inputGroup) followOldest() {
	for _, in := range g.inputs {
		in.oldest = &watermark.Oldest{}
	}
}

// adoptedWatermark returns the watermark of an internal topic at the task's position in it.
func (g *inputGroup) adoptedWatermark() int64 {
	if len(g.inputs) == 0 { // The topic has fewer partitions than the sub-topology has tasks.
		return watermark.Unbounded
	}
	return g.inputs[0].writers.adopted.value
}

// idleFloor returns the time that all partitions of a group of users' topics have let pass while idle.
func (g *inputGroup) idleFloor() int64 {
	floor := int64(watermark.Unbounded)
	for _, in := range g.inputs {
		floor = min(floor, in.floor)
	}
	return floor
}
