// Package rank keeps the n items with the highest scores in each group, as one list.
//
// A stream's values never leave, so the list is all of the state, and an ordinary accumulator. A table's rows can
// fall or be deleted, so all of them are also kept in an index, from which the next best one joins the list.
package rank

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Spec is a ranking as the user gave it.
type Spec[V any, S cmp.Ordered] struct {
	Name    string
	N       int
	Score   func(V) S
	Options []operator.Option
}

// begin begins the step. Lists is the serde of its results, unless an option gives another.
func (spec Spec[V, S]) begin(b *operator.Builder, kind string, lists any) *operator.Step {
	options := append([]operator.Option{operator.ValueSerde.Is(lists)}, spec.Options...)
	return b.Step(kind, spec.Name, options).Uses(spec.Score)
}

// OfStream adds a step to keep each key's best values.
func OfStream[L []V, K, V any, S cmp.Ordered](in operator.Stream[K, V], spec Spec[V, S]) operator.Table[K, L] {
	r := &valueRanker[V, S]{Spec: spec}
	step := spec.begin(in.Builder, "top-n", &r.lists)
	out := operator.AggregateIn[K, L](step, operator.Erase(in), r.aggregator())
	r.declare(step, in.Values)
	return out
}

// OfWindows adds a step to keep the best values of each key and window.
func OfWindows[L []V, K, V any, S cmp.Ordered](in operator.Stream[K, V], windows window.Spec, spec Spec[V, S]) window.Table[K, L] {
	r := &valueRanker[V, S]{Spec: spec}
	step, a := spec.begin(in.Builder, "windowed-top-n", &r.lists), r.aggregator()
	out := window.Aggregate[K, L](step, windows, []operator.Feed{{In: operator.Erase(in), Aggregator: a}}, a)
	r.declare(step, in.Values)
	return out
}

// valueRanker orders a stream's values by score, and then by their bytes. All tasks share it.
type valueRanker[V any, S cmp.Ordered] struct {
	Spec[V, S]
	lists   listSerde[V]
	results *topology.Store
	// flat says that assignment makes an independent copy of a value.
	flat bool
}

func (r *valueRanker[V, S]) declare(step *operator.Step, values serde.Serde[V]) {
	declareLength(step, r.N)
	r.results = step.Node.Stores[0]
	r.flat = record.TypeOf[V]().Flat
	r.lists.items = operator.RequireSerde(step, "ranked values", values)
}

func (r *valueRanker[V, S]) aggregator() operator.Aggregator {
	return operator.Aggregator{
		Kind:    "top-n",
		Initial: func(acc any) { *acc.(*[]V) = nil },
		Add:     func(ctx context.Context, _, value, acc any) error { return r.insert(ctx, acc.(*[]V), *value.(*V)) },
		Merge: func(ctx context.Context, _, other, acc any) error {
			for _, value := range *other.(*[]V) {
				if err := r.insert(ctx, acc.(*[]V), value); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func (r *valueRanker[V, S]) insert(ctx context.Context, list *[]V, value V) error {
	score := r.Score(value)
	at, err := position(*list, func(other V) (bool, error) {
		if order := cmp.Compare(score, r.Score(other)); order != 0 {
			return order > 0, nil
		}
		return r.winsTie(ctx, value, other)
	})
	if err != nil || at >= r.N {
		return err
	}
	if !r.flat { // Other steps share the value, and may change it.
		codec := typedstore.NewCodec(r.lists.items, task.StoreContextIn(ctx, r.results, false))
		value, err = codec.Copy(value)
		if err != nil {
			return fmt.Errorf("copy a value: %w", err)
		}
	}
	*list = insertWithin(*list, at, value, r.N)
	return nil
}

func (r *valueRanker[V, S]) winsTie(ctx context.Context, value, other V) (bool, error) {
	c := task.StoreContextIn(ctx, r.results, false)
	both, err := r.lists.items.Encode(c, nil, value)
	split := len(both)
	if err == nil {
		both, err = r.lists.items.Encode(c, both, other)
	}
	if err != nil {
		return false, fmt.Errorf("encode a value, to break a tie: %w", err)
	}
	return bytes.Compare(both[:split], both[split:]) < 0, nil
}

// position returns the index of the first item that a newcomer beats, or the list's length.
func position[T any](list []T, beats func(T) (bool, error)) (int, error) {
	low, high := 0, len(list)
	// Most newcomers beat nothing, so the last item is tried first.
	for probe := high - 1; low < high; probe = (low + high) / 2 {
		beaten, err := beats(list[probe])
		if err != nil {
			return 0, err
		}
		if beaten {
			high = probe
		} else {
			low = probe + 1
		}
	}
	return low, nil
}

// insertWithin inserts an item at an index below n, and drops the last one of a list that had n.
func insertWithin[T any](list []T, at int, item T, n int) []T {
	return slices.Insert(list[:min(len(list), n-1)], at, item)
}
