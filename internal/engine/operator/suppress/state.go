package suppress

import (
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/topology"
)

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind { return []topology.StoreKind{storeKind()} }

func storeKind() topology.StoreKind {
	return topology.StoreKind{Kind: "suppress", RecordKey: recordKey, Rescaling: topology.RescaleByKey}
}

// recordKey finds the held key in either of its rows.
func recordKey(rowKey []byte) []byte {
	header := 1
	if len(rowKey) > 0 && rowKey[0] == queuePrefix {
		header = queueHeader
	}
	return topology.KeyAfter(rowKey, header)
}

// declare gives step the store of its held changes, and a clock. Both have the step's name.
func declare(step *operator.Step) *topology.Store {
	step.Node.Clocked = true
	step.Node.Holds = true
	step.Node.DeclareClock(step.Node.Name)
	return step.Store(step.Node.Name, storeKind(), "")
}
