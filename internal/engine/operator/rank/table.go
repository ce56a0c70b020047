package rank

import (
	"cmp"
	"context"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/members"
	"github.com/millrace/millrace/internal/engine/operator/table"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// OfTable adds a step to keep the best rows of each group.
func OfTable[L []R, R Row[K, V], K, V, G any, S cmp.Ordered](
	in operator.Table[K, V], group func(K, V) G, spec Spec[V, S],
) operator.Table[G, L] {
	p := &tablePlan[R, K, V, S]{Spec: spec}
	step, grouping := p.begin(in.Builder, "table-top-n", group)
	grouped := table.GroupBy(grouping, in, func(_ context.Context, key K, value V) (G, R, error) {
		return group(key, value), R(row[K, V]{key, value}), nil
	})
	out := table.AggregateIn[L](step, grouped, p.aggregator(), operator.Aggregator{})
	p.declare(step, in.Keys.Serde, in.Values)
	p.stores = declareIndex(step)
	return out
}

// tablePlan is what the tasks that rank one table share.
type tablePlan[R Row[K, V], K, V any, S cmp.Ordered] struct {
	Spec[V, S]
	rows    rowSerde[R, K, V]
	results *topology.Store
	// stores is the zero value if rows never change, and so need no index.
	stores members.Spec
}

// begin begins the step that ranks, and the one before it that gives each row its group.
func (p *tablePlan[R, K, V, S]) begin(b *operator.Builder, kind string, group any) (step, grouping *operator.Step) {
	step = p.Spec.begin(b, kind, &listSerde[R]{&p.rows})
	grouping = b.Step("table-group", "", []operator.Option{operator.ValueSerde.Is(&p.rows)}).Uses(group)
	return step, grouping
}

func (p *tablePlan[R, K, V, S]) declare(step *operator.Step, keys serde.Serde[K], values serde.Serde[V]) {
	declareLength(step, p.N)
	p.results = step.Node.Stores[0]
	p.rows.keys = operator.RequireSerde(step, "ranked keys", keys)
	p.rows.values = operator.RequireSerde(step, "ranked values", values)
}

func (p *tablePlan[R, K, V, S]) aggregator() operator.Aggregator {
	return operator.Aggregator{Kind: "top-n", Open: p.open}
}
