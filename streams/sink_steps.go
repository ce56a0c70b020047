package streams

import (
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/external"
)

// ToSink feeds the stream to a sink outside Kafka, each record exactly once and each key's in order.
// The records go through the internal topic <application>-<name>-sink, placed by key, so the sink gets
// only what Kafka has committed, and a slow or absent sink holds up nothing else.
//
// A batch has at most [BatchSize] records and [BatchBytes], which here default to 10,000 and 1 MiB.
// It is written as soon as the last one has been, unless [BatchLinger] is set. The step also takes
// [CallTimeout], [SinkRetention], [AcceptRepeats], [SkipLostInput] and the options of [Stream.Repartition].
func (s Stream[K, V]) ToSink[_ onUse](name string, sink Sink[K, V], options ...StepOption) {
	addSink(operator.Erase(s.s), name, sink, options, false)
}

// ToSink feeds the table's changes to a sink, as [Stream.ToSink] does. A deleted row is a tombstone.
// Of a [Versioned] table, the sink gets only the changes of each key's current row.
func (t Table[K, V]) ToSink[_ onUse](name string, sink Sink[K, V], options ...StepOption) {
	addSink(external.CurrentRows(t.t), name, sink, options, true)
}

// ToSink feeds the table's changes to a sink, as [Stream.ToSink] does. A window that expires stays
// in the sink, and a session that is merged into another is deleted.
func (w WindowedTable[K, V]) ToSink[_ onUse](name string, sink Sink[Windowed[K], V], options ...StepOption) {
	addSink(external.CurrentRows(w.t.Table), name, sink, options, true)
}

// SinkRetention sets how long a sink's topic keeps the records that the sink has stored. A sink that is
// restored from a backup no older than this is brought up to date again. The default is 24 hours.
func SinkRetention(keep time.Duration) StepOption { return StepOption(external.Retention.Is(keep)) }

// AcceptRepeats lets a sink be fed after a reset or a restore, although it holds records that it
// will now get again. That suits upserts. By default the application stops.
func AcceptRepeats() StepOption { return StepOption(external.AcceptRepeats.Is(true)) }

//go:noinline
func addSink[K, V any](in operator.AnyStream, name string, sink Sink[K, V], options []StepOption, changes bool) {
	step := in.Builder.Step("to-sink", name, stepOptions(options))
	if sink == nil {
		step.Fail("the sink is nil: pass one")
	}
	external.To(step, in, anySink[K, V]{sink}, changes)
}

// anySink, anySinkWriter and sinkRecords take the types off a sink.
type anySink[K, V any] struct{ sink Sink[K, V] }

func (s anySink[K, V]) Positions(ctx context.Context, application, name string) (map[external.Partition]external.Position, error) {
	positions, err := s.sink.Positions(ctx, application, name)
	return internalPositions(positions), err
}

func internalPositions(positions map[SinkPartition]SinkPosition) map[external.Partition]external.Position {
	converted := make(map[external.Partition]external.Position, len(positions))
	for partition, position := range positions {
		converted[external.Partition(partition)] = external.Position(position)
	}
	return converted
}

func (s anySink[K, V]) Open(ctx context.Context, partition external.Partition) (external.Writer, external.Position, error) {
	writer, position, err := s.sink.Open(ctx, SinkPartition(partition))
	if err == nil && writer == nil {
		err = external.ErrNoWriter
	}
	return anySinkWriter[K, V]{writer}, external.Position(position), err
}

func (anySink[K, V]) NewRecords() external.Records { return &sinkRecords[K, V]{} }

type anySinkWriter[K, V any] struct{ writer SinkWriter[K, V] }

func (w anySinkWriter[K, V]) Write(ctx context.Context, b external.Batch) error {
	records := b.Records.([]Record[K, V])
	return w.writer.Write(ctx, SinkBatch[K, V]{Records: records, Offsets: b.Offsets, From: b.From, Next: SinkPosition(b.Next)})
}

func (w anySinkWriter[K, V]) Close() { w.writer.Close() }

type sinkRecords[K, V any] struct{ records []Record[K, V] }

func (r *sinkRecords[K, V]) Append(ref *record.Ref) {
	r.records = append(r.records, publicRef[K, V](ref))
}

func (r *sinkRecords[K, V]) Slice(from, to int) any { return r.records[from:to:to] }

func (r *sinkRecords[K, V]) Drop(count int) { r.records = slices.Delete(r.records, 0, count) }
