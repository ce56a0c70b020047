package bytestore

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// keyOrder is one store's rows in a table, in the order of their keys. It is
// brought up to date only by a scan, so a store that is never scanned pays nothing.
type keyOrder struct {
	// places may have rows that are no longer live.
	places []place
	// end and generation are the table's, as of the last update.
	end        place
	generation uint64
}

// between returns the places of a store's rows from one of Pebble's keys up to
// another, in order. Some may not be live. They are valid until the table changes.
func (t *table) between(store uint16, from, to []byte) []place {
	if t.rows == 0 {
		return nil
	}
	order := t.orders[store]
	if order == nil {
		if t.orders == nil {
			t.orders = map[uint16]*keyOrder{}
		}
		order = &keyOrder{}
		t.orders[store] = order
	}
	if order.generation != t.generation {
		order.places = slices.DeleteFunc(order.places, func(p place) bool { return t.chunks[p/placesInChunk].data == nil || !t.live(p) })
		order.generation = t.generation
	}
	if order.end != t.end() {
		order.places = t.mergeInto(order.places, t.sortedSince(order.end, store))
		order.end = t.end()
	}
	places := order.places[t.countBefore(order.places, from):]
	return places[:t.countBefore(places, to)]
}

// countBefore returns how many of some sorted rows are before a key.
func (t *table) countBefore(places []place, key []byte) int {
	count, _ := slices.BinarySearchFunc(places, key, func(p place, key []byte) int { return bytes.Compare(t.at(p).key(), key) })
	return count
}

func (t *table) sortedSince(from place, store uint16) (added []ranked) {
	for p := range t.since(from) {
		if binary.BigEndian.Uint16(t.at(p).key()) == store {
			added = append(added, ranked{slot: p})
		}
	}
	t.sort(added)
	return added
}

// mergeInto adds sorted rows to sorted places. It works from the back, so that each place moves once.
func (t *table) mergeInto(places []place, added []ranked) []place {
	unmoved := len(places)
	places = slices.Grow(places, len(added))[:unmoved+len(added)]
	for i, row := range slices.Backward(added) {
		at := t.countBefore(places[:unmoved], t.at(row.slot).key())
		copy(places[at+i+1:], places[at:unmoved])
		places[at+i] = row.slot
		unmoved = at
	}
	return places
}
