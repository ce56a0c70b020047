package testutil

import (
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/state"
)

// Versioned returns one partition of a versioned table's or a processor's store,
// to read or to fill. It is valid until the driver next processes a record or restarts.
func (d *Driver) Versioned[K, V any](name string, partition int32) *state.Versioned[K, V] {
	d.t.Helper()
	return (*state.Versioned[K, V])(typedstore.ViewVersioned[K, V](typedStore[*typedstore.AnyVersioned, K, V](d, name, partition)))
}
