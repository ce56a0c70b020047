package rank

import (
	"cmp"
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
)

// OfWindowedTable adds a step to keep the best rows of each group and window.
func OfWindowedTable[L []R, R Row[K, V], K, V, G any, S cmp.Ordered](
	in window.Table[K, V], group func(K, V) G, spec Spec[V, S],
) window.Table[G, L] {
	p := &tablePlan[R, K, V, S]{Spec: spec}
	step, grouping := p.begin(in.Builder, "windowed-table-top-n", group)
	grouped := window.GroupBy(grouping, in, func(_ context.Context, key state.Windowed[K], value V) (G, R, error) {
		return group(key.Key, value), R(row[K, V]{key.Key, value}), nil
	})
	out := window.Regroup[L](step, grouped, p.aggregator(), operator.Aggregator{})
	var keys serde.Serde[K]
	if windowed, ok := in.Keys.Serde.(window.Keys[K]); ok {
		keys, _ = windowed.Inner().(serde.Serde[K])
	}
	p.declare(step, keys, in.Values)
	if !grouped.Final {
		p.stores = declareIndex(step)
	}
	return out
}
