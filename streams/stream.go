package streams

import (
	"context"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/topology"
)

// Stream is a sequence of events. Each method adds a step that reads the stream,
// so calling two on one stream sends every record to both. Get one from a
// [Builder]: the zero value cannot be used.
type Stream[K, V any] struct{ s operator.Stream[K, V] }

// Filter keeps the records for which keep returns true, and tombstones.
func (s Stream[K, V]) Filter(keep func(K, V) bool) Stream[K, V] {
	step := unnamedStep(s.s.Builder, "filter", keep)
	return Stream[K, V]{operator.Filter(step, s.s, func(_ context.Context, r record.Record[K, V]) (bool, error) {
		return r.NullValue || keep(r.Key, r.Value), nil
	})}
}

// TryFilter is the fallible form of [Stream.Filter].
func (s Stream[K, V]) TryFilter(keep func(context.Context, K, V) (bool, error)) Stream[K, V] {
	step := unnamedStep(s.s.Builder, "filter", keep)
	return Stream[K, V]{operator.Filter(step, s.s, func(ctx context.Context, r record.Record[K, V]) (bool, error) {
		if r.NullValue {
			return true, nil
		}
		return keep(ctx, r.Key, r.Value)
	})}
}

// MapValues replaces each value. Keys stay, so it never causes a repartition.
func (s Stream[K, V]) MapValues[V2 any](f func(V) V2) Stream[K, V2] {
	return Stream[K, V2]{operator.MapValues(unnamedStep(s.s.Builder, "map-values", f), s.s, func(_ context.Context, _ K, v V) (V2, error) {
		return f(v), nil
	})}
}

// TryMapValues is the fallible form of [Stream.MapValues], and also sees the key.
func (s Stream[K, V]) TryMapValues[V2 any](f func(context.Context, K, V) (V2, error)) Stream[K, V2] {
	return Stream[K, V2]{operator.MapValues(unnamedStep(s.s.Builder, "map-values", f), s.s, f)}
}

// FlatMapValues replaces each record with one for each value that f returns.
func (s Stream[K, V]) FlatMapValues[V2 any](f func(V) []V2) Stream[K, V2] {
	step := unnamedStep(s.s.Builder, "flat-map-values", f)
	return Stream[K, V2]{operator.FlatMapValues(step, s.s, func(_ context.Context, _ K, v V) ([]V2, error) {
		return f(v), nil
	})}
}

// TryFlatMapValues is the fallible form of [Stream.FlatMapValues], and also sees the key.
func (s Stream[K, V]) TryFlatMapValues[V2 any](f func(context.Context, K, V) ([]V2, error)) Stream[K, V2] {
	return Stream[K, V2]{operator.FlatMapValues(unnamedStep(s.s.Builder, "flat-map-values", f), s.s, f)}
}

// Map replaces each key and value. The result is repartitioned before it is
// aggregated or joined, so prefer [Stream.MapValues] where the key stays.
func (s Stream[K, V]) Map[K2, V2 any](f func(K, V) (K2, V2)) Stream[K2, V2] {
	return Stream[K2, V2]{operator.Map(unnamedStep(s.s.Builder, "map", f), s.s, func(_ context.Context, k K, v V) (K2, V2, error) {
		key, value := f(k, v)
		return key, value, nil
	})}
}

// TryMap is the fallible form of [Stream.Map].
func (s Stream[K, V]) TryMap[K2, V2 any](f func(context.Context, K, V) (K2, V2, error)) Stream[K2, V2] {
	return Stream[K2, V2]{operator.Map(unnamedStep(s.s.Builder, "map", f), s.s, f)}
}

func splitPair[K, V any](p Pair[K, V]) (K, V) { return p.Key, p.Value }

// FlatMap replaces each record with one for each pair that f returns.
func (s Stream[K, V]) FlatMap[K2, V2 any](f func(K, V) []Pair[K2, V2]) Stream[K2, V2] {
	fallible := func(_ context.Context, k K, v V) ([]Pair[K2, V2], error) { return f(k, v), nil }
	return Stream[K2, V2]{operator.FlatMap(unnamedStep(s.s.Builder, "flat-map", f), s.s, fallible, splitPair[K2, V2])}
}

