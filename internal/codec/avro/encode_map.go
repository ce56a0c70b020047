package avro

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// mapSorter is the room in which one map's entries are put in key order.
type mapSorter struct {
	key, values reflect.Value
	entries     []mapEntry
}

type mapEntry struct {
	key string
	// at is the value's index in the sorter's values.
	at int
}

func (c encoders) stringMap(s *Schema, t reflect.Type) (encodeFunc, error) {
	value, err := c.compile(s.Elem, t.Elem())
	sorters := sync.Pool{New: func() any {
		return &mapSorter{key: reflect.New(t.Key()).Elem(), values: reflect.New(reflect.SliceOf(t.Elem())).Elem()}
	}}
	return func(w *writer, v reflect.Value) error {
		if err := w.enter(v.Len()); err != nil {
			return err
		}
		w.openBlock(v.Len())
		sorter, _ := sorters.Get().(*mapSorter)
		for _, entry := range sorter.sort(v) {
			w.text(entry.key)
			if err := value(w, sorter.values.Index(entry.at)); err != nil {
				return err
			}
		}
		sorters.Put(sorter)
		w.count(0)
		w.depth--
		return nil
	}, err
}

func (m *mapSorter) sort(v reflect.Value) []mapEntry {
	m.entries = m.entries[:0]
	m.values.SetLen(0)
	m.values.Grow(v.Len())
	m.values.SetLen(v.Len())
	for iter := v.MapRange(); iter.Next(); {
		m.key.SetIterKey(iter)
		m.values.Index(len(m.entries)).SetIterValue(iter)
		m.entries = append(m.entries, mapEntry{m.key.String(), len(m.entries)})
	}
	slices.SortFunc(m.entries, func(a, b mapEntry) int { return strings.Compare(a.key, b.key) })
	return m.entries
}
