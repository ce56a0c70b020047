package watermark

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/topology"
)

// Poll is one look at the group's committed offsets, and then at the ends of its topics.
type Poll struct {
	// Stamp is taken before the ends are asked for. Wall is the wall clock at the same moment.
	Stamp, Wall int64
	// Topics has all partitions of each of [Resolver.Topics].
	Topics map[string][]Partition
	// AfterOutage says that Kafka was out of reach since the last poll. Producers and tasks
	// may have been cut off too, so their silence in that time is not held against them.
	AfterOutage bool
	// RecordsWanted says that the group has a member of format version 1, which needs a [Record] to learn a watermark.
	RecordsWanted bool
	// Order is the one that was in force when Stamp was taken, or nil. Drain is how far it has come, if it is to drain.
	Order *orders.Order
	Drain orders.Phase
}

// Partition is what a poll saw of one partition.
type Partition struct {
	// Committed is the group's offset, or zero if it has none. It may be older than End, but never newer.
	Committed int64
	Metadata  string
	// End is the high watermark, which counts the records of open transactions.
	End int64
	// LeaderEpoch is that of the leader which gave End.
	LeaderEpoch record.LeaderEpoch
}

// Snapshot is what follows from a poll. It never changes, and any goroutine may read it.
type Snapshot struct {
	Stamp int64
	// Internal has an entry for each internal topic that needs a watermark.
	Internal map[*topology.Repartition]*Topic
	// Floors holds, for each partition of a user's topic, the time that it has let pass while idle.
	Floors map[string][]int64
	// Shared holds the shared numbers, each merged over the tasks of its sub-topology.
	Shared map[topology.Number]int64
	// Stalled lists the tasks that hold nothing back, as they have been waited for long enough.
	Stalled []taskid.ID
	// Moved says that an offset, an end or a watermark differs from the last poll's.
	Moved bool
	// Settled says that no task has input to read or work under way, and that every input is idle.
	// Until an end moves, further polls can show little more than the passing of time.
	Settled       bool
	RecordsWanted bool
	// Drain is the poll's, but has no State while the order waits for an input to be found idle.
	Drain orders.Phase
}

// Topic is the progress of an internal topic.
type Topic struct {
	// Progress holds in each partition from its offset in Ends on.
	Progress Progress
	Ends     []int64
	// Slowest names tasks that the watermark waits for, and Awaited those that a merge would wait for.
	Slowest, Awaited []taskid.ID
	// Records has what each writer should tell readers of format version 1, if any is wanted.
	Records []Record
}

// What a writer has yet to do without further input, as its pending number says.
const (
	PendingNothing = iota
	// PendingTimeout is an idle timeout that has yet to fire. Those downstream must fire after it.
	PendingTimeout
	// PendingWork is a call under way, or results that are due and leave in batches.
	PendingWork
)
