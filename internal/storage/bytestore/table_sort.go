package bytestore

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
func (t *table) sort(rows []ranked) {
	keySorter(func(p place) []byte { return t.at(p).key() }).sort(rows)
}
