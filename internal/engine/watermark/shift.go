package watermark

import (
	"math"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
)

// A step's shift number holds the constant by which it moves timestamps, or one of these. They
// are ordered so that the least of several tasks' numbers is the safest.
const (
	// ShiftUnknown is that of a step which has yet to forward a record.
	ShiftUnknown = math.MaxInt64
	// ShiftVaries is that of a step which has moved two records by different amounts.
	ShiftVaries = math.MinInt64
)

// Learnt gives the value of a step's shift number.
type Learnt func(*topology.Node) int64

// TrustedAfter is how many records must show one shift forward before the watermark of an internal topic moves by it.
// The first few may be alike by chance, and a watermark that has run ahead can never be taken back.
const TrustedAfter = 100

// Trusted returns the part of a learnt shift by which such a watermark may move, once so many records have shown it.
func Trusted(by, count int64) int64 {
	if by == ShiftUnknown || count >= TrustedAfter {
		return by
	}
	return min(by, 0)
}

// Shift is how timestamps change on all the paths between two steps. A step whose own
// shift is unknown, or varies, counts as making no change.
type Shift struct {
	Min, Max int64
	// Known says that on some path, every step's shift is declared or has been seen.
	Known bool
	// Varies says that on some path, a step changes timestamps by no fixed or declared amount.
	Varies bool
}

// Exact reports whether watermarks can be moved by the shift, and still be true.
func (s Shift) Exact() bool { return s.Known && !s.Varies }

func ownShift(n *topology.Node, learnt Learnt) Shift {
	if n.Shift != nil {
		return Shift{Min: n.Shift.Min, Max: n.Shift.Max, Known: true}
	}
	if n.ShiftNumber.Name == "" {
		return Shift{Known: true}
	}
	switch by := learnt(n); by {
	case ShiftUnknown:
		return Shift{}
	case ShiftVaries:
		return Shift{Known: true, Varies: true}
	default:
		return Shift{Min: by, Max: by, Known: true}
	}
}

// then returns the shift of one stretch of path followed by another.
func (s Shift) then(next Shift) Shift {
	return Shift{Min: s.Min + next.Min, Max: s.Max + next.Max, Known: s.Known && next.Known, Varies: s.Varies || next.Varies}
}

// or returns the shift of a record that may take either of two paths.
func (s Shift) or(other Shift) Shift {
	return Shift{Min: min(s.Min, other.Min), Max: max(s.Max, other.Max), Known: s.Known || other.Known, Varies: s.Varies || other.Varies}
}

// Paths holds the shift to one step from each step above it in its task, that one's own included.
type Paths map[*topology.Node]Shift

// PathsTo returns the shifts on the way to a step.
func PathsTo(to *topology.Node, learnt Learnt) Paths {
	paths := Paths{}
	extend := func(n *topology.Node, rest Shift) {
		for _, in := range n.Inputs {
			shift := ownShift(in.From, learnt).then(rest)
			if other, found := paths[in.From]; found {
				shift = shift.or(other)
			}
			paths[in.From] = shift
		}
	}
	extend(to, Shift{Known: true})
	for _, n := range to.Above() {
		extend(n, paths[n])
	}
	return paths
}

// From returns the shift from any of the given steps, and whether one of them is above the step at all.
func (p Paths) From(steps []*topology.Node) (shift Shift, above bool) {
	for _, n := range steps {
		own, found := p[n]
		switch {
		case found && above:
			shift = shift.or(own)
		case found:
			shift = own
			above = true
		}
	}
	return shift, above
}

// MergeOffsets holds what a task adds to the timestamps of each group of inputs before it compares
// them. Records are then merged in the order of the times that they will have at a lookup.
type MergeOffsets map[*topology.InputGroup]int64

// OffsetsOf returns the merge offsets of a sub-topology. Where a group could have several,
// a stream takes the latest and a table the earliest, so that no row is missed.
func OffsetsOf(layout *topology.Layout, g *topology.Subtopology, learnt Learnt) MergeOffsets {
	streams, tables := MergeOffsets{}, MergeOffsets{}
	gather := func(into MergeOffsets, to *topology.Node, pick func(Shift) int64, merge topology.Merge) {
		paths := PathsTo(to, learnt)
		for _, group := range layout.DrivingGroups(to) {
			shift, _ := paths.From(group.Sources)
			offset := pick(shift)
			if other, found := into[group]; found {
				offset = merge.Of(offset, other)
			}
			into[group] = offset
		}
	}
	for _, n := range g.Nodes {
		if !n.LooksUp {
			continue
		}
		gather(streams, n, func(s Shift) int64 { return s.Max }, topology.MergeMax)
		for _, table := range n.Tables() {
			gather(tables, table.Owner, func(s Shift) int64 { return s.Min }, topology.MergeMin)
		}
	}
	for group, offset := range streams {
		tables[group] = offset
	}
	return tables
}

// MergedTime returns the watermark of a group of users' topics within one task. A record that waits
// for the group is taken only when the group has no older one, so it speaks for the group too.
// Latest gives the largest timestamp that the task has processed of each of the drivers.
func (o MergeOffsets) MergedTime(
	group *topology.InputGroup, drivers []*topology.InputGroup, latest func(*topology.InputGroup) int64,
) int64 {
	merged := int64(record.NoTime)
	for _, driver := range drivers {
		if driver == group || driver.Follows(group) {
			merged = max(merged, Add(latest(driver), o[driver]-o[group]))
		}
	}
	return merged
}

// KeepsOrder reports whether merging alone brings the users' topics among the drivers to a step in order of time.
func (o MergeOffsets) KeepsOrder(drivers []*topology.InputGroup) bool {
	for _, group := range drivers {
		overtakes := func(other *topology.InputGroup) bool {
			return other != group && (other.Repartition != nil || !other.Follows(group) || o[other] != o[group])
		}
		if group.Repartition == nil && slices.ContainsFunc(drivers, overtakes) {
			return false
		}
	}
	return true
}
