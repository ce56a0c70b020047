package streams

import (
	"cmp"

	"github.com/millrace/millrace/internal/engine/operator/rank"
)

// Each TopN has a type parameter L, which can only be one slice type and is inferred. With that type written
// in its place, Table would refer to a Table of slices, that to one of slices of slices, and so on without end.

func ranking[V any, S cmp.Ordered](name string, n int, score func(V) S, options []StepOption) rank.Spec[V, S] {
	return rank.Spec[V, S]{Name: name, N: n, Score: score, Options: stepOptions(options)}
}

// TopN keeps each key's n values with the highest scores in the named store, the highest
// first. Values with equal scores are in ascending order of their encoded bytes, so the
// order of arrival makes no difference. For the lowest scores, negate them.
//
// The score must depend only on what the value's serde keeps, and n is at most 10,000.
// The list needs no serde of its own. The step takes the options of [GroupedStream.Reduce].
// The type parameter L is always inferred: the result is a table of []V.
func (g GroupedStream[K, V]) TopN[S cmp.Ordered, L []V](name string, n int, score func(V) S, options ...StepOption) Table[K, L] {
	return Table[K, L]{rank.OfStream[L](g.s, ranking(name, n, score, options))}
}

// TopN is [GroupedStream.TopN] for each key and window.
func (w WindowedStream[K, V]) TopN[S cmp.Ordered, L []V](name string, n int, score func(V) S, options ...StepOption) WindowedTable[K, L] {
	return WindowedTable[K, L]{rank.OfWindows[L](w.s, w.spec, ranking(name, n, score, options))}
}

// TopN is [GroupedStream.TopN] for each session.
func (s SessionStream[K, V]) TopN[S cmp.Ordered, L []V](name string, n int, score func(V) S, options ...StepOption) WindowedTable[K, L] {
	return WindowedTable[K, L]{rank.OfWindows[L](s.s, s.spec, ranking(name, n, score, options))}
}

// TopN keeps each group's n rows with the highest scores in the named store, as a list of
// [Pair] with the highest first. Rows with equal scores are in ascending order of their keys'
// encoded bytes. When a row falls, is deleted or leaves its group, the next best takes its place.
// A group that loses its last row is deleted. For one list of the whole table, return a constant group.
//
// The changes go through <application>-<name>-repartition, and every row is kept in a second
// store, <name>-index. Both functions must always give the same answer for the same row, and
// n is at most 10,000. [KeySerde] is for the groups. The list needs no serde of its own.
func (t Table[K, V]) TopN[G any, S cmp.Ordered, L []Pair[K, V]](
	name string, n int, group func(K, V) G, score func(V) S, options ...StepOption,
) Table[G, L] {
	return Table[G, L]{rank.OfTable[L, Pair[K, V]](t.t, group, ranking(name, n, score, options))}
}

// TopN is [Table.TopN] within each window. The result has the table's windows, finality and expiry, as
// an aggregate of [WindowedTable.GroupBy] does, and takes the same options. A window's index expires with
// it. A table with [FinalResults] needs no index, since its rows never change.
func (w WindowedTable[K, V]) TopN[G any, S cmp.Ordered, L []Pair[K, V]](
	name string, n int, group func(K, V) G, score func(V) S, options ...StepOption,
) WindowedTable[G, L] {
	return WindowedTable[G, L]{rank.OfWindowedTable[L, Pair[K, V]](w.t, group, ranking(name, n, score, options))}
}
