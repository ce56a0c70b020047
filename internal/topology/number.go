package topology

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/offsetmeta"
)

// Number declares an int64 that a step commits in its task's offset metadata.
type Number struct {
	// Name is part of the stored format: the name of a step, store or topic, a colon, and a field.
	Name  string
	Merge Merge
	// Indexed makes Name a prefix. It declares every number whose name goes on with a
	// digit, for a step that learns only at run time how many it needs.
	Indexed bool
	// EventTime marks the time of a clock: a record from before it may be dropped as late.
	EventTime bool
	// Aligned marks a time through which the step has released its results. A cut-over has both
	// applications go to the later of theirs, so the step must be able to: see the task's Clock.OnAlign.
	Aligned bool
	// Shared numbers are merged over all tasks of the sub-topology at each poll of the watermarks, for each task to read.
	Shared bool

	// declarer is the step that declared it first. Steps share a number only by passing its declaration on.
	declarer *Node
}

// OwnName is the name that keeps a number apart from its namesakes, as when a join and an
// aggregate are both called "x". It goes by the step's first store, whose name no other has,
// and so does not change as other steps come and go.
func (n Number) OwnName() string {
	if len(n.declarer.Stores) == 0 {
		return n.declarer.Kind + "/" + n.Name
	}
	return n.declarer.Stores[0].Name + "/" + n.Name
}

// In finds the number among those of a commit. One that has no entry of its own goes on
// from that of its name, which is all that was written before it had a namesake.
func (n Number) In(committed offsetmeta.Numbers) (value int64, found bool) {
	if value, found := committed.Get(n.OwnName()); found {
		return value, true
	}
	return committed.Get(n.Name)
}

// Merge says how several values of a number become one: when a rescale gives one task the
// keys of several, and in the entry that namesakes write together.
type Merge int

const (
	// MergeMin keeps the least, for a time at which work is due: the earliest misses nothing.
	MergeMin Merge = iota
	// MergeMax keeps the greatest, for a number that must never go back. A clock that
	// did would reopen windows whose rows are gone.
	MergeMax
	// MergeSum adds them, for a count of records.
	MergeSum
)

// Of returns the merge of two values.
func (m Merge) Of(a, b int64) int64 {
	switch m {
	case MergeMax:
		return max(a, b)
	case MergeSum:
		return a + b
	default:
		return min(a, b)
	}
}

// ClockSeen names the number that holds the latest timestamp which a clock has observed.
func ClockSeen(clock string) string { return clock + ":seen" }

// ClockTime names the number that holds a clock's time.
func ClockTime(clock string) string { return clock + ":time" }

// ProgressNumber names the number that holds the watermark which the topic's reader has reached.
func (r *Repartition) ProgressNumber() string { return r.Name + ":progress" }

// HeldNumber names the number that holds the time of the oldest result which the topic's writer has yet to send.
func (r *Repartition) HeldNumber() string { return r.Name + ":watermark-held" }

// PendingNumber names the number that says what the topic's writer still has to do without further input.
func (r *Repartition) PendingNumber() string { return r.Name + ":watermark-pending" }

// Declare adds to the numbers that the step may commit.
func (n *Node) Declare(numbers ...Number) {
	for _, number := range numbers {
		if number.declarer == nil {
			number.declarer = n
		}
		n.Numbers = appendNew(n.Numbers, number)
	}
}

// DeclareClock declares the two numbers behind an event-time clock.
func (n *Node) DeclareClock(name string) {
	n.Declare(
		Number{Name: ClockSeen(name), Merge: MergeMax, Shared: true},
		Number{Name: ClockTime(name), Merge: MergeMax, EventTime: true, Aligned: true},
	)
}

// Number returns the step's declaration of a name. For an indexed one, it has the whole name.
func (n *Node) Number(name string) (Number, bool) {
	for _, number := range n.Numbers {
		if number.covers(name) {
			number.Name = name
			number.Indexed = false
			return number, true
		}
	}
	return Number{}, false
}

// Number returns the declaration behind an entry of offset metadata, which may be an own name.
func (g *Subtopology) Number(entry string) (Number, bool) {
	name := entry[strings.LastIndex(entry, "/")+1:]
	for _, n := range g.Nodes {
		if number, declared := n.Number(name); declared && (entry == name || entry == number.OwnName()) {
			return number, true
		}
	}
	return Number{}, false
}

// Namesakes returns the other numbers of the sub-topology that have a number's name.
func (g *Subtopology) Namesakes(number Number) (others []Number) {
	for _, n := range g.Nodes {
		if other, declared := n.Number(number.Name); declared && other.OwnName() != number.OwnName() {
			others = appendNew(others, other)
		}
	}
	return others
}

// NumberNames lists the declared names and own names, for [offsetmeta.Unpack].
func (g *Subtopology) NumberNames() (names []string) {
	for _, n := range g.Nodes {
		for _, number := range n.Numbers {
			names = append(names, number.Name, number.OwnName())
		}
	}
	return names
}

// Changelogs counts the stores whose changelogs' ends share the offset metadata with the numbers.
func (g *Subtopology) Changelogs() int {
	return len(slices.DeleteFunc(slices.Clone(g.Stores), func(s *Store) bool { return Changelog("", s) == "" }))
}

// checkNumbers refuses a sub-topology whose offset metadata is sure not to fit, before anything is
// deployed. It leaves out the steps that learn their numbers at run time, for a task to check.
func (p *Plan) checkNumbers() error {
	var errs []error
	for _, g := range p.Subtopologies {
		numbers := map[string]int64{}
		for _, n := range g.Nodes {
			if slices.ContainsFunc(n.Numbers, func(number Number) bool { return number.Indexed }) {
				continue
			}
			for _, number := range n.Numbers {
				numbers[number.Name] = 0
			}
		}
		if err := offsetmeta.Check(numbers, g.Changelogs()); err != nil {
			errs = append(errs, BuildError(g.Nodes[0], fmt.Errorf("sub-topology %q: %w", g.Name, err)))
		}
	}
	return errors.Join(errs...)
}

func (n Number) covers(name string) bool {
	if !n.Indexed {
		return name == n.Name
	}
	rest, found := strings.CutPrefix(name, n.Name)
	return found && rest != "" && '0' <= rest[0] && rest[0] <= '9'
}
