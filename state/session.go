package state

import (
	"iter"
	"time"

	"github.com/millrace/millrace/internal/storage/typedstore"
)

// Session maps a key and a span of time, both ends included, to one value. It
// does not merge sessions that overlap. Times are kept to the millisecond.
//
// A session expires once its end is a whole retention period behind the store's
// event time. Reads then no longer see it, writes to it are counted and dropped,
// and it leaves the disk and the changelog.
//
// Iterators go in order of end, then of start, then of the keys' encoded bytes.
// They yield the entries as they were when the loop began, so the loop may write
// to the store. An error is the last thing that an iterator yields.
type Session[K, V any] typedstore.Windows[K, V]

func (s *Session[K, V]) windows() *typedstore.Windows[K, V] { return (*typedstore.Windows[K, V])(s) }

func session(start, end time.Time) typedstore.Window {
	return typedstore.Window{Start: start.UnixMilli(), End: end.UnixMilli()}
}

// Get returns the value of the session of key with exactly these bounds, and
// whether there is one.
func (s *Session[K, V]) Get(key K, start, end time.Time) (V, bool, error) {
	row, found, err := s.windows().Get(key, session(start, end))
	return row.Value, found, err
}

// Put sets the value of a session of key.
func (s *Session[K, V]) Put(key K, start, end time.Time, value V) error {
	return s.windows().Put(key, session(start, end), value)
}

// Delete removes the session of key with exactly these bounds, if it is there.
func (s *Session[K, V]) Delete(key K, start, end time.Time) error {
	return s.windows().Delete(key, session(start, end))
}

// Fetch yields the sessions of key that overlap the time from first to last, both
// included.
func (s *Session[K, V]) Fetch(key K, first, last time.Time, order Order) iter.Seq2[Entry[Windowed[K], V], error] {
	return windowEntries(s.windows(), s.windows().ScanKey(key, period(first, last, order)))
}

// FetchAll is [Session.Fetch] for every key.
func (s *Session[K, V]) FetchAll(first, last time.Time, order Order) iter.Seq2[Entry[Windowed[K], V], error] {
	return windowEntries(s.windows(), s.windows().Any().Scan(period(first, last, order)))
}

// All yields every entry.
func (s *Session[K, V]) All(order Order) iter.Seq2[Entry[Windowed[K], V], error] {
	return allWindows(s.windows(), order)
}
