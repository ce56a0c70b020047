package bytestore

import (
	"bytes"
	"iter"
	"slices"
)

// ScanShared is [Store.ScanCommitted] for any goroutine, while the state is open. It sees every commit that
// ended before the loop began, and may see parts of later ones.
func (s *Store) ScanShared(span Span) iter.Seq2[Row, error] {
	if s.memory != nil {
		return s.ScanCommitted(span)
	}
	return func(yield func(Row, error) bool) {
		recent, older, err := s.state.disk.snapshot(s.id, span)
		if err != nil {
			yield(Row{}, err)
			return
		}
		mergeWithDisk(sliceCursor(recent), older, span.Reverse, yield)
	}
}

func sliceCursor(rows []Row) cursor {
	return func() (Row, bool) {
		if len(rows) == 0 {
			return Row{}, false
		}
		row := rows[0]
		rows = rows[1:]
		return row, true
	}
}

// snapshot copies the span's rows from the table, which only the state's own goroutine may spill.
func (b *writeBuffer) snapshot(store uint16, span Span) (recent []Row, older rowCursor, err error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	prefix := diskKey(nil, store, nil)
	for _, r := range b.table.sorted() {
		key, stamped := b.table.row(r.slot)
		key, inStore := bytes.CutPrefix(key, prefix)
		if !inStore || bytes.Compare(key, span.From) < 0 || span.To != nil && bytes.Compare(key, span.To) >= 0 {
			continue
		}
		row := Row{Key: bytes.Clone(key)}
		if len(stamped) > 0 {
			row = diskRow(row.Key, bytes.Clone(stamped))
		}
		recent = append(recent, row)
	}
	if span.Reverse {
		slices.Reverse(recent)
	}
	older, err = b.disk.scan(store, span)
	return recent, older, err
}
