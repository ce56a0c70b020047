package bytestore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// ranked is a row with eight bytes of its key, which spare most comparisons a cache miss.
type ranked struct {
	word uint64
	slot place
}

// sorted returns the live rows, in the order of their keys.
func (t *table) sorted() []ranked {
	all := make([]ranked, 0, t.rows)
	for p := range t.since(0) {
		all = append(all, ranked{slot: p})
	}
	t.sort(all)
	return all
}

// sort puts live rows in the order of their keys.
func (t *table) sort(rows []ranked) { t.sortFrom(0, rows) }

// sortFrom orders rows whose keys, padded with zeros, agree in their first depth bytes.
func (t *table) sortFrom(depth int, rows []ranked) {
	const fewRows, deepest = 8, 64
	if len(rows) <= fewRows || depth >= deepest {
		slices.SortFunc(rows, func(a, b ranked) int { return bytes.Compare(t.at(a.slot).key(), t.at(b.slot).key()) })
		return
	}
	for i := range rows {
		var word [8]byte
		key := t.at(rows[i].slot).key()
		copy(word[:], key[min(depth, len(key)):])
		rows[i].word = binary.BigEndian.Uint64(word[:])
	}
	slices.SortFunc(rows, func(a, b ranked) int { return cmp.Compare(a.word, b.word) })
	for len(rows) > 0 {
		equal := 1
		for equal < len(rows) && rows[equal].word == rows[0].word {
			equal++
		}
		if equal > 1 {
			t.sortFrom(depth+8, rows[:equal])
		}
		rows = rows[equal:]
	}
}
