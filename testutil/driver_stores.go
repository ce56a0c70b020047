package testutil

import (
	"reflect"

	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/state"
)

// typedStores returns a store in each partition, which must be of kind S, with keys K and values V.
func typedStores[S typedstore.Store, K, V any](d *Driver, name string) []S {
	d.t.Helper()
	found, err := d.core.Stores(name)
	d.check(err)
	stores := make([]S, len(found))
	for i, s := range found {
		var ok bool
		stores[i], ok = s.(S)
		if !ok {
			d.t.Fatalf("store %q is of another kind: check the kind of store; KeyValue, Window, Session and Versioned each read one", name)
		}
		if err := stores[i].CheckTypes(reflect.TypeFor[K](), reflect.TypeFor[V]()); err != nil {
			d.t.Fatalf("store %q: %v: check the kind of store and its types", name, err)
		}
	}
	return stores
}

// typedStore is typedStores for one partition.
func typedStore[S typedstore.Store, K, V any](d *Driver, name string, partition int32) S {
	d.t.Helper()
	stores := typedStores[S, K, V](d, name)
	if partition < 0 || int(partition) >= len(stores) {
		d.t.Fatalf("store %q has no partition %d: it has %d", name, partition, len(stores))
	}
	return stores[partition]
}

// KeyValue returns one partition of a table's or a processor's store, to read or
// to fill. It is valid until the driver next processes a record or restarts.
func (d *Driver) KeyValue[K, V any](name string, partition int32) *state.KeyValue[K, V] {
	d.t.Helper()
	return (*state.KeyValue[K, V])(typedstore.ViewKV[K, V](typedStore[*typedstore.AnyKV, K, V](d, name, partition)))
}

// Contents returns every row of a key-value store, from all its partitions.
func (d *Driver) Contents[K comparable, V any](name string) map[K]V {
	d.t.Helper()
	rows := map[K]V{}
	for _, kv := range typedStores[*typedstore.AnyKV, K, V](d, name) {
		for entry, err := range (*state.KeyValue[K, V])(typedstore.ViewKV[K, V](kv)).All(state.Ascending) {
			d.check(err)
			rows[entry.Key] = entry.Value
		}
	}
	return rows
}
