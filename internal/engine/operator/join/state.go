package join

import (
	"fmt"

	"github.com/millrace/millrace/internal/topology"
)

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind {
	return []topology.StoreKind{sideKind(), queueKind(), subscriptionsKind(), waitingRecordsKind(), waitingKeysKind()}
}

// sideKind holds the recent records of one side of a stream-stream join.
func sideKind() topology.StoreKind {
	return topology.StoreKind{
		Kind:      "join-window",
		RecordKey: func(key []byte) []byte { return topology.KeyBefore(key, suffixSize) },
		Rescaling: topology.RescaleByKey,
	}
}

// queueKind holds records that wait, which each task counts in a number of its own.
func queueKind() topology.StoreKind {
	return topology.StoreKind{Kind: "join-queue", Rescaling: topology.RescaleWhenDrained}
}

// subscriptionsKind holds a foreign-key join's subscriptions, which name the partitions to answer to.
func subscriptionsKind() topology.StoreKind {
	return topology.StoreKind{Kind: "foreign-key-subscriptions", Rescaling: topology.RescaleNever}
}

// The numbers of a join, whose clock has the step's own name.
const (
	// releasingNumber is the time that a stream-stream join's backlog works towards.
	releasingNumber = "releasing"
	// sequenceNumber counts the records of one side, or of a grace buffer.
	sequenceNumber = "sequence"
	// One side's latest timestamp, and the time through which an idle timeout has ended its windows.
	newestNumber = "newest"
	closedNumber = "closed"
	// idledNumber is the latest time through which an idle timeout has released the records of a stream-table join.
	idledNumber = "idled"
	// A lower bound of the times in one queue, and how many records it holds.
	oldestNumber = "oldest"
	heldNumber   = "held"
)

func stepNumber(n *topology.Node, number string) string { return n.Name + ":" + number }

func laneNumber(n *topology.Node, lane byte, number string) string {
	return fmt.Sprintf("%s:%c:%s", n.Name, lane, number)
}

// declareStreamJoin declares the numbers of a stream-stream join.
func declareStreamJoin(n *topology.Node, kind Kind) {
	n.DeclareClock(n.Name)
	for _, lane := range []byte{leftLane, rightLane} {
		for _, number := range []string{newestNumber, closedNumber, sequenceNumber} {
			n.Declare(topology.Number{Name: laneNumber(n, lane, number), Merge: topology.MergeMax, Aligned: number == closedNumber})
		}
	}
	if kind != Inner {
		n.Holds = true
		n.Declare(topology.Number{Name: stepNumber(n, releasingNumber), Merge: topology.MergeMax})
		declareQueue(n, leftLane)
	}
	if kind == Outer {
		declareQueue(n, rightLane)
	}
}

// declareGraceBuffer declares the numbers of a stream-table join with a grace period.
func declareGraceBuffer(n *topology.Node) {
	n.Holds = true
	n.DeclareClock(n.Name)
	n.Declare(topology.Number{Name: stepNumber(n, sequenceNumber), Merge: topology.MergeMax})
	declareQueue(n, leftLane)
	declareEarlyRelease(n)
}

func declareEarlyRelease(n *topology.Node) {
	n.Declare(topology.Number{Name: stepNumber(n, idledNumber), Merge: topology.MergeMax, Aligned: true})
}

func declareQueue(n *topology.Node, lane byte) {
	n.Declare(
		topology.Number{Name: laneNumber(n, lane, oldestNumber), Merge: topology.MergeMin},
		topology.Number{Name: laneNumber(n, lane, heldNumber), Merge: topology.MergeSum})
}
