package process

import (
	"reflect"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/topology"
)

// KeyedByRecord is the option that promises that a store's keys are those of the
// records in hand.
const KeyedByRecord operator.Setting[bool] = "KeyedByRecord"

// promised notes whether the store's step has made that promise. If so, Build checks the
// type of the keys, and calls kept with how the processor's input is placed.
func promised[K any](step *operator.Step, store *Store, kept func(operator.Keying[K])) *Store {
	if !KeyedByRecord.Of(step) {
		return store
	}
	for _, def := range store.writes {
		def.KeyedByRecord = true
	}
	step.AtBuild(func() {
		if placed, sameType := store.placed.(operator.Keying[K]); sameType {
			kept(placed)
		} else if store.users > 0 {
			step.Fail("KeyedByRecord is given, but its processor's records do not have keys of type %v: leave the option out",
				reflect.TypeFor[K]())
		}
	})
	return store
}

// routed lets queries find a key's partition, if the store's step has made that promise.
func routed[K any](step *operator.Step, readable *storequery.Store, store *Store) *Store {
	return promised(step, store, func(placed operator.Keying[K]) {
		settled := &operator.AnySerdeRef{Type: record.TypeOf[K](), Serde: placed.Serde}
		if settled.Serde == nil {
			settled.Serde = operator.Default[K](step.Builder)
		}
		readable.Partitioning = operator.EraseKeying(placed).QueryPartitioning(settled)
	})
}

// processorTime returns the latest event time of the processors that sweep a store.
func processorTime(def *topology.Store) func(storequery.Numbers) int64 {
	return func(numbers storequery.Numbers) int64 {
		latest := int64(record.NoTime)
		for _, n := range def.Owner.Subtopology.Nodes {
			if slices.Contains(n.Stores, def) {
				latest = max(latest, numbers.Time(n, processorClock(n)))
			}
		}
		return latest
	}
}
