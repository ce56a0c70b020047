package distinct

import (
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/members"
	"github.com/millrace/millrace/internal/topology"
)

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind { return []topology.StoreKind{storeKind()} }

func storeKind() topology.StoreKind { return members.Kind("distinct ids") }

// What follows the prefix of a count in the keys of its rows:
//
//	c       i64 count ‖ the last id to have been counted
//	i ‖ id  empty, for each of the other ids
const (
	countTag  = 'c'
	idTag     = 'i'
	countSize = 8
)

// declare gives step the store of the ids that it has counted.
func declare(step *operator.Step) members.Spec {
	return members.Declare(step, step.Node.Name+"-ids", storeKind(), "")
}
