package state

import (
	"fmt"
	"iter"
	"time"

	"github.com/millrace/millrace/internal/storage/typedstore"
)

// Windowed is a key within one window or session. Those that the library makes
// hold UTC times, so they can be compared with == and used as map keys.
type Windowed[K any] struct {
	Key K
	// Start is the window's first instant.
	Start time.Time
	// End is just outside a tumbling or hopping window, and is the last instant
	// of a sliding window or a session.
	End time.Time
}

// String returns the key and its window as key@start/end, in RFC 3339.
func (w Windowed[K]) String() string {
	return fmt.Sprintf("%v@%s/%s", w.Key, w.Start.Format(time.RFC3339Nano), w.End.Format(time.RFC3339Nano))
}

// Window maps a key and the start of a window to one value. All its windows have
// the same size, and times are kept to the millisecond.
//
// A window expires once its start is a whole retention period behind the store's
// event time. Reads then no longer see it, writes to it are counted and dropped,
// and it leaves the disk and the changelog.
//
// Iterators go in order of start, and then of the keys' encoded bytes. They yield
// the entries as they were when the loop began, so the loop may write to the
// store. An error is the last thing that an iterator yields.
type Window[K, V any] typedstore.Windows[K, V]

func (s *Window[K, V]) windows() *typedstore.Windows[K, V] { return (*typedstore.Windows[K, V])(s) }

func (s *Window[K, V]) from(start time.Time) typedstore.Window {
	return typedstore.Window{Start: start.UnixMilli(), End: start.UnixMilli() + s.windows().Any().Layout().Size}
}

// Get returns the value of key in the window that begins at start, and whether
// there is one.
func (s *Window[K, V]) Get(key K, start time.Time) (V, bool, error) {
	row, found, err := s.windows().Get(key, s.from(start))
	return row.Value, found, err
}

// Put sets the value of key in the window that begins at start.
func (s *Window[K, V]) Put(key K, start time.Time, value V) error {
	return s.windows().Put(key, s.from(start), value)
}

// Delete removes key from the window that begins at start, if it is there.
func (s *Window[K, V]) Delete(key K, start time.Time) error {
	return s.windows().Delete(key, s.from(start))
}

// Fetch yields the windows of key that start from first to last, both included.
func (s *Window[K, V]) Fetch(key K, first, last time.Time, order Order) iter.Seq2[Entry[Windowed[K], V], error] {
	return windowEntries(s.windows(), s.windows().ScanKey(key, period(first, last, order)))
}

// FetchAll is [Window.Fetch] for every key.
func (s *Window[K, V]) FetchAll(first, last time.Time, order Order) iter.Seq2[Entry[Windowed[K], V], error] {
	return windowEntries(s.windows(), s.windows().Any().Scan(period(first, last, order)))
}

// All yields every entry.
func (s *Window[K, V]) All(order Order) iter.Seq2[Entry[Windowed[K], V], error] {
	return allWindows(s.windows(), order)
}

func period(first, last time.Time, order Order) typedstore.Period {
	return typedstore.Period{First: first.UnixMilli(), Last: last.UnixMilli(), Reverse: order == Descending}
}

func allWindows[K, V any](s *typedstore.Windows[K, V], order Order) iter.Seq2[Entry[Windowed[K], V], error] {
	always := typedstore.Always()
	always.Reverse = order == Descending
	return windowEntries(s, s.Any().Scan(always))
}

//go:noinline
func windowEntries[K, V any](s *typedstore.Windows[K, V], rows typedstore.Rows) iter.Seq2[Entry[Windowed[K], V], error] {
	return func(yield func(Entry[Windowed[K], V], error) bool) {
		for row, err := range rows {
			if err != nil {
				yield(Entry[Windowed[K], V]{}, err)
				return
			}
			key, value, err := s.Decode(row)
			start, end := s.Any().Layout().Bounds(row.Key)
			window := Windowed[K]{Key: key, Start: time.UnixMilli(start).UTC(), End: time.UnixMilli(end).UTC()}
			if !yield(Entry[Windowed[K], V]{Key: window, Value: value, Time: time.UnixMilli(row.Time).UTC()}, err) || err != nil {
				return
			}
		}
	}
}
