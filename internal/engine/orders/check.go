package orders

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
)

// Partition is what one look at Kafka saw of a partition that the group reads. All committed offsets must be read
// before any end, so that whatever a task had sent by its commit lies before the ends.
type Partition struct {
	record.TopicPartition
	// Internal is false for a user's topic.
	Internal bool
	// Committed is the group's offset, or -1. It need not be stable: an old one only delays the answer.
	Committed int64
	Metadata  string
	// End is the high watermark, which counts the records of open transactions.
	End int64
}

// Report is how far a group has obeyed an order.
type Report struct {
	// Acknowledged says that every task has committed under the order. For a hold, that is all there is to wait for.
	Acknowledged bool
	// InputLeft counts the offsets before the bound that are yet to be committed, and InternalLeft those of the topics that have none.
	InputLeft, InternalLeft int64
	// AtBound says that no input is left. CaughtUp says that the order is acknowledged, and no internal offset is left either.
	AtBound, CaughtUp bool
	// State is a digest of the committed offsets and the tasks' numbers. Acknowledgements do not change it, so
	// it shows whether anything has happened between two rounds.
	State int64
	// StagesLeft is the least that any task has acknowledged, or -1 if none has.
	StagesLeft int64
	// Settled says that the group is caught up, and that no task has anything to do at this stage.
	Settled bool
	// Drained says that it has settled after the last stage.
	Drained bool
	// WaitsFor names a partition that keeps the group from the next of these steps, and why. It is empty once nothing does.
	WaitsFor string
}

// Check judges a look at all partitions in which the group has a position. Those of global tables are not among them.
func Check(order *Order, partitions []Partition) Report {
	partitions = slices.SortedFunc(slices.Values(partitions), func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	r := Report{StagesLeft: -1}
	acks := make([]Ack, len(partitions))
	token := order.Token()
	var state []byte
	var silent, unread, undrained string
	for i, p := range partitions {
		partitionTime, numbers := offsetmeta.Decode(p.Metadata)
		acks[i] = ackIn(numbers)
		switch {
		case acks[i].Order != token:
			silent = cmp.Or(silent, fmt.Sprintf("the task of %s has not answered", p.TopicPartition))
		case r.StagesLeft < 0 || acks[i].StagesLeft < r.StagesLeft:
			r.StagesLeft = acks[i].StagesLeft
		}
		state = appendState(state, p, partitionTime, numbers)
		left, bounded := p.left(order.Bound)
		switch {
		case left == 0:
		case bounded:
			r.InputLeft += left
			unread = cmp.Or(unread, fmt.Sprintf("%s is %d offsets short of its bound", p.TopicPartition, left))
		default:
			r.InternalLeft += left
			undrained = cmp.Or(undrained, fmt.Sprintf("%s is %d offsets short of its end", p.TopicPartition, left))
		}
	}
	r.State = digest(state)
	r.Acknowledged = silent == ""
	r.AtBound = r.InputLeft == 0
	r.CaughtUp = r.Acknowledged && r.AtBound && r.InternalLeft == 0
	if order.Mode != Drain {
		r.WaitsFor = silent
		return r
	}
	settled := Ack{Order: token, StagesLeft: r.StagesLeft, Settled: r.State}
	r.WaitsFor = cmp.Or(silent, unread, undrained, unsettled(partitions, acks, settled))
	r.Settled = r.WaitsFor == ""
	r.Drained = r.Settled && r.StagesLeft <= 0
	if r.Settled && !r.Drained {
		r.WaitsFor = "steps have yet to release what they hold"
	}
	return r
}

// left returns how many offsets are yet to be committed, and whether a bound says so and not the partition's end.
func (p Partition) left(bound Bound) (left int64, bounded bool) {
	target := p.End
	bounded = !p.Internal && bound[p.TopicPartition] != NoBound
	if bounded {
		target = bound[p.TopicPartition]
	}
	return max(0, target-max(p.Committed, 0)), bounded
}

// appendState adds all of a commit that a watermark can depend on.
func appendState(state []byte, p Partition, partitionTime int64, numbers offsetmeta.Numbers) []byte {
	state = fmt.Appendf(state, "%s %d %d %d\n", p.Topic, p.Partition, p.Committed, partitionTime)
	entries := numbers.Entries()
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if !offsetmeta.IsShellEntry(name) {
			state = fmt.Appendf(state, "%s=%d\n", name, entries[name])
		}
	}
	return state
}

func unsettled(partitions []Partition, acks []Ack, wanted Ack) string {
	for i, p := range partitions {
		if acks[i] != wanted {
			return fmt.Sprintf("the task of %s has calls, retries or results to finish", p.TopicPartition)
		}
	}
	return ""
}

// Phase is what one poll tells the tasks of an instance about a drain. The zero value is of no order.
type Phase struct {
	// Order is the [Order.Token].
	Order int64
	// AtBound is the report's. From then on the wall clock starts no more work, or the group might never settle.
	AtBound bool
	// State is the report's if the group is caught up and the poll's watermarks are final, and otherwise zero.
	State int64
	// Begun and Left count the order's stages.
	Begun, Left int64
}

// Phase returns what follows from the report for an order of so many stages. A stage begins when the one before has
// settled. The first task to commit under it shows the other instances that it has.
func (r Report) Phase(order *Order, stages int64) Phase {
	phase := Phase{Order: order.Token(), AtBound: r.AtBound, Left: stages}
	if r.StagesLeft >= 0 {
		phase.Left = min(stages, r.StagesLeft)
	}
	if r.Settled {
		phase.Left = max(0, phase.Left-1)
	}
	phase.Begun = stages - phase.Left
	if r.CaughtUp {
		phase.State = r.State
	}
	return phase
}
