package testutil

import (
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/state"
)

// Window returns one partition of a window store, which is what tumbling, hopping
// and sliding windows keep. It is valid until the driver next processes a record
// or restarts.
func (d *Driver) Window[K, V any](name string, partition int32) *state.Window[K, V] {
	d.t.Helper()
	windows := typedStore[*typedstore.AnyWindows, K, V](d, name, partition)
	if windows.Layout().Sessions {
		d.t.Fatalf("store %q holds sessions: use Driver.Session", name)
	}
	return (*state.Window[K, V])(typedstore.ViewWindows[K, V](windows))
}

// Session returns one partition of a session store. It is valid until the driver
// next processes a record or restarts.
func (d *Driver) Session[K, V any](name string, partition int32) *state.Session[K, V] {
	d.t.Helper()
	windows := typedStore[*typedstore.AnyWindows, K, V](d, name, partition)
	if !windows.Layout().Sessions {
		d.t.Fatalf("store %q holds windows of one size: use Driver.Window", name)
	}
	return (*state.Session[K, V])(typedstore.ViewWindows[K, V](windows))
}
