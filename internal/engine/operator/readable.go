package operator

import (
	"reflect"
	"sync"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// AnyReadable lets queries read a store. The caller adds what it knows of where keys
// are placed and when rows expire.
func AnyReadable(def *topology.Store, keys, values *AnySerdeRef) *storequery.Store {
	return newReadable(def, keys.coding(), values.coding())
}

func newReadable(def *topology.Store, keys, values *coding) *storequery.Store {
	store := &storequery.Store{Store: def, Keys: keys, Values: values}
	def.Lookup = store
	return store
}

// QueryPartitioning tells queries where keys are. It is nil if they have moved. Settled has
// the serde of keys that name none.
func (k AnyKeying) QueryPartitioning(settled *AnySerdeRef) *storequery.Partitioning {
	if k.RepartitionRequired {
		return nil
	}
	placing := &storequery.Partitioning{Keys: settled.coding()}
	if k.Partitioner != nil {
		placing.Partitioner = func(key any, partitions int) int { return k.Partitioner.place(settled.Type.Unbox(key), partitions) }
	}
	return placing
}

// coding implements [storequery.Coding]. Any goroutine may use it, after Build.
type coding struct {
	data    *record.Type
	settled func() any
	erased  func() *record.Serde
}

func newCoding(t *record.Type, settled func() any) *coding {
	return &coding{data: t, settled: settled, erased: sync.OnceValue(func() *record.Serde { return t.Serde(settled()) })}
}

func (r *AnySerdeRef) coding() *coding { return newCoding(r.Type, func() any { return r.Serde }) }

func (c *coding) Type() reflect.Type { return c.data.Reflect }

func (c *coding) Serde() any { return c.settled() }

func (c *coding) Encode(context serde.Context, value any) ([]byte, error) {
	return c.erased().Encode(&context, nil, c.data.Unbox(value))
}

func (c *coding) Decode(context serde.Context, data []byte) (any, error) {
	value := c.data.New()
	err := c.erased().Decode(&context, data, value)
	return c.data.Box(value), err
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
		if allHaveAges, _ := numbers.Get(a.age.Owner, indexed); allHaveAges == 0 {
			return false, nil
		}
		written, found, err := timequeue.Committed(ages, key)
		return found && a.over(written, now), err
	}
	readable.Ages = a.age
}

// tableTime is the event time of a table's own expiry.
func (a *TTLSpec) tableTime(numbers storequery.Numbers) int64 {
	return numbers.Time(a.age.Owner, a.tableClock())
}

// KeepsHistory tells queries how far back a versioned store answers.
func KeepsHistory(readable *storequery.Store, millis int64) *storequery.Store {
	readable.Floor = func(numbers storequery.Numbers) int64 {
		return numbers.Time(readable.Owner, historyClock(readable.Name)) - millis
	}
	return readable
}
