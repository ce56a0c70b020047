package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator/external"
)

// Sink is a system outside Kafka, such as a database, that takes each record exactly once. It stores
// its position in the same transaction as the records, and that position decides where it is fed from.
// Package streams/postgres has one, and docs/guide/sinks.md shows how to write another.
//
// Its methods are called from several goroutines at once, and must return when their context ends.
// An error marked with serde.Retryable is an outage, and is retried for as long as it lasts. One
// marked with [Refused] is a record's fault. Any other stops the application, whatever the policies say.
type Sink[K, V any] interface {
	// Positions returns every position that is stored for an application's sink of a name,
	// in all partitions and under all topic ids, those at offset 0 too. It changes nothing.
	Positions(ctx context.Context, application, name string) (map[SinkPartition]SinkPosition, error)
	// Open returns a writer for a partition, and the partition's position, which is zero if none is stored.
	// In one atomic step it reads the position and fences every earlier writer of the partition, in any
	// process. It is called when a task starts and after each outage. The context is for this call only.
	Open(ctx context.Context, partition SinkPartition) (SinkWriter[K, V], SinkPosition, error)
}

// SinkWriter writes one partition's records to a [Sink]. Its calls never overlap.
type SinkWriter[K, V any] interface {
	// Write stores the batch's records and its Next position in one atomic step, or stores nothing.
	// It must store nothing, and return a retryable error, if the writer has been fenced or the stored
	// offset is not the batch's From. If it cannot tell whether the step took effect, it returns a retryable
	// error too. After any retryable error the writer is closed, and Open says what was stored.
	Write(ctx context.Context, batch SinkBatch[K, V]) error
	// Close frees what the writer holds. It is called once.
	Close()
}

// SinkPartition is the key under which a [Sink] stores a position. All four fields belong to the key.
type SinkPartition struct {
	// Application is the application's id, and Name that of the step.
	Application, Name string
	// TopicID is the id of the step's internal topic. A reset or a restore makes a new topic, whose offsets start again.
	TopicID   string
	Partition int32
}

// SinkPosition is how far a [Sink] has come in one partition. A sink stores both fields, and returns them unchanged.
type SinkPosition struct {
	// Offset is where the next batch starts.
	Offset int64
	// Checkpoint is the library's own record, such as of refused records whose dead letters are on
	// their way. It is UTF-8 with no NUL, usually a few hundred bytes, and never more than 64 KiB.
	Checkpoint string
}

// SinkBatch is a run of one partition's records, all of which Kafka has committed.
// A writer must not change its slices, or keep them after it has returned.
type SinkBatch[K, V any] struct {
	// Records are in order, and may have a key many times. A deleted row of a table has NullValue set.
	// A batch with no records only moves or checks the position.
	Records []Record[K, V]
	// Offsets has each record's offset. They rise, with gaps.
	Offsets []int64
	// From is the offset that the sink must hold before the batch, and Next the position that it holds after.
	From int64
	Next SinkPosition
}

// Refused marks an error of [SinkWriter.Write] as the fault of some record in the batch, of which nothing
// was stored. The same writer then gets smaller batches, until a record is refused alone. That one meets
// the policy of [OnProduceError], and the rest are written. It returns nil for nil.
func Refused(err error) error { return external.Refused(err) }

// IsRefused reports whether err is or wraps an error from [Refused].
func IsRefused(err error) bool { return external.IsRefused(err) }
