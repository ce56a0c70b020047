package task

import (
	"slices"

	"github.com/millrace/millrace/internal/graph"
	"github.com/millrace/millrace/internal/store"
	"github.com/millrace/millrace/serde"
)

// OpenWindows returns the task's typed view of a window or session store. The
// first step to open it makes its retention.
func OpenWindows[K, V any](s *Step, def *graph.Store, keys serde.Serde[K], values serde.Serde[V], retention func() store.Retention) *store.Windows[K, V] {
	return Shared(s, def, func() *store.Windows[K, V] {
		kept := retention()
		windows := store.NewWindows(s.Bytes(def), &s.task.scope, StoreCodec(s, def, keys, true), StoreCodec(s, def, values, false), kept, s.Horizon(kept.Floor))
		windows.Rows().Listen(store.Listener[store.WindowKey[K], V]{Each: def.InStep})
		s.task.caches[slices.Index(s.Node.Group.Stores, def)] = windows
		return windows
	})
}
