package task

import (
	"slices"

	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// StoreContext tells a serde that it works for the keys or the values of a store.
func StoreContext(s *Step, def *topology.Store, isKey bool) serde.Context {
	return serde.Context{Topic: topology.StoreTopic(s.Layout().App, def), Internal: true, IsKey: isKey}.WithContext(s.task.ctx)
}

// NewAnyKV puts a write-back cache, which the task flushes and trims, over a store. Keys and
// values are the serdes of the entries' types. Call it once a store and task, inside [Shared].
func NewAnyKV(s *Step, def *topology.Store, entries *typedstore.EntryType, keys, values any) *typedstore.AnyKV {
	kv := typedstore.NewAnyKV(s.Bytes(def), &s.task.scope, entries,
		typedstore.NewAnyCodec(entries.Key, keys, StoreContext(s, def, true)),
		typedstore.NewAnyCodec(entries.Value, values, StoreContext(s, def, false)))
	kv.Listen(typedstore.Listener{Each: def.Uncoalesced})
	s.task.caches[slices.Index(s.Node.Subtopology.Stores, def)] = kv
	return kv
}

// OpenAnyKV returns the task's key-value store.
func OpenAnyKV(s *Step, def *topology.Store, entries *typedstore.EntryType, keys, values any) *typedstore.AnyKV {
	return Shared(s, def, func() *typedstore.AnyKV { return NewAnyKV(s, def, entries, keys, values) })
}

// OpenAnyWindows returns the task's window or session store. The first step to open it
// makes its retention.
func OpenAnyWindows(
	s *Step, def *topology.Store, entries *typedstore.EntryType, keys, values any, retention func() typedstore.Retention,
) *typedstore.AnyWindows {
	return Shared(s, def, func() *typedstore.AnyWindows {
		kept := retention()
		windows := typedstore.NewAnyWindows(NewAnyKV(s, def, entries, keys, values), kept, s.SafeDeleteTime(kept.Floor))
		// It takes the place of its rows' cache, as its flush also sweeps.
		s.task.caches[slices.Index(s.Node.Subtopology.Stores, def)] = windows
		return windows
	})
}