// TryFlatMap is the fallible form of [Stream.FlatMap].
func (s Stream[K, V]) TryFlatMap[K2, V2 any](f func(context.Context, K, V) ([]Pair[K2, V2], error)) Stream[K2, V2] {
	return Stream[K2, V2]{operator.FlatMap(unnamedStep(s.s.Builder, "flat-map", f), s.s, f, splitPair[K2, V2])}
}

// SelectKey replaces each key.
func (s Stream[K, V]) SelectKey[K2 any](key func(K, V) K2) Stream[K2, V] {
	return Stream[K2, V]{operator.Map(unnamedStep(s.s.Builder, "select-key", key), s.s, func(_ context.Context, k K, v V) (K2, V, error) {
		return key(k, v), v, nil
	})}
}

// TrySelectKey is the fallible form of [Stream.SelectKey].
func (s Stream[K, V]) TrySelectKey[K2 any](key func(context.Context, K, V) (K2, error)) Stream[K2, V] {
	return Stream[K2, V]{operator.Map(unnamedStep(s.s.Builder, "select-key", key), s.s, func(ctx context.Context, k K, v V) (K2, V, error) {
		selected, err := key(ctx, k, v)
		return selected, v, err
	})}
}

// Peek calls f for each record but tombstones, and passes every record on.
func (s Stream[K, V]) Peek(f func(K, V)) Stream[K, V] {
	step := unnamedStep(s.s.Builder, "peek", f)
	return Stream[K, V]{operator.Filter(step, s.s, func(_ context.Context, r record.Record[K, V]) (bool, error) {
		if !r.NullValue {
			f(r.Key, r.Value)
		}
		return true, nil
	})}
}

// ForEach calls f for each record. Tombstones are counted and dropped.
// It is an output, so a [Shadow] does not call f.
func (s Stream[K, V]) ForEach(f func(K, V)) {
	operator.ForEach(unnamedStep(s.s.Builder, topology.ForEachKind, f), s.s, true, func(_ context.Context, r record.Record[K, V]) error {
		f(r.Key, r.Value)
		return nil
	})
}

// Branch splits the stream. It returns a stream for each test, and one more for
// the rest. A record goes to the first test that it passes, and a tombstone to
// the rest. Records of a branch that nothing reads are counted and dropped.
func (s Stream[K, V]) Branch(tests ...func(K, V) bool) []Stream[K, V] {
	var branches []Stream[K, V]
	for _, branch := range operator.Branch(s.s, tests) {
		branches = append(branches, Stream[K, V]{branch})
	}
	return branches
}

// Merge returns one stream with the records of this one and the others. Each
// keeps its own order.
func (s Stream[K, V]) Merge(others ...Stream[K, V]) Stream[K, V] {
	all := []operator.Stream[K, V]{s.s}
	for _, other := range others {
		all = append(all, other.s)
	}
	return Stream[K, V]{operator.Merge(all)}
}

// Repartition sends the stream through the internal topic
// <application>-<name>-repartition, placed by key. Aggregates and joins do that
// by themselves after a key has changed. Call it to share one topic between them,
// to change the number of tasks, or to mend keys that a producer misplaced.
func (s Stream[K, V]) Repartition(name string, options ...StepOption) Stream[K, V] {
	return Stream[K, V]{operator.TypedStream[K, V](operator.Erase(s.s).Repartition(name, stepOptions(options)))}
}

// To writes the stream to a topic, which must exist.
func (s Stream[K, V]) To(topic Topic[K, V]) {
	operator.To(s.s.Port, operator.RecordTypeOf[K, V](), specOf(topic))
}

// ToEach writes each record to the topic that route returns for it. A topic that
// does not exist is a produce error.
func (s Stream[K, V]) ToEach(route func(Record[K, V]) Topic[K, V]) {
	step := unnamedStep(s.s.Builder, "sink", route)
	operator.ToEach(step, s.s.Port, operator.RecordTypeOf[K, V](), func(r *record.Ref) *operator.TopicSpec {
		return specOf(route(publicRef[K, V](r)))
	})
}

// ToTable keeps each key's latest value in the named store. A tombstone deletes
// the row, and a record with a null key is counted and dropped.
func (s Stream[K, V]) ToTable[_ onUse](name string, options ...StepOption) Table[K, V] {
	return Table[K, V]{operator.ToTable(s.s.Builder.Step("table", name, stepOptions(options)), s.s)}
}
