package streams

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
)

// Cogroup is several grouped streams that are folded into one accumulator for each
// key, each by a function of its own. That needs one store, where aggregating each
// and joining the results needs many.
//
// Each input has a name. If its keys have changed, or are placed otherwise than the
// other inputs', it is read through <application>-<store>-<input>-repartition.
type Cogroup[K, A any] struct {
	builder *operator.Builder
	names   []string
	inputs  []func(initial func() A) operator.Feed
}

// Cogroup begins a cogroup, with this stream as the named input.
func (g GroupedStream[K, V]) Cogroup[A any](input string, add func(key K, value V, acc A) A) Cogroup[K, A] {
	return Cogroup[K, A]{builder: g.s.Builder}.With(input, g, add)
}

// TryCogroup is the fallible form of [GroupedStream.Cogroup].
func (g GroupedStream[K, V]) TryCogroup[A any](
	input string, add func(ctx context.Context, key K, value V, acc A) (A, error),
) Cogroup[K, A] {
	return Cogroup[K, A]{builder: g.s.Builder}.TryWith(input, g, add)
}

// With returns the cogroup with one more named input.
func (c Cogroup[K, A]) With[V any](input string, g GroupedStream[K, V], add func(key K, value V, acc A) A) Cogroup[K, A] {
	return c.with(input, func(initial func() A) operator.Feed {
		return operator.Feed{Name: input, In: operator.Erase(g.s), Aggregator: folder(initial, add)}
	})
}

// TryWith is the fallible form of [Cogroup.With].
func (c Cogroup[K, A]) TryWith[V any](
	input string, g GroupedStream[K, V], add func(ctx context.Context, key K, value V, acc A) (A, error),
) Cogroup[K, A] {
	return c.with(input, func(initial func() A) operator.Feed {
		return operator.Feed{Name: input, In: operator.Erase(g.s), Aggregator: tryFolder(initial, add)}
	})
}

func (c Cogroup[K, A]) with(name string, input func(func() A) operator.Feed) Cogroup[K, A] {
	c.names = append(slices.Clip(c.names), name)
	c.inputs = append(slices.Clip(c.inputs), input)
	return c
}

func (c Cogroup[K, A]) begin(kind, name string, initial func() A, options []StepOption) (step *operator.Step, feeds []operator.Feed) {
	step = c.builder.Step(kind, name, stepOptions(options))
	operator.CheckFeedNames(step, c.names)
	for _, input := range c.inputs {
		feeds = append(feeds, input(initial))
	}
	return step, feeds
}

// Aggregate keeps each key's accumulator in the named store, as
// [GroupedStream.Aggregate] does.
func (c Cogroup[K, A]) Aggregate(name string, initial func() A, options ...StepOption) Table[K, A] {
	return Table[K, A]{operator.Cogroup[K, A](c.begin("cogroup", name, initial, options))}
}

// WindowedCogroup is a [Cogroup] in windows. Its inputs share one event time.
type WindowedCogroup[K, A any] struct {
	c    Cogroup[K, A]
	spec window.Spec
}

// WindowedBy cuts the cogroup into tumbling, hopping or sliding windows.
func (c Cogroup[K, A]) WindowedBy(windows Windows) WindowedCogroup[K, A] {
	return WindowedCogroup[K, A]{c, windows.spec}
}

// Aggregate keeps the accumulator of each key and window in the named store, as
// [WindowedStream.Aggregate] does.
func (w WindowedCogroup[K, A]) Aggregate(name string, initial func() A, options ...StepOption) WindowedTable[K, A] {
	step, feeds := w.c.begin("windowed-cogroup", name, initial, options)
	return WindowedTable[K, A]{window.Aggregate[K, A](step, w.spec, feeds, operator.Aggregator{})}
}

// SessionCogroup is a [Cogroup] in sessions. Its inputs share one event time.
type SessionCogroup[K, A any] struct {
	c    Cogroup[K, A]
	spec window.Spec
}

// SessionedBy gathers each key's records, from all inputs, into sessions.
func (c Cogroup[K, A]) SessionedBy(sessions Sessions) SessionCogroup[K, A] {
	return SessionCogroup[K, A]{c, sessions.spec}
}

// Aggregate keeps each session's accumulator in the named store, as
// [SessionStream.Aggregate] does.
func (s SessionCogroup[K, A]) Aggregate(
	name string, initial func() A, merge func(key K, acc, other A) A, options ...StepOption,
) WindowedTable[K, A] {
	step, feeds := s.c.begin("windowed-cogroup", name, initial, options)
	merger := operator.Aggregator{Initial: starting(initial), Merge: infallibleMerging(merge)}
	return WindowedTable[K, A]{window.Aggregate[K, A](step.Uses(merge), s.spec, feeds, merger)}
}

// TryAggregate is [SessionCogroup.Aggregate] with a fallible merge.
func (s SessionCogroup[K, A]) TryAggregate(
	name string, initial func() A, merge func(ctx context.Context, key K, acc, other A) (A, error), options ...StepOption,
) WindowedTable[K, A] {
	step, feeds := s.c.begin("windowed-cogroup", name, initial, options)
	merger := operator.Aggregator{Initial: starting(initial), Merge: tryMerging(merge)}
	return WindowedTable[K, A]{window.Aggregate[K, A](step.Uses(merge), s.spec, feeds, merger)}
}
