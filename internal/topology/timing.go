package topology

import (
	"fmt"
	"slices"
)

// Timing is what a step has to do with event time. Its operator declares the first eight
// fields, and [Compile] works out the rest.
type Timing struct {
	// Clocked steps act on event time, so a watermark must reach them on every path.
	Clocked bool
	// Holds says that the step may keep results to forward later, under their old timestamps.
	Holds bool
	// Calls says that it keeps them only until a call returns, and not until event time moves on.
	Calls bool
	// Pauses says that its task takes no input while it keeps any, so they stay in order.
	Pauses bool
	// ReleasesFor, if set, is another step whose held results this one's clock releases.
	ReleasesFor *Node
	// LooksUp says that what the step finds in its Reads must be as of each record's time.
	LooksUp bool
	// ShiftsTime says that a user's function dates the step's results.
	ShiftsTime bool
	// Shift, if set, bounds how far a result's time is from that of the record behind it.
	Shift *TimeShift

	// ShiftNumber is the number in which tasks learn the step's shift. It has no name
	// if the shift is declared, or if no step downstream would notice one.
	ShiftNumber Number
	// ShiftCount is declared with ShiftNumber, and counts the records that have shown a shift forward.
	ShiftCount Number
	// FeedsLookup steps forward every update. Otherwise commit points would decide what a lookup finds.
	FeedsLookup bool
}

// TimeShift is a range of changes to a timestamp, in milliseconds.
type TimeShift struct{ Min, Max int64 }

// planTime decides where watermarks must flow, and declares the numbers that carry them.
func (p *Plan) planTime() {
	p.markWatermarkRecords()
	// user holds, for each step whose timestamps matter, a named step at or below it that they matter to.
	user := map[*Node]*Node{}
	var mark func(n, by *Node)
	mark = func(n, by *Node) {
		if user[n] != nil {
			return
		}
		if n.Name != "" {
			by = n
		}
		user[n] = by
		for _, parent := range n.parents() {
			mark(parent, by)
		}
	}
	for _, n := range p.Nodes {
		if n.Subtopology.Global {
			continue
		}
		if n.Clocked || n.LooksUp {
			mark(n, n)
		}
		if n.LooksUp {
			n.markLookupFeeders(mark)
		}
		if sources := n.meetingSources(); len(sources) > 1 {
			for _, source := range sources {
				if source.Source.Repartition != nil {
					mark(source, source)
				}
			}
		}
	}
	shifts := map[string]int{}
	for _, n := range p.Nodes {
		if user[n] == nil {
			continue
		}
		if n.Source != nil && n.Source.Repartition != nil {
			n.Source.Repartition.declareWatermark()
		}
		if n.ShiftsTime && n.Shift == nil {
			// Such a step may have no name. The number is only what its next record would show again.
			name := user[n].Name
			n.ShiftNumber = Number{Name: fmt.Sprintf("%s:time-shift:%d", name, shifts[name]), Merge: MergeMin, Shared: true, declarer: n}
			n.ShiftCount = Number{Name: n.ShiftNumber.Name + ":count", Merge: MergeSum, Shared: true, declarer: n}
			shifts[name]++
			n.Declare(n.ShiftNumber, n.ShiftCount)
		}
	}
}

func (r *Repartition) declareWatermark() {
	r.Watermarked = true
	r.Reader.Declare(Number{Name: r.ProgressNumber(), Merge: MergeMin})
	if r.WriterHolds() {
		r.Writer.Declare(Number{Name: r.HeldNumber(), Merge: MergeMin}, Number{Name: r.PendingNumber(), Merge: MergeMax})
	}
}

// WriterHolds reports whether the topic's writer may keep results back.
func (r *Repartition) WriterHolds() bool {
	return slices.ContainsFunc(r.Writer.Above(), func(n *Node) bool { return n.Holds })
}

// markWatermarkRecords finds the topics in which an instance of format version 1 writes
// and expects watermark records.
func (p *Plan) markWatermarkRecords() {
	for _, n := range slices.Backward(p.Nodes) {
		passesOn := n.Sink != nil && n.Sink.Repartition != nil && n.Sink.Repartition.WatermarkRecords
		if !n.Clocked && !passesOn {
			continue
		}
		for _, source := range n.Drivers {
			if r := source.Source.Repartition; r != nil && !r.Reply {
				r.WatermarkRecords = true
			}
		}
	}
}

// markLookupFeeders visits the steps on both sides of a lookup, and keeps them from coalescing.
func (n *Node) markLookupFeeders(mark func(n, by *Node)) {
	feeders := n.parents()
	for _, table := range n.Tables() {
		mark(table.Owner, n)
		feeders = append(feeders, table.Owner.parents()...)
	}
	for len(feeders) > 0 {
		feeder := feeders[0]
		feeders = feeders[1:]
		if feeder.FeedsLookup {
			continue
		}
		feeder.FeedsLookup = true
		for _, store := range feeder.Stores {
			store.Uncoalesced = true
		}
		feeders = append(feeders, feeder.parents()...)
	}
}

// Tables returns the stores in the step's own task that it looks rows up in.
func (n *Node) Tables() []*Store {
	return slices.DeleteFunc(slices.Clone(n.Reads), func(s *Store) bool { return s.Owner.Subtopology != n.Subtopology })
}

// parents returns the steps that send records to n, directly or through an internal topic.
func (n *Node) parents() (parents []*Node) {
	if n.Source != nil && n.Source.Repartition != nil {
		return []*Node{n.Source.Repartition.Writer}
	}
	for _, in := range n.Inputs {
		parents = append(parents, in.From)
	}
	return parents
}

// Above returns the steps in n's task whose records reach it, nearest first.
func (n *Node) Above() (above []*Node) {
	reaches := map[*Node]bool{n: true}
	for _, other := range slices.Backward(n.Subtopology.Nodes) {
		if !reaches[other] {
			continue
		}
		if other != n {
			above = append(above, other)
		}
		for _, in := range other.Inputs {
			reaches[in.From] = true
		}
	}
	return above
}

// meetingSources returns the sources whose records, in their order, decide what the step does.
func (n *Node) meetingSources() []*Node {
	sources := slices.Clone(n.Drivers)
	for _, store := range localStores(n) {
		sources = appendNew(sources, store.Owner.Drivers...)
	}
	return sources
}

// Origins returns the sources of users' topics whose records reach n, through any internal topics.
func (n *Node) Origins() (origins []*Node) {
	for _, source := range n.Drivers {
		if r := source.Source.Repartition; r != nil {
			origins = appendNew(origins, r.Writer.Origins()...)
		} else {
			origins = appendNew(origins, source)
		}
	}
	return origins
}
