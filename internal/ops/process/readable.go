package process

import (
	"reflect"
	"slices"

	"github.com/millrace/millrace/internal/flow"
	"github.com/millrace/millrace/internal/graph"
	"github.com/millrace/millrace/internal/lookup"
	"github.com/millrace/millrace/internal/ops"
)

// KeyedByRecord is the option that promises that a store's keys are those of the
// records in hand.
const KeyedByRecord ops.Setting[bool] = "KeyedByRecord"

// promised notes whether the store's step has made that promise. If so, Build checks the
// type of the keys, and calls kept with how the processor's input is placed.
func promised[K any](step *ops.Step, store *Store, kept func(ops.Keying[K])) *Store {
	if !KeyedByRecord.Of(step) {
		return store
	}
	for _, def := range store.writes {
		def.KeyedByRecord = true
	}
	step.AtBuild(func() {
		if placed, sameType := store.placed.(ops.Keying[K]); sameType {
			kept(placed)
		} else if store.users > 0 {
			step.Fail("KeyedByRecord is given, but its processor's records do not have keys of type %v: leave the option out", reflect.TypeFor[K]())
		}
	})
	return store
}

// routed lets queries find a key's partition, if the store's step has made that promise.
func routed[K any](step *ops.Step, readable *lookup.Store, store *Store) *Store {
	return promised(step, store, func(placed ops.Keying[K]) {
		settled := &ops.Slot[K]{Serde: placed.Serde}
		if settled.Serde == nil {
			settled.Serde = ops.Default[K](step.Builder)
		}
		readable.Placing = ops.Placing(placed, settled)
	})
}

// processorTime returns the latest event time of the processors that sweep a store.
func processorTime(def *graph.Store) func(lookup.Cells) int64 {
	return func(cells lookup.Cells) int64 {
		latest := int64(flow.NoTime)
		for _, n := range def.Owner.Group.Nodes {
			if slices.Contains(n.Stores, def) {
				latest = max(latest, cells.Time(n.Name+":process"))
			}
		}
		return latest
	}
}
