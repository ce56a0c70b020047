package task

import (
	"slices"

	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// OpenWindows returns the task's typed view of a window or session store. The
// first step to open it makes its retention.
func OpenWindows[K, V any](
	s *Step, def *topology.Store, keys serde.Serde[K], values serde.Serde[V], retention func() typedstore.Retention,
) *typedstore.Windows[K, V] {
	return Shared(s, def, func() *typedstore.Windows[K, V] {
		kept := retention()
		windows := typedstore.NewWindows(s.Bytes(def), &s.task.scope, StoreCodec(s, def, keys, true),
			StoreCodec(s, def, values, false), kept, s.SafeDeleteTime(kept.Floor))
		windows.Rows().Listen(typedstore.Listener[typedstore.WindowKey[K], V]{Each: def.Uncoalesced})
		s.task.caches[slices.Index(s.Node.Subtopology.Stores, def)] = windows
		return windows
	})
}
