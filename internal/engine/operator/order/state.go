package order

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/topology"
)

// version starts the values of a sorter's rows, and of a follower's summaries.
const version = 1

const timeSize = 8

func bufferKind() topology.StoreKind {
	return topology.StoreKind{
		Kind:      "in-order",
		RecordKey: func(rowKey []byte) []byte { return topology.SizedKey(topology.KeyAfter(rowKey, timeSize)) },
		Rescaling: topology.RescaleByKey,
	}
}

// FollowerKind returns a kind of store that holds a [Follower]'s state.
func FollowerKind(name string) topology.StoreKind {
	return topology.StoreKind{Kind: name, RecordKey: followerRecordKey, Rescaling: topology.RescaleByKey}
}

func followerRecordKey(rowKey []byte) []byte {
	switch {
	case len(rowKey) > 0 && rowKey[0] == summaryPrefix:
		return rowKey[1:]
	case len(rowKey) > 0 && rowKey[0] == entryPrefix:
		return topology.SizedKey(rowKey[1:])
	default:
		return timequeue.RecordKey(rowKey)
	}
}

// sequenceNumber counts the records that have been held, to keep equal ones apart.
func sequenceNumber(step string) string { return step + ":sequence" }

// closedNumber is a lower bound of the frontier. It keeps an idle timeout in force, and keeps a
// longer grace period in a new release from letting in records older than those that have left.
func closedNumber(step string) string { return step + ":closed" }

// releasedNumber is the time before which every row has left, whether or not it has been deleted.
func releasedNumber(step string) string { return step + ":released" }

// declare gives step the store of its held records, and a clock. Both have the step's name.
func declare(step *operator.Step) *topology.Store {
	n := step.Node
	n.Keyed = true
	n.Clocked = true
	n.Holds = true
	n.DeclareClock(n.Name)
	n.Declare(
		topology.Number{Name: sequenceNumber(n.Name), Merge: topology.MergeMax},
		topology.Number{Name: closedNumber(n.Name), Merge: topology.MergeMax, EventTime: true, Aligned: true},
		topology.Number{Name: releasedNumber(n.Name), Merge: topology.MergeMin},
	)
	return step.LoggedStore(n.Name, bufferKind(), "")
}

// indexNumber is above the index of every entry that a follower has written.
func indexNumber(step string) string { return step + ":index" }

// declareFollower gives step a store of its name.
func declareFollower(step *operator.Step, kind topology.StoreKind, shape string) *topology.Store {
	step.Node.Keyed = true
	step.Node.Declare(topology.Number{Name: indexNumber(step.Node.Name), Merge: topology.MergeMax})
	return step.Store(step.Node.Name, kind, shape)
}

var errFormat = errors.New("a row is not in a format that this release reads: run the release that wrote it, or give the step a new name")

// formatError stops the application, whatever its policies.
func formatError(store string) error {
	return fatal.Mark(fmt.Errorf("store %q: %w", store, errFormat))
}
