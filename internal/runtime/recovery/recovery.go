// Package recovery brings a task's stores to what Kafka holds. It is the one way back
// from every fault: uncommitted work is dropped, the group is asked what was committed,
// and the changelogs are read up to there. A standby reads them in the same way, without end.
//
// Local files are never trusted as they are. Each store's checkpoint must show it to be a
// prefix of its changelog, or the store is emptied and rebuilt. Where there are snapshots,
// one may first take the place of the local files, and is then trusted no more than they were.
//
// Package runtime calls it, and package admin asks its [Judge].
// It reaches Kafka through [Group], [OffsetCommitter], [History] and [Logs].
package recovery

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/runtime/ratelimit"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Group is what recovery needs of a [group.Member].
type Group interface {
	Metadata(ctx context.Context, epoch group.MembershipEpoch, after int32) (group.Metadata, error)
	Generation() int32
	RejoinIfCurrent(group.Metadata)
	Committed(context.Context, []record.TopicPartition) (map[record.TopicPartition]cluster.Committed, error)
}

// OffsetCommitter is what recovery needs of [txn.Offsets].
type OffsetCommitter interface {
	Commit(context.Context, group.MembershipEpoch, []txn.Offset) error
}

// History knows the partitions in which the group has had an offset. [provision.History] is the real one.
type History interface {
	// CheckNeverStarted refuses partitions, which have no offset now, if any of them has had one.
	CheckNeverStarted(context.Context, []record.TopicPartition) error
	// NoteStarted takes partitions that have offsets.
	NoteStarted(context.Context, []record.TopicPartition) error
}

// Logs reads the partitions of inputs and changelogs. [KafkaLogs] is the real one.
type Logs interface {
	// Ranges returns what each partition holds.
	Ranges(context.Context, []record.TopicPartition) (map[record.TopicPartition]Range, error)
	// OffsetAt returns the first offset at or after a time. With none, or for the zero
	// time, it returns the last stable offset, so that an open transaction is read whole.
	OffsetAt(context.Context, record.TopicPartition, time.Time) (int64, error)
	// Truncations returns the first lost offset of each partition that has lost records before a position.
	Truncations(context.Context, map[record.TopicPartition]cluster.Position) (map[record.TopicPartition]int64, error)
	// Open starts reading at a position. Notify is called when there is more to read.
	Open(tp record.TopicPartition, from cluster.Position, notify func()) fetch.Source
}

// Observer hears how one task's stores stand, from the goroutine that has them.
type Observer interface {
	// NoteLag takes the number of changelog offsets that are left to apply.
	NoteLag(lag int64)
	NoteRestore(Progress)
	NoteUsage(Usage)
}

// Progress is how far one store has come in its changelog.
type Progress struct {
	Task                            taskid.ID
	Store                           string
	Standby                         bool
	From, Position, Target, Records int64
	Done                            bool
}

// Usage is what a task's stores hold.
type Usage struct {
	// Position is the sum of the changelog offsets that the stores on disk reflect.
	Position  int64
	DiskBytes int64
	// Sizes is by store name.
	Sizes map[string]bytestore.Size
}

// Config is shared by all the tasks of an instance, and never changes.
type Config struct {
	Catalog *provision.Catalog
	Disk    *Disk
	Group   Group
	Offsets OffsetCommitter
	History History
	Logs    Logs
	Limits  *ratelimit.Limits
	Stats   *taskstats.Stats
	// Snapshots is nil if the application has none.
	Snapshots *Snapshots
	// Permits is a semaphore, whose capacity is the number of tasks that may apply changelogs at once.
	Permits chan struct{}

	// StampOffsets says that offsets need a [provision.Stamp].
	StampOffsets                       bool
	AtLeastOnce                        bool
	SessionTimeout, TransactionTimeout time.Duration
}
