package bytestore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// keySorter returns the key in a slot, and so can sort rows that are kept anywhere.
type keySorter func(slot place) []byte

const keyWordSize = 8

// sort orders rows by key, and those of one key by slot. Rows of one key end with the same word.
func (keyOf keySorter) sort(rows []ranked) { keyOf.sortFrom(0, rows) }

// compare orders rows by key, and those of one key by slot.
func (keyOf keySorter) compare(a, b ranked) int {
	return cmp.Or(bytes.Compare(keyOf(a.slot), keyOf(b.slot)), cmp.Compare(a.slot, b.slot))
}

// sortFrom orders rows whose keys, padded with zeros, agree in their first depth bytes.
func (keyOf keySorter) sortFrom(depth int, rows []ranked) {
	const deepest = 256 // This bounds the recursion.
	longest := 0
	for i := range rows {
		key := keyOf(rows[i].slot)
		longest = max(longest, len(key))
		rows[i].word = wordAt(key, depth)
	}
	if longest <= depth || depth >= deepest {
		slices.SortFunc(rows, keyOf.compare)
		return
	}
	keyOf.sortWords(depth, rows)
}

func wordAt(key []byte, depth int) uint64 {
	if len(key) >= depth+keyWordSize {
		return binary.BigEndian.Uint64(key[depth:])
	}
	var word uint64
	for i := depth; i < len(key); i++ {
		word |= uint64(key[i]) << (56 - 8*(i-depth))
	}
	return word
}

// sortWords is a radix sort in place. Each pass takes the first eight bits from where the words differ.
func (keyOf keySorter) sortWords(depth int, rows []ranked) {
	const fewRows = 32
	if len(rows) <= fewRows {
		keyOf.sortByInsertion(rows)
		return
	}
	var differing uint64
	for _, e := range rows {
		differing |= e.word ^ rows[0].word
	}
	if differing == 0 {
		keyOf.sortFrom(depth+keyWordSize, rows)
		return
	}
	ends := distribute(rows, uint(max(bits.Len64(differing)-8, 0)))
	start := int32(0)
	for _, end := range ends {
		if end-start > 1 {
			keyOf.sortWords(depth, rows[start:end])
		}
		start = end
	}
}

// distribute orders rows by one byte of their words, and returns where those with each value of it end.
func distribute(rows []ranked, shift uint) (ends [256]int32) {
	for _, e := range rows {
		ends[byte(e.word>>shift)]++
	}
	var next [256]int32
	total := int32(0)
	for digit, count := range ends {
		next[digit] = total
		total += count
		ends[digit] = total
	}
	for digit, end := range ends {
		for ; next[digit] < end; next[digit]++ {
			e := rows[next[digit]]
			for home := byte(e.word >> shift); int(home) != digit; home = byte(e.word >> shift) {
				e, rows[next[home]] = rows[next[home]], e
				next[home]++
			}
			rows[next[digit]] = e
		}
	}
	return ends
}

func (keyOf keySorter) sortByInsertion(rows []ranked) {
	for i := 1; i < len(rows); i++ {
		e, at := rows[i], i
		for ; at > 0; at-- {
			before := rows[at-1]
			if before.word < e.word || before.word == e.word && keyOf.compare(before, e) < 0 {
				break
			}
			rows[at] = before
		}
		rows[at] = e
	}
}
