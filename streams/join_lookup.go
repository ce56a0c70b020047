package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/engine/operator/join"
)

// JoinTable joins each record with its key's row in a table: the current row or,
// in a [Versioned] table, the one that held at the record's time. A change to the
// table emits nothing. Records with a null key, a null value or no row are
// counted and dropped.
//
// A stream whose keys have changed goes through <application>-<name>-repartition,
// with the table's key serde and partitioner. [ValueSerde] is for the stream's values.
func (s Stream[K, V]) JoinTable[R, O any](name string, table Table[K, R], joiner func(V, R) O, options ...StepOption) Stream[K, O] {
	return Stream[K, O]{join.StreamTable(s.s, table.t, name, stepOptions(options), innerJoiner[K](joiner))}
}

// TryJoinTable is the fallible form of [Stream.JoinTable], and also sees the key.
func (s Stream[K, V]) TryJoinTable[R, O any](
	name string, table Table[K, R], joiner func(context.Context, K, V, R) (O, error), options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.StreamTable(s.s, table.t, name, stepOptions(options), tryInnerJoiner(joiner))}
}

// LeftJoinTable is like [Stream.JoinTable], but keeps records with a null key or no row.
func (s Stream[K, V]) LeftJoinTable[R, O any](
	name string, table Table[K, R], joiner func(V, Optional[R]) O, options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.StreamTable(s.s, table.t, name, stepOptions(options), leftJoiner[K](joiner))}
}

// TryLeftJoinTable is the fallible form of [Stream.LeftJoinTable], and also sees the key.
func (s Stream[K, V]) TryLeftJoinTable[R, O any](
	name string, table Table[K, R], joiner func(context.Context, K, V, Optional[R]) (O, error), options ...StepOption,
) Stream[K, O] {
	return Stream[K, O]{join.StreamTable(s.s, table.t, name, stepOptions(options), tryLeftJoiner(joiner))}
}

// JoinGrace makes a stream's records wait, before they are joined with a
// [Versioned] table, until the stream's own event time has moved on by grace. That
// lets versions that are out of order arrive first. The records leave in order of
// time; with an [IdleTimeout], also when traffic stops. The table's history must be
// at least as long as grace.
func JoinGrace(grace time.Duration) StepOption { return StepOption(join.Grace.Is(grace)) }

// JoinWait makes a record that finds no row in a [Versioned] table wait for one, such as
// an order that comes before its customer. It is joined with the key's first row that is
// dated at most wait after it, as soon as that has come, and keeps its own time and headers.
//
// The wait ends when the event time of the stream or of the table has passed it; with an
// [IdleTimeout], also when traffic stops. The record is then counted as "no row within
// the wait": an inner join drops it, and a left join forwards it with no row.
// Add [JoinGrace] if the table's versions can be out of order.
func JoinWait(wait time.Duration) StepOption { return StepOption(join.Wait.Is(wait)) }
