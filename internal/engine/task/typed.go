package task

import (
	"slices"

	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// This file has all of the package's generic functions, which users compile for each of their types.

// Receive registers the handler of one of a step's inputs.
func Receive[M any](s *Step, input int, handle func(M) error) {
	if s.receivers == nil {
		s.receivers = map[int]any{}
	}
	s.receivers[input] = handle
}

// Forward returns the function that sends to everything attached to one of a
// step's ports, in the order in which it was attached.
func Forward[M any](s *Step, port int) func(M) error {
	out := s.openOutlet(port)
	var handlers []func(M) error
	for _, to := range out.to {
		handlers = append(handlers, to.step.receivers[to.input].(func(M) error))
	}
	forward := func(m M) error {
		out.count++
		for _, handle := range handlers {
			if err := handle(m); err != nil {
				return err
			}
		}
		return nil
	}
	if s.task.tracer == nil {
		return forward
	}
	return func(m M) error { return out.trace(&m, func() error { return forward(m) }) }
}

// Shared returns the task's one value for a key, making it on first use. The
// value for a *graph.Store is its typed store, which tests inspect.
func Shared[T any](s *Step, key any, create func() T) T {
	if _, ok := s.task.shared[key]; !ok {
		s.task.shared[key] = create()
	}
	return s.task.shared[key].(T)
}

// StoreCodec binds a serde to the keys or the values of a store.
func StoreCodec[T any](s *Step, def *topology.Store, sd serde.Serde[T], isKey bool) typedstore.Codec[T] {
	return typedstore.NewCodec(sd,
		serde.Context{Topic: topology.StoreTopic(s.Layout().App, def), Internal: true, IsKey: isKey}.WithContext(s.task.ctx))
}

// NewKV puts a write-back cache, which the task flushes and trims, over a store.
// Call it once a store and task, inside [Shared].
func NewKV[K, V any](s *Step, def *topology.Store, keys serde.Serde[K], values serde.Serde[V]) *typedstore.KV[K, V] {
	kv := typedstore.NewKV(s.Bytes(def), &s.task.scope, StoreCodec(s, def, keys, true), StoreCodec(s, def, values, false))
	kv.Listen(typedstore.Listener[K, V]{Each: def.Uncoalesced})
	s.task.caches[slices.Index(s.Node.Subtopology.Stores, def)] = kv
	return kv
}

// OpenKV returns the task's typed view of a key-value store.
func OpenKV[K, V any](s *Step, def *topology.Store, keys serde.Serde[K], values serde.Serde[V]) *typedstore.KV[K, V] {
	return Shared(s, def, func() *typedstore.KV[K, V] { return NewKV(s, def, keys, values) })
}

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
