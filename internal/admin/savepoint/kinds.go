package savepoint

import (
	"slices"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/async"
	"github.com/millrace/millrace/internal/engine/operator/dedup"
	"github.com/millrace/millrace/internal/engine/operator/distinct"
	"github.com/millrace/millrace/internal/engine/operator/join"
	"github.com/millrace/millrace/internal/engine/operator/process"
	"github.com/millrace/millrace/internal/engine/operator/rank"
	"github.com/millrace/millrace/internal/engine/operator/suppress"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/topology"
)

// storeKinds lists the kinds for when no topology declares a store: a savepoint is made with
// none, and may hold stores that the topology lacks.
func storeKinds() []topology.StoreKind {
	return slices.Concat(
		operator.StoreKinds(),
		async.StoreKinds(),
		dedup.StoreKinds(),
		distinct.StoreKinds(),
		join.StoreKinds(),
		process.StoreKinds(),
		rank.StoreKinds(),
		suppress.StoreKinds(),
		window.StoreKinds(),
	)
}

// KindIn returns the kind that a store was saved as. Def is the topology's store of that name,
// or nil. A kind that this release does not know allows nothing: its rows are copied as they are.
func (s Store) KindIn(def *topology.Store) topology.StoreKind {
	if def != nil && def.Kind == s.Kind {
		return def.StoreKind
	}
	for _, kind := range storeKinds() {
		if kind.Kind == s.Kind {
			return kind
		}
	}
	return topology.StoreKind{Kind: s.Kind}
}
