// Package external feeds sinks outside Kafka, each record exactly once.
//
// A sink step writes to an internal topic. A task of its own reads each partition, and writes
// batches to the sink, which stores its position with them. That position is the truth:
//
//   - The task commits only offsets that the sink has stored, so the group's offset trails the position.
//   - If the sink is ahead, the task passes over what it has. If it is behind, as after a restore
//     from a backup, the task commits the sink's offset and starts again from there.
//   - A refused record is listed in the checkpoint of the write that passes it. Its dead letter commits
//     with the group's offset, and only then is it taken off the list. So a kill between the two systems
//     neither loses the letter nor repeats it.
//
// All decisions are made on the task's goroutine, by the task's clock. Each call of the sink runs on a
// goroutine of its own, one at a time, while the task reads and decodes the next batch.
package external

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// Sink is a streams.Sink of any types.
type Sink interface {
	Positions(ctx context.Context, application, name string) (map[Partition]Position, error)
	Open(context.Context, Partition) (Writer, Position, error)
	NewRecords() Records
}

// Writer is a streams.SinkWriter of any types.
type Writer interface {
	Write(context.Context, Batch) error
	Close()
}

// Records is a queue of typed records.
type Records interface {
	// Append copies a record to the end.
	Append(*record.Ref)
	// Slice returns some of the records, as the [Writer] takes them. It stays valid until the next Drop.
	Slice(from, to int) any
	// Drop removes the first records.
	Drop(count int)
}

// Partition is a streams.SinkPartition.
type Partition struct {
	Application, Name string
	TopicID           string
	Partition         int32
}

// Position is a streams.SinkPosition.
type Position struct {
	Offset     int64
	Checkpoint string
}

// Batch is a streams.SinkBatch, whose Records come from [Records.Slice].
type Batch struct {
	Records any
	Offsets []int64
	From    int64
	Next    Position
}

// To adds step to feed a stream to a sink. Changes says that the records are those of a table,
// whose dead letters must not be redriven: they would overwrite later rows.
func To(step *operator.Step, in operator.AnyStream, sink Sink, changes bool) {
	step.CheckName()
	topic := step.InternalTopic(step.Node.Name + topology.SinkSuffix)
	topic.ForSink = true
	spec := &spec{settings: settingsOf(step), sink: sink, changes: changes, records: in.Records}
	topic.AskSink = func(ctx context.Context, committed topology.SinkOrigin) ([]int64, error) {
		return spec.storedOffsets(ctx, topic.SinkName(), committed)
	}
	spec.codec = in.Into(step, topic)
	step.Add(func(s *task.Step) error { return start(s, spec) })
}

// spec is what all the tasks of a step have in common.
type spec struct {
	settings
	sink    Sink
	changes bool
	records *operator.RecordType
	codec   func(*task.Step) *operator.TopicCodec
}

// storedOffsets is a [topology.AskSink].
func (s *spec) storedOffsets(ctx context.Context, name string, committed topology.SinkOrigin) ([]int64, error) {
	var positions map[Partition]Position
	err := task.Protect(func() (err error) {
		positions, err = s.sink.Positions(ctx, committed.Application, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	offsets := slices.Clone(committed.Offsets)
	for i, offset := range offsets {
		position := positions[Partition{Application: committed.Application, Name: name, TopicID: committed.TopicID, Partition: int32(i)}]
		c, err := decodeCheckpoint(position)
		if err != nil {
			return nil, err
		}
		if len(c.withoutLettersBefore(offset).Refused) == 0 {
			offsets[i] = max(offset, position.Offset)
		}
	}
	return offsets, nil
}

// CurrentRows returns a table's changes, without the versions that a later one has already replaced.
func CurrentRows[K, V any](in operator.Table[K, V]) operator.AnyStream {
	port := in.Builder.Step("to-stream", "", nil).Add(func(s *task.Step) error {
		next := task.Forward[record.Record[K, V]](s, 0)
		task.Receive(s, 0, func(c record.Change[K, V]) error {
			if c.Superseded {
				return operator.Drop(s, "superseded version")
			}
			return next(c.Record)
		})
		return nil
	}, in.Port)
	return operator.Erase(operator.Stream[K, V]{Port: port, Keys: in.Keys, Values: in.Values})
}
