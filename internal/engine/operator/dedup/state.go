package dedup

import (
	"fmt"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/topology"
)

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind { return []topology.StoreKind{storeKind()} }

func storeKind() topology.StoreKind {
	return topology.StoreKind{Kind: "deduplication", RecordKey: recordKey, Rescaling: topology.RescaleByKey}
}

// recordKey reads a row's key:
//
//	version ‖ period ‖ length of key ‖ key ‖ id
func recordKey(rowKey []byte) []byte {
	const header = 1 + 8
	return topology.SizedKey(topology.KeyAfter(rowKey, header))
}

// declare gives step the store of the ids that it has seen, and a clock. Both have the step's name.
func declare(step *operator.Step, spanMillis int64) *topology.Store {
	step.Node.Clocked = true
	step.Node.DeclareClock(step.Node.Name)
	return step.Store(step.Node.Name, storeKind(), fmt.Sprintf("span=%dms", spanMillis))
}
