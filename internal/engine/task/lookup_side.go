package task

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// lookupSide keeps the records of one side of a lookup from passing older ones that steps
// on the other side still hold. Only the goroutine that runs the task uses it.
type lookupSide struct {
	own, other *upstream
	// table is nil if only asynchronous calls are waited for. Otherwise it is the store that other fills.
	table *topology.Store
	// state changes whenever the held rows come nearer to their release, as it last did at moved.
	state [3]int64
	moved watermark.Arrival
}

// connectLookups runs once all steps have started.
func (m *merger) connectLookups() {
	for _, step := range m.task.steps {
		if !step.Node.LooksUp {
			continue
		}
		stream := m.task.time.upstreamOf(step.Node)
		for _, store := range step.Node.Tables() {
			table := m.task.time.upstreamOf(store.Owner)
			if m.task.config.Layout.AwaitsHeldRows(step.Node, store) {
				m.addSide(&lookupSide{own: stream, other: table, table: store})
			} else if table.makesCalls() {
				m.addSide(&lookupSide{own: stream, other: table})
			}
			// With a history, a record finds its row however late it comes.
			if stream.makesCalls() && !store.Versioned {
				m.addSide(&lookupSide{own: table, other: stream})
			}
		}
	}
}

func (m *merger) addSide(side *lookupSide) {
	m.sides = append(m.sides, side)
	for _, g := range side.own.groups {
		g.sides = append(g.sides, side)
	}
}

func (u *upstream) makesCalls() bool {
	return slices.ContainsFunc(u.steps, func(s *Step) bool { return s.Node.Calls })
}

// check returns a group to read before a record, or else whether the record may go.
func (s *lookupSide) check(in *input, moment watermark.Arrival) (first *inputGroup, ready bool) {
	due := watermark.Add(in.headTime, s.own.shift.Max)
	if oldest, _ := s.other.underWay(); oldest < due {
		return nil, false
	}
	if s.table == nil || s.heldRows() >= due {
		return nil, true
	}
	// Only later records of the table release its rows.
	for _, g := range s.other.groups {
		if g.head != nil && !g.clearing && (first == nil || g.precedes(first)) {
			first = g
		}
	}
	if first != nil {
		return first, false
	}
	// A whole backlog arrives at once, so its records are soon overdue, though the rows that they wait for are on their way.
	return nil, in.overdue(moment) && s.caughtUp(moment, false) || s.quiet()
}

// caughtUp reports whether the table has taken all that was in the application's input at a moment.
// WithHeld counts the results that upstream tasks hold back.
func (s *lookupSide) caughtUp(moment watermark.Arrival, withHeld bool) bool {
	for in := range s.other.inputs {
		if in.oldestToCome(moment, withHeld) < watermark.Unbounded {
			s.other.task.time.merger.waitFor(in, moment)
			return false
		}
	}
	return true
}

// tableBeforeClock returns a table that a holding step looks rows up in, and that must be read further
// before the step's clock can follow other tasks. One that the waiting group looks up too has to stay behind it.
func (s *lookupSide) tableBeforeClock(waiting *inputGroup) *inputGroup {
	wanted := int64(record.NoTime)
	for _, step := range s.other.steps {
		for _, c := range step.hooks.clocks {
			wanted = max(wanted, c.next.seen)
		}
	}
	for _, g := range s.other.groups {
		for _, wait := range g.waits {
			table := wait.group
			due := wait.kind == topology.WaitForTable && table.head != nil && table.key < wanted
			if due && !table.clearing && !slices.Contains(waiting.waits, wait) {
				return table
			}
		}
	}
	return nil
}

// heldRows bounds the timestamps of the held rows. It leaves out the table's own expiry, which lookups allow for.
func (s *lookupSide) heldRows() int64 {
	oldest := int64(watermark.Unbounded)
	for _, h := range s.other.holds {
		if time, holding := h.oldest(); holding && !slices.Contains(h.step.Node.Reads, s.table) {
			oldest = min(oldest, watermark.Add(time, h.shift))
		}
	}
	return oldest
}

// noteProgress looks for any sign that the held rows will be released.
func (s *lookupSide) noteProgress() {
	if s.table == nil {
		return
	}
	state := [3]int64{s.heldRows()}
	for _, step := range s.other.steps {
		for _, c := range step.hooks.clocks {
			state[1] += c.Seen()
			state[2] += c.Now()
		}
	}
	if t := s.other.task; state != s.state {
		s.state = state
		s.moved = watermark.Arrival{Stamp: t.config.Watermarks.Stamp(), Wall: t.wall}
	}
}

// quiet reports whether the table has stood still for the idle period, with nothing left for it upstream.
// A stream that waited for its held rows then could wait for ever.
func (s *lookupSide) quiet() bool {
	s.noteProgress()
	if !s.caughtUp(s.moved, true) {
		return false
	}
	t := s.other.task
	knownAt := t.wall
	for in := range s.other.inputs {
		if in.writers != nil {
			knownAt = min(knownAt, in.writers.reached.Wall)
		}
	}
	return knownAt-s.moved.Wall >= t.config.Waits.IdleAfter.Milliseconds()
}
