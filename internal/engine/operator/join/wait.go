package join

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Wait is the option that makes a stream's record wait for a row that is not yet in a versioned table.
const Wait operator.Setting[time.Duration] = "JoinWait"

// waitedTable is what a waiting join needs of a table, without its types.
type waitedTable struct {
	port      operator.Port
	versioned bool
	history   time.Duration
	versions  func(*task.Step) *typedstore.AnyVersioned
	// receive registers the handler of the table's changes.
	receive func(s *task.Step, changed func(key any, time int64, deleted bool) error)
}

// waitSpec is what the tasks of a waiting join share. Times are in milliseconds.
type waitSpec struct {
	kind        Kind
	wait, grace int64
	idle        time.Duration
	table       waitedTable
	// records holds the waiting records by key, and due the time at which each key is next looked at.
	records, due *topology.Store
	keys, values *operator.AnySerdeRef
}

// waitingRecordsKind and waitingKeysKind are both placed by the record's key, so waiting records can be rescaled.
func waitingRecordsKind() topology.StoreKind {
	return topology.StoreKind{Kind: "join-waiting-records", RecordKey: topology.SizedKey, Rescaling: topology.RescaleByKey}
}

func waitingKeysKind() topology.StoreKind {
	return topology.StoreKind{Kind: "join-waiting-keys", RecordKey: timequeue.RecordKey, Rescaling: topology.RescaleByKey}
}

// tableClock names the clock that follows the table's changes.
func tableClock(n *topology.Node) string { return n.Name + ":table" }

// newWaitSpec returns nil if the step has no wait. Otherwise it adds a step that tells the join of the table's changes.
// That step has no output, so the table moves the time of nothing downstream.
func newWaitSpec(step *operator.Step, in operator.AnyStream, table waitedTable, kind Kind) *waitSpec {
	wait, set := Wait.Get(step)
	if !set {
		return nil
	}
	if !table.versioned {
		step.Fail("JoinWait needs a table with a history, to find the first row however records interleave: " +
			"give the table the option Versioned")
	}
	n := step.Node
	spec := &waitSpec{
		kind: kind, wait: window.Millis(step, "JoinWait", wait, time.Millisecond), idle: window.Idle(step), table: table,
		// The store is the only copy of a waiting record, so NoChangelog is not on offer.
		records: step.LoggedStore(n.Name+"-waiting", waitingRecordsKind(), ""),
		due:     step.LoggedStore(n.Name+"-waiting-keys", waitingKeysKind(), ""),
		keys:    operator.RequireAnySerde(step, "keys", in.Records.Key, in.Keys.Serde),
		values:  operator.RequireAnySerde(step, "left values", in.Records.Value, in.Values),
	}
	spec.grace, _ = graceOf(step, table.versioned, table.history)
	n.Clocked = true
	n.Holds = true
	n.DeclareClock(n.Name)
	n.Declare(topology.Number{Name: stepNumber(n, sequenceNumber), Merge: topology.MergeMax})
	declareEarlyRelease(n)
	if table.port.Builder != step.Builder {
		return spec // The join has reported it.
	}
	listener := step.Part("join-wait", n.Name)
	listener.Node.Clocked = true
	listener.Node.ReleasesFor = n
	listener.Node.DeclareClock(tableClock(n))
	// It is added before the join, and so starts after it.
	listener.Add(func(s *task.Step) error { return spec.waiterIn(s).start(s) }, table.port)
	return spec
}

// waiterIn returns the waiter of a step's task.
func (spec *waitSpec) waiterIn(s *task.Step) *waiter {
	return task.Shared(s, spec, func() *waiter { return &waiter{waitSpec: spec} })
}

// open makes s the step that forwards the join's results. The caller sets find and join.
func (spec *waitSpec) open(s *task.Step) *waiter {
	w := spec.waiterIn(s)
	w.step = s
	return w
}
