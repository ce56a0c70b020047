package query

import (
	"context"
	"fmt"
	"reflect"

	"github.com/millrace/millrace/internal/engine/storequery"
)

// Location says where a key's rows are kept.
type Location struct {
	// Partition is the store's partition that the key belongs to.
	Partition int32
	// Owner has the partition's active task. For a global table it is this instance.
	Owner Instance
	// Standbys keep copies of the partition, which may be behind.
	Standbys []Instance
}

// Instance is a process of the application.
type Instance struct {
	// Name is the instance's in the group, as the status command shows it. In a test driver it is empty.
	Name string
	// Address is the URL that it advertises with package web, or empty.
	Address string
	// Self says that it is the instance that was asked.
	Self bool
}

// Locate returns the partition and the instances that hold a key of a store, whether or not the key has a row.
// Use it to send a request to the instance that can answer with no further hop. For a window or session store,
// K is the type of the key inside a window.
//
// The answer is that of the last rebalance that this instance has seen complete, and a task may move at any time.
// So treat it as a hint: a query checks for itself. It fails with an [UnavailableError] while the partition has no owner,
// and for good if the store's keys may be in any partition, as those of a processor's store without KeyedByRecord may.
func Locate[K any](ctx context.Context, stores *Stores, store string, key K) (Location, error) {
	return stores.locate(ctx, store, key, reflect.TypeFor[K]())
}

func (s *Stores) locate(ctx context.Context, name string, key any, keyType reflect.Type) (Location, error) {
	client := (*storequery.Client)(s)
	store, err := client.Find(name)
	if err != nil {
		return Location{}, err
	}
	if store.Keys.Type() != keyType {
		return Location{}, fmt.Errorf("store %q has keys of type %v, not %v: give a key of that type", name, store.Keys.Type(), keyType)
	}
	partition, holders, err := client.Locate(ctx, store, key)
	if err != nil {
		return Location{}, err
	}
	location := Location{Partition: partition, Owner: Instance(holders.Owner)}
	for _, standby := range holders.Standbys {
		location.Standbys = append(location.Standbys, Instance(standby))
	}
	return location, nil
}
