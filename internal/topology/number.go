package topology

import "strings"

// Number declares an int64 that a step commits in its task's offset metadata.
type Number struct {
	// Name is part of the stored format. Steps that give the same name share the number.
	Name  string
	Merge Merge
	// Indexed makes Name a prefix. It declares every number whose name goes on with a
	// digit, for a step that learns only at run time how many it needs.
	Indexed bool
	// EventTime marks the time of a clock: a record from before it may be dropped as late.
	EventTime bool
}

// Merge says what becomes of a number when a rescale gives one task the keys of several.
type Merge int

const (
	// MergeMin keeps the least, for a time at which work is due: the earliest misses nothing.
	MergeMin Merge = iota
	// MergeMax keeps the greatest, for a number that must never go back. A clock that
	// did would reopen windows whose rows are gone.
	MergeMax
)

// Of returns the merge of two tasks' values.
func (m Merge) Of(a, b int64) int64 {
	if m == MergeMax {
		return max(a, b)
	}
	return min(a, b)
}

// ClockSeen names the number that holds the latest timestamp which a clock has observed.
func ClockSeen(clock string) string { return clock + ":seen" }

// ClockTime names the number that holds a clock's time.
func ClockTime(clock string) string { return clock + ":time" }

// ProgressNumber names the number that holds the watermark which the topic's reader has reached.
func (r *Repartition) ProgressNumber() string { return r.Name + ":progress" }

// Declare adds to the numbers that the step may commit.
func (n *Node) Declare(numbers ...Number) { n.Numbers = appendNew(n.Numbers, numbers...) }

// DeclareClock declares the two numbers behind an event-time clock.
func (n *Node) DeclareClock(name string) {
	n.Declare(Number{Name: ClockSeen(name), Merge: MergeMax}, Number{Name: ClockTime(name), Merge: MergeMax, EventTime: true})
}

// Number returns the step's declaration that covers a name.
func (n *Node) Number(name string) (Number, bool) {
	for _, number := range n.Numbers {
		if number.covers(name) {
			return number, true
		}
	}
	return Number{}, false
}

// Number returns the declaration that covers a name, whichever step has made it.
func (p *Plan) Number(name string) (Number, bool) {
	for _, n := range p.Nodes {
		if number, declared := n.Number(name); declared {
			return number, true
		}
	}
	return Number{}, false
}

func (n Number) covers(name string) bool {
	if !n.Indexed {
		return name == n.Name
	}
	rest, found := strings.CutPrefix(name, n.Name)
	return found && rest != "" && '0' <= rest[0] && rest[0] <= '9'
}
