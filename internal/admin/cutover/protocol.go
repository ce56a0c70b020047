// Package cutover hands an application's outputs to its shadow, at a set of input offsets.
//
// [Protocol] decides the rounds as a pure function of what the two groups have committed. [NewPlan] checks
// that a cut-over is possible, and [Plan.Apply] is the shell that gives the orders and writes the verdict.
//
// Nothing is decided until the verdict, which is one record in the old application's meta topic. A fence is written only
// while every task of both applications is halted at the cut. No task goes on until it reads a verdict, and only the
// first counts. So a fence that counts finds them all still halted, however late it arrives.
//
// Only streams/admin calls the package.
package cutover

import (
	"cmp"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/orders"
)

// Look is what Kafka shows of both groups at about one moment.
type Look struct{ Old, New []orders.Partition }

// Action is what the shell must do after a look.
type Action int

// The actions.
const (
	// Wait means to look again.
	Wait Action = iota
	// GiveOrder means to give [Protocol.Order] to both applications.
	GiveOrder
	// Fence means to write the verdict. The cut is the order's bound.
	Fence
)

// Protocol takes two applications through the rounds of a cut-over:
//
//	hold   Both stop taking input. The cut is where the input then ends.
//	drain  Both run to the cut, and finish all that follows. If their clocks then differ, they drain again with the later times.
//	halt   Both make a last commit. If that shows any change since the drain, they drain again.
//
// It does no I/O and reads no clock.
type Protocol struct {
	// Order is the one that both applications were last given.
	Order meta.Order
	// WaitsFor says why the last look gave [Wait].
	WaitsFor string
	// ToEnd names the topics in which the cut follows the end. The old application writes results of the input
	// before the cut there, and nobody else would process them.
	ToEnd []string

	align func(Look) orders.Clocks
	// drained holds the states of the old and the new application at the end of the last drain.
	drained [2]int64
}

// NewProtocol goes on from the order that has claimed both applications. Align returns the times to which clocks must move.
func NewProtocol(claim meta.Order, align func(Look) orders.Clocks) *Protocol {
	return &Protocol{Order: claim, align: align}
}

// Step takes a look that began after the last order was given.
func (p *Protocol) Step(look Look) Action {
	if p.Order.Step == meta.Prepare {
		return p.next(meta.Hold, nil, nil)
	}
	order := p.Order.ForTasks()
	old, shadow := orders.Check(order, look.Old), orders.Check(order, look.New)
	p.WaitsFor = cmp.Or(prefixed(p.Order.From, old.WaitsFor), prefixed(p.Order.To, shadow.WaitsFor))
	if !old.Acknowledged || !shadow.Acknowledged {
		return Wait
	}
	states := [2]int64{old.State, shadow.State}
	followed, endMoved := p.followEnds(look)
	switch {
	case p.Order.Step == meta.Hold:
		return p.next(meta.Drain, endsOf(look), nil)
	case passed(order.Bound, look):
		// A reader that skips markers or aborted records may do so. The other application must skip them too.
		return p.next(meta.Hold, nil, nil)
	case p.Order.Step == meta.Halt && old.CaughtUp && shadow.CaughtUp && states == p.drained && !endMoved:
		return Fence
	case p.Order.Step == meta.Halt:
		return p.next(meta.Drain, p.Order.Bound, nil)
	case !old.Drained || !shadow.Drained:
		return Wait
	case endMoved:
		return p.next(meta.Drain, followed, nil)
	}
	if clocks := p.align(look); len(clocks) > 0 {
		return p.next(meta.Drain, p.Order.Bound, clocks)
	}
	p.drained = states
	return p.next(meta.Halt, p.Order.Bound, nil)
}

// followEnds returns the bound, with the topics of ToEnd at their present ends.
func (p *Protocol) followEnds(look Look) (bound meta.Cut, moved bool) {
	bound = meta.Cut{}
	maps.Copy(bound, p.Order.Bound)
	ends := endsOf(look)
	for _, topic := range p.ToEnd {
		moved = moved || !slices.Equal(bound[topic], ends[topic])
		bound[topic] = ends[topic]
	}
	return bound, moved
}

func (p *Protocol) next(step meta.Step, bound meta.Cut, clocks orders.Clocks) Action {
	p.Order.Round++
	p.Order.Step = step
	p.Order.Bound = bound
	p.Order.Clocks = clocks
	p.WaitsFor = ""
	return GiveOrder
}

func prefixed(app, text string) string {
	if text == "" {
		return ""
	}
	return "in application " + app + ", " + text
}

// endsOf returns the ends of the users' topics. They are of one moment in all topics, which the tasks' positions are not: a
// table is read no further than its stream has come, so the stream's last records would miss rows at a cut between positions.
func endsOf(look Look) meta.Cut {
	cut := meta.Cut{}
	for _, p := range slices.Concat(look.Old, look.New) {
		if p.Internal {
			continue
		}
		for len(cut[p.Topic]) <= int(p.Partition) {
			cut[p.Topic] = append(cut[p.Topic], 0)
		}
		cut[p.Topic][p.Partition] = max(cut[p.Topic][p.Partition], p.End, p.Committed)
	}
	return cut
}

// passed reports whether either application has committed an offset past the bound.
func passed(bound orders.Bound, look Look) bool {
	return slices.ContainsFunc(slices.Concat(look.Old, look.New), func(p orders.Partition) bool {
		return !p.Internal && p.Committed > bound[p.TopicPartition]
	})
}
