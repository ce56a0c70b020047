package bytestore

import (
	"bytes"
	"iter"
)

// Span is the keys from From up to, but not including, To. A nil To is unbounded.
type Span struct {
	From, To []byte
	Reverse  bool
}

// PrefixSpan returns the span of the keys that start with prefix.
func PrefixSpan(prefix []byte) Span {
	end := bytes.Clone(prefix)
	for i := len(end) - 1; i >= 0; i-- {
		end[i]++
		if end[i] != 0 {
			return Span{From: prefix, To: end[:i+1]}
		}
	}
	return Span{From: prefix}
}

// cursor yields rows in a span's order. A nil value is a pending delete.
type cursor func() (Row, bool)

// Scan yields a span's rows as they were when the loop began, uncommitted
// writes included, so the loop may write to the store. A row is read-only, and
// valid until the next one. The span's keys must not change during the loop.
// If the loop commits, the scan goes on from its last key, and may see that commit's rows.
func (s *Store) Scan(span Span) iter.Seq2[Row, error] { return s.scan(span, s.pendingCursor) }

// ScanCommitted is [Store.Scan] without the uncommitted writes. Unlike
// [Store.GetCommitted], it is only for the goroutine that has the state.
func (s *Store) ScanCommitted(span Span) iter.Seq2[Row, error] {
	return s.scan(span, func(Span) cursor { return func() (Row, bool) { return Row{}, false } })
}

func (s *Store) scan(span Span, uncommitted func(Span) cursor) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		if span.To != nil && bytes.Compare(span.From, span.To) >= 0 {
			return
		}
		pending := uncommitted(span)
		if s.memory != nil {
			merge(pending, treeCursor(s.memory, span, func(key []byte) Row {
				return Row{Key: key}
			}, func(r Row) []byte { return r.Key }), span.Reverse, yield)
			return
		}
		committed, err := s.state.disk.scan(s.id, span)
		if err != nil {
			yield(Row{}, err)
			return
		}
		mergeWithDisk(pending, committed, span.Reverse, yield)
	}
}

// mergeWithDisk is [merge] for a cursor that can fail, which it closes.
func mergeWithDisk(pending cursor, committed rowCursor, reverse bool, yield func(Row, error) bool) {
	defer committed.close()
	wanted := merge(pending, committed.next, reverse, func(row Row, _ error) bool {
		// A failed cursor looks finished, and pending rows must not paper over the gap.
		err := committed.failure()
		return yield(row, err) && err == nil
	})
	if wanted && committed.failure() != nil {
		yield(Row{}, committed.failure())
	}
}

// merge yields both cursors in order, pending winning a tie. It reports whether
// the caller still wants more.
func merge(pending, committed cursor, reverse bool, yield func(Row, error) bool) bool {
	p, hasP := pending()
	c, hasC := committed()
	for hasP || hasC {
		order := -1
		if !hasP {
			order = 1
		} else if hasC {
			order = bytes.Compare(p.Key, c.Key)
			if reverse {
				order = -order
			}
		}
		row := p
		if order > 0 {
			row = c
		}
		if row.Value != nil && !yield(row, nil) {
			return false
		}
		if order <= 0 {
			p, hasP = pending()
		}
		if order >= 0 {
			c, hasC = committed()
		}
	}
	return true
}

func (s *Store) pendingCursor(span Span) cursor {
	s.pending.order(s.state.log)
	horizon := int32(len(s.state.log))
	next := treeCursor(s.pending.overlay, span, func(key []byte) pendingKey {
		return pendingKey{key: key}
	}, func(p pendingKey) []byte { return p.key })
	return func() (Row, bool) {
		for p, ok := next(); ok; p, ok = next() {
			index := p.index
			for index >= horizon {
				index = s.state.log[index].previous
			}
			if index != noWrite {
				w := &s.state.log[index]
				return Row{Key: w.Key, Value: w.Value, Time: w.Time}, true
			}
		}
		return Row{}, false
	}
}

// treeCursor seeks afresh for each item, so the tree may change between calls.
func treeCursor[T any](items tree[T], span Span, pivot func([]byte) T, keyOf func(T) []byte) func() (T, bool) {
	at, skipEqual := span.From, false
	if span.Reverse {
		at = span.To
		skipEqual = span.To != nil
	}
	var found T
	var ok bool
	visit := func(item T) bool {
		if skipEqual && bytes.Equal(keyOf(item), at) {
			return true
		}
		found = item
		ok = true
		return false
	}
	return func() (T, bool) {
		ok = false
		switch {
		case !span.Reverse:
			items.Ascend(pivot(at), visit)
			ok = ok && (span.To == nil || bytes.Compare(keyOf(found), span.To) < 0)
		case skipEqual:
			items.Descend(pivot(at), visit)
		default:
			items.Reverse(visit)
		}
		ok = ok && bytes.Compare(keyOf(found), span.From) >= 0
		if ok {
			at = keyOf(found)
			skipEqual = true
		}
		return found, ok
	}
}
