package task

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// shiftSet learns by how much the task's steps move timestamps, so that watermarks
// can move with them. Only the goroutine that runs the task uses it.
type shiftSet struct {
	task  *Task
	steps map[*topology.Node]*stepShift
}

// stepShift is what is known of one step's shift. It is no state of the step, and a failed record does not undo it.
type stepShift struct {
	// own is what this task has seen, and siblings the least of what all tasks have committed.
	own      *Int64State
	siblings int64
	// confirmed says that own has been seen since the task started, and so is not that of an earlier deployment.
	confirmed bool
	// count is how many records have shown own, if that is forward, up to [watermark.TrustedAfter].
	// siblingsCount is the sum of what all tasks have committed.
	count         *Int64State
	siblingsCount int64
}

func (s *shiftSet) open(t *Task) {
	s.task = t
	s.steps = map[*topology.Node]*stepShift{}
	for _, step := range t.steps {
		if name := step.Node.ShiftNumber.Name; name != "" {
			step.shift = &stepShift{
				own: step.CommittedInt64(name, watermark.ShiftUnknown), siblings: watermark.ShiftUnknown,
				count: step.CommittedInt64(step.Node.ShiftCount.Name, 0),
			}
			s.steps[step.Node] = step.shift
		}
	}
}

// learnt implements [watermark.Learnt].
func (s *shiftSet) learnt(n *topology.Node) int64 {
	shift := s.steps[n]
	if shift.confirmed {
		return shift.own.value
	}
	return min(shift.own.value, shift.siblings)
}

// trusted is learnt, without a shift forward that too few records have shown.
func (s *shiftSet) trusted(n *topology.Node) int64 {
	shift := s.steps[n]
	return watermark.Trusted(s.learnt(n), max(shift.count.value, shift.siblingsCount))
}

// observe takes in what other tasks have learnt.
func (s *shiftSet) observe(shared map[topology.Number]int64) {
	for n, shift := range s.steps {
		by, found := shared[n.ShiftNumber]
		count := shared[n.ShiftCount]
		if found && (by != shift.siblings || count != shift.siblingsCount) {
			shift.siblings = by
			shift.siblingsCount = count
			s.apply()
		}
	}
}

func (s *shiftSet) apply() {
	s.task.time.merger.applyShifts()
	for _, u := range s.task.time.upstreams {
		u.applyShifts()
	}
}

// Redate must see each record that a user's function has dated, before the step forwards it: from is
// the time of what caused it, and to is its own. It refuses a time that the step may not give.
func (s *Step) Redate(from, to int64) error {
	if to < 0 || to > record.MaxTime {
		return fmt.Errorf("a result is dated %d ms: use a time between 1970 and 2262", to)
	}
	by := to - from
	if declared := s.Node.Shift; declared != nil && (by < declared.Min || by > declared.Max) {
		return fmt.Errorf("a result's time is moved by %v, and WithTimeShift allows %v to %v: correct the time, or widen the bounds",
			milliseconds(by), milliseconds(declared.Min), milliseconds(declared.Max))
	}
	switch shift := s.shift; {
	case shift == nil:
	case !shift.confirmed || by != shift.own.value && shift.own.value != watermark.ShiftVaries:
		return s.task.time.shifts.learn(s, by)
	default:
		s.task.time.shifts.countRecord(shift)
	}
	return nil
}

// countRecord notes one more record that has shown a step's shift.
func (s *shiftSet) countRecord(shift *stepShift) {
	if shift.own.value <= 0 || shift.count.value >= watermark.TrustedAfter {
		return
	}
	shift.count.setForGood(shift.count.value + 1)
	if shift.count.value == watermark.TrustedAfter {
		s.apply()
	}
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func (s *shiftSet) learn(step *Step, by int64) error {
	shift := step.shift
	if shift.confirmed || shift.own.value == watermark.ShiftVaries {
		by = watermark.ShiftVaries
		s.warn(step)
	}
	if by != shift.own.value {
		shift.count.setForGood(0)
	}
	shift.own.setForGood(by)
	shift.confirmed = true
	in := s.task.processor.current.input
	before := s.task.time.merger.offsets
	s.countRecord(shift)
	s.apply()
	if in != nil && s.task.time.merger.offsets[in.group.InputGroup] > before[in.group.InputGroup] {
		// The record is later than it was merged as, so it has rows to wait for.
		return s.task.processor.mergeAgain()
	}
	return nil
}

// warn speaks only if a watermark crosses the step. On a direct path a clock follows the new timestamps by itself.
func (s *shiftSet) warn(step *Step) {
	t := s.task
	feedsSink := slices.ContainsFunc(t.time.sinks, func(sink *sinkProgress) bool { return slices.Contains(sink.upstream.steps, step) })
	if feedsSink || slices.ContainsFunc(step.Node.Drivers, func(n *topology.Node) bool { return n.Source.Repartition != nil }) {
		t.config.Stats.Logger().Warn("a step changes timestamps by varying amounts, so records may be late or windows stay open: "+
			"declare the bounds with WithTimeShift, or date the records at their source with Topic.WithTimestamp",
			zap.Stringer("task", t.config.Spec.ID), zap.String("step", step.Node.Label()))
	}
}
