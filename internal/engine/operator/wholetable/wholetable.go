// Package wholetable writes out a table whole, as a cut-over may ask. The step's receivers get a tombstone
// for each key that only the old release's table has, if that is asked for, and then every row.
// The tombstones go first, so that a row wins where two keys of the table share one in an output.
//
// The task decides when, and commits the position; see [task.WriteOut]. Package operator calls it.
package wholetable

import (
	"bytes"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// A position counts the stale keys that have been dealt with or, from rowsStart on, the rows. It is a stored format.
const rowsStart = task.WriteOutPositions / 2

// Offer lets a step's table be written out. Forward takes its changes.
func Offer(s *task.Step, def *topology.Store, rows *typedstore.AnyKV, forward func(*record.Ref) error) {
	w := &writer{step: s, def: def, rows: rows, forward: forward}
	s.OfferWriteOut(def, w.write)
	s.OnClose(w.stopSearch)
}

// writer writes out one table of one task.
type writer struct {
	step    *task.Step
	def     *topology.Store
	rows    *typedstore.AnyKV
	forward func(*record.Ref) error

	// stale is nil except while tombstones are sent.
	stale *staleKeys
	// nextKey is where a scan goes on after so many rows. It spares each batch the counting.
	nextKey    []byte
	rowsBefore int64
}

// write implements [task.TableWriter].
func (w *writer) write(table *task.TableWriteOut, from int64, take func() bool) (position int64, done bool, err error) {
	if table.Old != nil && from < rowsStart {
		from, done, err = w.writeTombstones(table.Old, from, take)
		if err != nil || !done {
			return from, false, err
		}
		w.stopSearch()
	}
	sent, done, err := w.writeRows(max(from-rowsStart, 0), take)
	return rowsStart + sent, done, err
}

func (w *writer) stopSearch() {
	if w.stale != nil {
		w.stale.stop()
		w.stale = nil
	}
}

func (w *writer) writeTombstones(old *task.OldTable, sent int64, take func() bool) (_ int64, done bool, err error) {
	if w.stale == nil {
		w.stale = newStaleKeys(w.step, w.def, old)
	}
	keys, last, err := w.stale.from(sent)
	if err != nil {
		return sent, false, err
	}
	for _, stale := range keys {
		if !take() {
			return sent, false, nil
		}
		if err := w.sendTombstone(stale); err != nil {
			return sent, false, err
		}
		sent++
	}
	if len(keys) > 0 && !last {
		w.step.Wake() // The next tick starts the search for more.
	}
	return sent, last, nil
}

func (w *writer) sendTombstone(stale staleKey) error {
	w.step.MarkActive()
	key := w.rows.EntryType().Key.New()
	if err := w.rows.DecodeStoredKey([]byte(stale.key), key); err != nil {
		return fmt.Errorf("a key of the old release: %w", err)
	}
	// This release may spell the same key with other bytes.
	if _, found, err := w.rows.Get(key); found || err != nil {
		return err
	}
	// A reader that goes by timestamps must not take it for older than the row.
	time := max(stale.time, w.step.StreamTime(), 0)
	return w.send(&record.Ref{Key: key, Time: time, NullValue: true}, record.Raw{Key: []byte(stale.key), Time: time})
}

// writeRows scans the bytes and not the typed store, which hides rows as the wall clock expires
// them, and so would not count alike after a restart. Such a row's tombstone follows later.
func (w *writer) writeRows(sent int64, take func() bool) (_ int64, done bool, err error) {
	stored, err := w.rows.Bytes()
	if err != nil {
		return sent, false, err
	}
	if w.rowsBefore > sent {
		w.nextKey = nil
		w.rowsBefore = 0
	}
	count := w.rowsBefore
	for row, err := range stored.Scan(bytestore.Span{From: w.nextKey}) {
		if err != nil {
			return sent, false, err
		}
		if count < sent { // An earlier incarnation of the task has committed it.
			count++
			continue
		}
		if !take() {
			w.nextKey = bytes.Clone(row.Key)
			w.rowsBefore = count
			return count, false, nil
		}
		if err := w.sendRow(row); err != nil {
			return sent, false, err
		}
		count++
	}
	return count, true, nil
}

func (w *writer) sendRow(row bytestore.Row) error {
	w.step.MarkActive()
	types := w.rows.EntryType()
	change := record.Ref{Key: types.Key.New(), Value: types.Value.New(), Time: row.Time}
	if err := w.rows.Decode(row, change.Key, change.Value); err != nil {
		return err
	}
	return w.send(&change, record.Raw{Key: row.Key, Value: row.Value, Time: row.Time})
}

// send passes a change on. If that fails and the policy skips, the dead letter is the stored row.
func (w *writer) send(change *record.Ref, stored record.Raw) error {
	w.step.Scope().Time = change.Time
	return w.step.Release(func() error {
		w.step.CountWrittenOut(w.def)
		return w.forward(change)
	}, func() record.Raw { return stored })
}
