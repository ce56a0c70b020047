package task

import (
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
//
//go:noinline
func Forward[M any](s *Step, port int) func(M) error {
	out := s.openOutlet(port)
	var handlers []func(M) error
	for _, to := range out.to {
		handlers = append(handlers, to.step.receivers[to.input].(func(M) error))
	}
	forward := func(m M) error {
		out.count++
		for _, i := range out.open {
			if err := handlers[i](m); err != nil {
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
	return typedstore.NewCodec(sd, StoreContext(s, def, isKey))
}

// NewKV is [NewAnyKV] with a typed view.
func NewKV[K, V any](s *Step, def *topology.Store, keys serde.Serde[K], values serde.Serde[V]) *typedstore.KV[K, V] {
	return typedstore.ViewKV[K, V](NewAnyKV(s, def, typedstore.EntryTypeOf[K, V](), keys, values))
}

// OpenKV is [OpenAnyKV] with a typed view.
func OpenKV[K, V any](s *Step, def *topology.Store, keys serde.Serde[K], values serde.Serde[V]) *typedstore.KV[K, V] {
	return typedstore.ViewKV[K, V](OpenAnyKV(s, def, typedstore.EntryTypeOf[K, V](), keys, values))
}
