package process

import (
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/topology"
)

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind { return []topology.StoreKind{timersKind()} }

func timersKind() topology.StoreKind {
	return topology.StoreKind{Kind: "timers", RecordKey: timequeue.RecordKey, Rescaling: topology.RescaleByKey}
}

// processorClock names the clock that a processor's event-time timers and TTLs follow.
func processorClock(n *topology.Node) string { return n.Name + ":process" }

// punctuationPrefix starts the name of each punctuation's next time. Its index comes next.
func punctuationPrefix(n *topology.Node) string { return n.Name + ":" }

// declareProcessor declares a processor's own numbers. It takes on those of each store that it is connected to.
func declareProcessor(n *topology.Node) {
	n.ShiftsTime = true
	n.DeclareClock(processorClock(n))
	n.Declare(topology.Number{Name: punctuationPrefix(n), Indexed: true, Merge: topology.MergeMin})
}
