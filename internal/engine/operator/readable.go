package operator

import (
	"reflect"

	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Readable lets queries read a store. The caller adds what it knows of where keys
// are placed and when rows expire.
func Readable[K, V any](def *topology.Store, keys *SerdeRef[K], values *SerdeRef[V]) *storequery.Store {
	readable := &storequery.Store{Store: def, Keys: coding[K]{keys}, Values: coding[V]{values}}
	def.Lookup = readable
	return readable
}

// QueryPartitioning tells queries where keys are. It is nil if they have moved. Settled has
// the serde of keys that name none.
func QueryPartitioning[K any](keys Keying[K], settled *SerdeRef[K]) *storequery.Partitioning {
	if keys.RepartitionRequired {
		return nil
	}
	placing := &storequery.Partitioning{Keys: coding[K]{settled}}
	if place := keys.Partitioner; place != nil {
		placing.Partitioner = func(key any, partitions int) int { return (*place)(key.(K), partitions) }
	}
	return placing
}

type coding[T any] struct{ slot *SerdeRef[T] }

func (coding[T]) Type() reflect.Type { return reflect.TypeFor[T]() }

func (c coding[T]) Serde() any { return c.slot.Serde }

func (c coding[T]) Encode(context serde.Context, value any) ([]byte, error) {
	data, err := c.slot.Encode(context, nil, value.(T))
	if data == nil {
		data = []byte{} // Nil would be a null key.
	}
	return data, err
}

func (c coding[T]) Decode(context serde.Context, data []byte) (any, error) {
	return c.slot.Decode(context, data)
}

// HideExpired makes queries pass over the rows that have outlived the TTL, if there
// is one. Clock returns the event time of the step that removes them.
func (a *TTLSpec) HideExpired(clock func(storequery.Numbers) int64) {
	if a == nil {
		return
	}
	readable := storequery.Of(a.def)
	if a.Domain == timequeue.EventTime {
		readable.Floor = func(numbers storequery.Numbers) int64 { return clock(numbers) - a.span + 1 }
		return
	}
	indexed := a.indexedNumber()
	readable.Outlived = func(ages *bytestore.Store, numbers storequery.Numbers, key []byte, now int64) (bool, error) {
		if numbers[indexed] == 0 {
			return false, nil
		}
		written, found, err := timequeue.Committed(ages, key)
		return found && a.over(written, now), err
	}
	readable.Ages = a.age
}

// tableTime is the event time of a table's own expiry.
func (a *TTLSpec) tableTime(numbers storequery.Numbers) int64 { return numbers.Time(a.tableClock()) }

// KeepsHistory tells queries how far back a versioned store answers.
func KeepsHistory(readable *storequery.Store, millis int64) *storequery.Store {
	readable.Floor = func(numbers storequery.Numbers) int64 { return numbers.Time(historyClock(readable.Name)) - millis }
	return readable
}
