package typedstore

import (
	"bytes"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEntryTableAgreesWithAMapAndAQueue(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		table, model := entryTable{seed: maphash.MakeSeed()}, map[string]*AnyEntry{}
		var queue []*AnyEntry
		remove := func(e *AnyEntry) {
			table.remove(e)
			delete(model, e.raw)
			queue = slices.DeleteFunc(queue, func(other *AnyEntry) bool { return other == e })
		}
		for step := range 4000 {
			key := bytes.Repeat([]byte{byte(random.IntN(10))}, random.IntN(40))
			hash := table.hash(key) &^ uint32(seed%2*0x7fffffc0) // Odd seeds give many keys the same hash.
			e := table.find(key, hash)
			if e != model[string(key)] {
				t.Fatalf("seed %d: key %q has the entry %v, want %v", seed, key, e, model[string(key)])
			}
			shrinking := step/1000%2 == 1
			switch {
			case e == nil && !shrinking:
				e = &AnyEntry{hash: hash}
				e.setRowKey(key)
				table.add(e)
				model[string(key)] = e
				queue = append(queue, e)
			case e != nil && random.IntN(2) == 0:
				remove(e)
			case len(queue) > 0:
				oldest := table.takeOldest()
				if oldest != queue[0] {
					t.Fatalf("seed %d: the oldest is %q, want %q", seed, oldest.raw, queue[0].raw)
				}
				if shrinking {
					remove(oldest)
				} else {
					table.requeue(oldest)
					queue = append(queue[1:], oldest)
				}
			}
			if table.count != len(model) || len(table.queue) > 2*len(model) || len(table.hashes) > max(32*len(model), 2*fewestSlots) {
				t.Fatalf("seed %d: %d entries are counted as %d, with a queue of %d and %d slots",
					seed, len(model), table.count, len(table.queue), len(table.hashes))
			}
		}
	}
}
