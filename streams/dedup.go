package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/dedup"
)

// Deduplicated is a stream split by [Stream.Deduplicate]. Duplicates and TooOld
// are counted and dropped if nothing reads them.
type Deduplicated[K, V any] struct {
	// Unique has the first record to arrive of each event.
	Unique Stream[K, V]
	// Duplicates has the others.
	Duplicates Stream[K, V]
	// TooOld has the records that may be either. Merge it into Unique if a
	// doubled event is better than a lost one.
	TooOld Stream[K, V]
}

// Deduplicate finds repeated events. A record is a duplicate if one with the same
// key and id, dated at most span before or after it, has been passed as unique. Ids
// are compared within a key: to compare them across keys, select the id as the key.
//
// A record is too old to check if it is more than span behind the step's clock: the
// largest timestamp that the step has seen, held back while upstream may still send
// older records. The wall clock plays no part. Tombstones pass as unique, and
// records with a null key are counted and dropped.
//
// Ids are kept in the named store, encoded by the serde of [Builder.Use] unless they
// are primitives. If keys have changed, the stream is repartitioned first.
func (s Stream[K, V]) Deduplicate[ID any](name string, span time.Duration, id func(K, V) ID, options ...StepOption) Deduplicated[K, V] {
	return deduplicate(s, name, span, id, options, dedup.Identifier[K, V, ID]{
		ID: func(_ context.Context, r record.Record[K, V]) (ID, error) { return id(r.Key, r.Value), nil },
	})
}

// DeduplicateRecords is the fallible form of [Stream.Deduplicate]. It can take the
// id from a header, and so it checks tombstones too.
func (s Stream[K, V]) DeduplicateRecords[ID any](
	name string, span time.Duration, id func(context.Context, Record[K, V]) (ID, error), options ...StepOption,
) Deduplicated[K, V] {
	return deduplicate(s, name, span, id, options, dedup.Identifier[K, V, ID]{
		ID:             func(ctx context.Context, r record.Record[K, V]) (ID, error) { return id(ctx, publicRecord(r)) },
		SeesTombstones: true,
	})
}

func deduplicate[K, V, ID any](
	s Stream[K, V], name string, span time.Duration, user any, options []StepOption, id dedup.Identifier[K, V, ID],
) Deduplicated[K, V] {
	out := dedup.Add(s.s.Builder.Step("deduplicate", name, stepOptions(options)).Uses(user), s.s, span, id)
	return Deduplicated[K, V]{
		Unique:     Stream[K, V]{out[dedup.Unique]},
		Duplicates: Stream[K, V]{out[dedup.Duplicates]},
		TooOld:     Stream[K, V]{out[dedup.TooOld]},
	}
}
