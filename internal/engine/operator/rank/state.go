package rank

import (
	"fmt"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/members"
	"github.com/millrace/millrace/internal/topology"
)

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind { return []topology.StoreKind{indexKind()} }

func indexKind() topology.StoreKind { return members.Kind("ranking index") }

// What follows the prefix of a group in the keys of its index:
//
//	k ‖ row's key          score
//	r ‖ score ‖ row's key  uvarint length of the row's key ‖ row's value
//
// A score is as [appendScore] writes it.
const (
	byKeyTag  = 'k'
	byRankTag = 'r'
)

// maxN bounds a list, which is one value in a store and one record in a topic.
const maxN = 10_000

// declareLength checks n, and makes it part of the shape of the step's results: a list that
// was cut at one length is not the start of the list of another.
func declareLength(step *operator.Step, n int) {
	if n < 1 || n > maxN {
		step.Fail("n is %d: use 1 to %d", n, maxN)
	}
	results := step.Node.Stores[0]
	if results.Shape != "" {
		results.Shape += " "
	}
	results.Shape += fmt.Sprintf("top=%d", n)
	results.Takeover = topology.TakeoverNever
}

// declareIndex gives step the store of all the rows that it ranks.
func declareIndex(step *operator.Step) members.Spec {
	return members.Declare(step, step.Node.Name+"-index", indexKind(), "")
}
