// Package order sorts a stream by event time, for its own sake and for the steps that need
// each key's records in sequence: packages rolling and pattern.
//
// The sorter holds each record until no older one can still come. The time before which that is so
// is its frontier. A record that arrives from before the frontier is late.
//
// A [Follower] reads the sorter's output, in the same task. It has no clock of its own, which would
// see time only in the records that have left. The sorter fires its timers, in order with the
// records and in the same batches.
package order

import (
	"reflect"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/topology"
)

// The step's ports.
const (
	sortedPort = iota
	latePort
)

// Rank is a user's function that orders the records of one key and time.
type Rank struct {
	Values reflect.Type
	// Of takes a pointer to a value. It is nil if the user's function is.
	Of func(value any) int64
}

// TieBreaker is the option that gives the step a [Rank].
const TieBreaker operator.Setting[Rank] = "TieBreaker"

// Sorted is the output of a sorter.
type Sorted struct {
	operator.AnyStream
	// LateRecords has the records that came from before the frontier.
	LateRecords operator.AnyStream
	plan        *plan
}

// plan is what the tasks of one sorter share.
type plan struct {
	def          *topology.Store
	records      *operator.RecordType
	keys, values *operator.AnySerdeRef
	grace        int64
	idleTimeout  time.Duration
	rank         Rank
	// tiesByArrival says that the order of arrival follows from the input alone.
	tiesByArrival bool
}

// Add adds step as a sorter. Each key's records must reach it in one task.
func Add(step *operator.Step, in operator.AnyStream, grace time.Duration) Sorted {
	p := &plan{
		def: declare(step), records: in.Records,
		keys:   operator.RequireAnySerde(step, "keys", in.Records.Key, in.Keys.Serde),
		values: operator.RequireAnySerde(step, "values", in.Records.Value, in.Values),
		grace:  window.Millis(step, "the grace period", grace, 0), idleTimeout: window.Idle(step),
		tiesByArrival: readsOneTopic(in.Edge.From),
	}
	if rank, set := TieBreaker.Get(step); set {
		p.rank = rank
		if rank.Of == nil || rank.Values != in.Records.Value.Reflect {
			step.Fail("TieBreaker needs a function of the stream's value type, %v", in.Records.Value.Reflect)
		}
	}
	step.Add(p.start, in.Port)
	output := func(port int) operator.AnyStream {
		return operator.AnyStream{Port: step.Port(port), Records: in.Records, Keys: in.Keys, Values: in.Values}
	}
	return Sorted{AnyStream: output(sortedPort), LateRecords: output(latePort), plan: p}
}

// readsOneTopic reports whether all records reach a step by one path, from one of the user's topics.
func readsOneTopic(n *topology.Node) bool {
	for len(n.Inputs) == 1 {
		n = n.Inputs[0].From
	}
	return n.Source != nil && len(n.Source.Topics) == 1
}

// repartitioned reports whether an internal topic feeds a step of a compiled plan.
func repartitioned(n *topology.Node) bool {
	return slices.ContainsFunc(n.Drivers, func(source *topology.Node) bool { return source.Source.Repartition != nil })
}
