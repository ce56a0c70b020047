package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/join"
	"github.com/millrace/millrace/internal/engine/operator/table"
)

// GlobalTable is a table that every instance of the application holds whole, so a
// stream can join it by any key with no repartition. It is filled before other
// records are processed, and after that is updated with no regard to their
// timestamps. The zero value cannot be used.
type GlobalTable[K, V any] struct{ g table.Global[K, V] }

// GlobalTable reads every partition of a topic into the named store, which has no
// changelog. It takes [InMemory], [ValueSerde], [MaxFuture] and [VerifyPartitioning].
func (b *Builder) GlobalTable[K, V any](name string, topic Topic[K, V], options ...StepOption) GlobalTable[K, V] {
	return GlobalTable[K, V]{table.NewGlobal(b.steps.Step("global-table", name, stepOptions(options)), operator.Topic[K, V](topic))}
}

// JoinGlobal joins each record with the row of a global table whose key the
// function key returns. It returns false for a record that refers to no row.
// Such records, those whose row is missing, and tombstones are counted and dropped.
func (s Stream[K, V]) JoinGlobal[GK, R, O any](global GlobalTable[GK, R], key func(K, V) (GK, bool), joiner func(V, R) O) Stream[K, O] {
	return Stream[K, O]{join.StreamGlobal(s.s, global.g, key, innerJoiner[K](joiner))}
}

// TryJoinGlobal is the fallible form of [Stream.JoinGlobal], and also sees the record's key.
func (s Stream[K, V]) TryJoinGlobal[GK, R, O any](
	global GlobalTable[GK, R], key func(K, V) (GK, bool), joiner func(context.Context, K, V, R) (O, error),
) Stream[K, O] {
	return Stream[K, O]{join.StreamGlobal(s.s, global.g, key, tryInnerJoiner(joiner))}
}

// LeftJoinGlobal is like [Stream.JoinGlobal], but keeps records that find no row.
func (s Stream[K, V]) LeftJoinGlobal[GK, R, O any](
	global GlobalTable[GK, R], key func(K, V) (GK, bool), joiner func(V, Optional[R]) O,
) Stream[K, O] {
	return Stream[K, O]{join.StreamGlobal(s.s, global.g, key, leftJoiner[K](joiner))}
}

// TryLeftJoinGlobal is the fallible form of [Stream.LeftJoinGlobal], and also sees the record's key.
func (s Stream[K, V]) TryLeftJoinGlobal[GK, R, O any](
	global GlobalTable[GK, R], key func(K, V) (GK, bool), joiner func(context.Context, K, V, Optional[R]) (O, error),
) Stream[K, O] {
	return Stream[K, O]{join.StreamGlobal(s.s, global.g, key, tryLeftJoiner(joiner))}
}
