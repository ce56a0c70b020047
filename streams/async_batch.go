package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/async"
)

// CallResult is what the function of [Stream.MapBatchesAsync] returns for one record.
type CallResult[V any] struct {
	// Value is ignored if Err is set.
	Value V
	// Err fails this record alone. [ErrTombstone] makes its result a null value.
	Err error
}

// MapBatchesAsync is [Stream.MapValuesAsync] for a service that takes many records in
// one call, with the same guarantees and options. The function returns one result for
// each record, in order. It never gets a tombstone, and must not change the headers.
//
// A batch may hold many records of a key, in their order, and a key is in one call at
// a time. A call starts once it has [BatchSize] records or [BatchBytes] of them, or
// once a record has waited for [BatchLinger].
//
// A record whose result has an error is tried again, with those of its key that follow
// it, and then meets the policy of [OnProcessError]. A batch for which f itself fails
// is tried again, and then halved until each record has succeeded or has failed alone.
func (s Stream[K, V]) MapBatchesAsync[V2 any](
	name string, f func(context.Context, []Record[K, V]) ([]CallResult[V2], error), options ...StepOption,
) Stream[K, V2] {
	step := s.s.Builder.Step("map-batches-async", name, stepOptions(options)).Uses(f)
	return Stream[K, V2]{async.MapBatches(step, s.s, func(ctx context.Context, records []record.Record[K, V]) ([]async.Outcome[V2], error) {
		batch := make([]Record[K, V], len(records))
		for i, r := range records {
			batch[i] = publicRecord(r)
		}
		results, err := f(ctx, batch)
		outcomes := make([]async.Outcome[V2], len(results))
		for i, result := range results {
			outcomes[i] = async.Outcome[V2](result)
		}
		return outcomes, err
	})}
}

// BatchSize sets the most records in a call of [Stream.MapBatchesAsync]. The default is 100.
// It also bounds a batch of [Stream.ToSink], where the default is 10,000.
func BatchSize(records int) StepOption { return StepOption(async.BatchSize.Is(records)) }

// BatchBytes sets the most bytes of encoded keys and values in a call of [Stream.MapBatchesAsync]
// or a batch of [Stream.ToSink]. A larger record goes alone. The default is 1 MiB.
func BatchBytes(size int) StepOption { return StepOption(async.BatchBytes.Is(size)) }

// BatchLinger sets how long a record of [Stream.MapBatchesAsync] may wait, on the wall
// clock, for its batch to fill. The default is 10 ms. [Stream.ToSink] takes it too, and by
// default does not wait.
func BatchLinger(wait time.Duration) StepOption { return StepOption(async.BatchLinger.Is(wait)) }
