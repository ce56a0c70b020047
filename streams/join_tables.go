package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/operator/join"
)

// Join keeps, in the named store, a row for each key that both tables have. It
// follows every change to either. [ValueSerde] is for the result.
//
// Both tables must be co-partitioned: the same key serde and partitioner, which
// Build checks, and the same number of partitions, which is checked at the start.
func (t Table[K, V]) Join[R, O any](name string, other Table[K, R], joiner func(V, R) O, options ...StepOption) Table[K, O] {
	return Table[K, O]{join.Tables(t.t, other.t, name, stepOptions(options), innerJoiner[K](joiner))}
}

// TryJoin is the fallible form of [Table.Join], and also sees the key.
// [ErrTombstone] leaves the row out.
func (t Table[K, V]) TryJoin[R, O any](
	name string, other Table[K, R], joiner func(context.Context, K, V, R) (O, error), options ...StepOption,
) Table[K, O] {
	return Table[K, O]{join.Tables(t.t, other.t, name, stepOptions(options), tryInnerJoiner(joiner))}
}

// LeftJoin is like [Table.Join], with a row for each key that this table has.
func (t Table[K, V]) LeftJoin[R, O any](name string, other Table[K, R], joiner func(V, Optional[R]) O, options ...StepOption) Table[K, O] {
	return Table[K, O]{join.Tables(t.t, other.t, name, stepOptions(options), leftJoiner[K](joiner))}
}

// TryLeftJoin is the fallible form of [Table.LeftJoin], and also sees the key.
func (t Table[K, V]) TryLeftJoin[R, O any](
	name string, other Table[K, R], joiner func(context.Context, K, V, Optional[R]) (O, error), options ...StepOption,
) Table[K, O] {
	return Table[K, O]{join.Tables(t.t, other.t, name, stepOptions(options), tryLeftJoiner(joiner))}
}

// OuterJoin is like [Table.Join], with a row for each key that either table has.
func (t Table[K, V]) OuterJoin[R, O any](
	name string, other Table[K, R], joiner func(Optional[V], Optional[R]) O, options ...StepOption,
) Table[K, O] {
	return Table[K, O]{join.Tables(t.t, other.t, name, stepOptions(options), outerJoiner[K](joiner))}
}

// TryOuterJoin is the fallible form of [Table.OuterJoin], and also sees the key.
func (t Table[K, V]) TryOuterJoin[R, O any](
	name string, other Table[K, R], joiner func(context.Context, K, Optional[V], Optional[R]) (O, error), options ...StepOption,
) Table[K, O] {
	return Table[K, O]{join.Tables(t.t, other.t, name, stepOptions(options), tryOuterJoiner(joiner))}
}

// JoinForeign joins each row with the row of other whose key foreignKey returns,
// and keeps the results, under this table's keys, in the named store. It follows
// every change to either table. The function foreignKey returns false for a row
// that refers to none, and must always give the same answer for the same row.
//
// The tables need not be co-partitioned. Each change makes a round trip through
// two internal topics, so a result follows its cause by two commits. [ValueSerde]
// is for the result.
func (t Table[K, V]) JoinForeign[FK, R, O any](
	name string, other Table[FK, R], foreignKey func(K, V) (FK, bool), joiner func(V, R) O, options ...StepOption,
) Table[K, O] {
	return Table[K, O]{join.Foreign(t.t, other.t, name, stepOptions(options), foreignKey, innerJoiner[K](joiner))}
}

// TryJoinForeign is the fallible form of [Table.JoinForeign], and also sees this
// table's key. [ErrTombstone] leaves the row out.
func (t Table[K, V]) TryJoinForeign[FK, R, O any](
	name string, other Table[FK, R], foreignKey func(K, V) (FK, bool), joiner func(context.Context, K, V, R) (O, error),
	options ...StepOption,
) Table[K, O] {
	return Table[K, O]{join.Foreign(t.t, other.t, name, stepOptions(options), foreignKey, tryInnerJoiner(joiner))}
}

// LeftJoinForeign is like [Table.JoinForeign], with a result for each row of this table.
func (t Table[K, V]) LeftJoinForeign[FK, R, O any](
	name string, other Table[FK, R], foreignKey func(K, V) (FK, bool), joiner func(V, Optional[R]) O, options ...StepOption,
) Table[K, O] {
	return Table[K, O]{join.Foreign(t.t, other.t, name, stepOptions(options), foreignKey, leftJoiner[K](joiner))}
}

// TryLeftJoinForeign is the fallible form of [Table.LeftJoinForeign], and also sees this table's key.
func (t Table[K, V]) TryLeftJoinForeign[FK, R, O any](
	name string, other Table[FK, R], foreignKey func(K, V) (FK, bool), joiner func(context.Context, K, V, Optional[R]) (O, error),
	options ...StepOption,
) Table[K, O] {
	return Table[K, O]{join.Foreign(t.t, other.t, name, stepOptions(options), foreignKey, tryLeftJoiner(joiner))}
}
