package savepoint

import (
	"slices"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/async"
	"github.com/millrace/millrace/internal/engine/operator/dedup"
	"github.com/millrace/millrace/internal/engine/operator/join"
	"github.com/millrace/millrace/internal/engine/operator/process"
	"github.com/millrace/millrace/internal/engine/operator/suppress"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/topology"
)

// storeKinds lists every operator's kinds of store. A savepoint records only their
// names, and may hold stores that the topology lacks, or be read with none.
func storeKinds() []topology.StoreKind {
	return slices.Concat(
		operator.StoreKinds(),
		async.StoreKinds(),
		dedup.StoreKinds(),
		join.StoreKinds(),
		process.StoreKinds(),
		suppress.StoreKinds(),
		window.StoreKinds(),
	)
}

// KindNamed returns the kind of store that has a stored name. One that this release
// does not know allows nothing: its rows are copied as they are.
func KindNamed(name string) topology.StoreKind {
	for _, kind := range storeKinds() {
		if kind.Kind == name {
			return kind
		}
	}
	return topology.StoreKind{Kind: name}
}
