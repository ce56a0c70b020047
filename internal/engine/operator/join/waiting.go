package join

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// waitingRecords holds each key's records in order of time, and then of arrival. Its rows are in docs/internals/formats.md.
type waitingRecords struct {
	rows             *bytestore.Store
	count, sequence  *task.Int64State
	keyBuf, valueBuf []byte
}

func openWaitingRecords(s *task.Step, def *topology.Store) *waitingRecords {
	w := &waitingRecords{rows: s.Bytes(def), count: s.LocalInt64(0), sequence: s.CommittedInt64(stepNumber(s.Node, sequenceNumber), 0)}
	s.ReportPending(w.count)
	return w
}

// recount counts the rows that a task starts with, and passes each key to visit with the time of its oldest record.
func (w *waitingRecords) recount(visit func(key []byte, oldest int64) error) error {
	var count int64
	var lastKey []byte
	for row, err := range w.rows.Scan(bytestore.Span{}) {
		if err != nil {
			return err
		}
		r, err := w.parse(row)
		if err != nil {
			return err
		}
		count++
		if count > 1 && bytes.Equal(r.Key, lastKey) {
			continue
		}
		lastKey = append(lastKey[:0], r.Key...)
		if err := visit(r.Key, r.Time); err != nil {
			return err
		}
	}
	w.count.Set(count)
	return nil
}

// add holds an encoded record. Under at-least-once the sequence may have gone back, and no row may replace another.
func (w *waitingRecords) add(r record.Raw) (err error) {
	for taken := true; taken; {
		w.keyBuf = appendTime(appendSized(w.keyBuf[:0], r.Key), r.Time)
		w.keyBuf = binary.BigEndian.AppendUint32(w.keyBuf, nextSequence(w.sequence))
		_, taken, err = w.rows.Get(w.keyBuf)
		if err != nil {
			return err
		}
	}
	w.valueBuf = appendHeld(w.valueBuf[:0], r)
	w.count.Add(1)
	return w.rows.Put(w.keyBuf, w.valueBuf, r.Time)
}

// from yields a key's rows from a time on. Seeking to that passes over the tombstones of those that have left.
func (w *waitingRecords) from(key []byte, time int64) iter.Seq2[bytestore.Row, error] {
	span := bytestore.PrefixSpan(appendSized(nil, key))
	span.From = appendTime(span.From, time)
	return w.rows.Scan(span)
}

// parse undoes add. The key and the value alias the row.
func (w *waitingRecords) parse(row bytestore.Row) (r record.Raw, err error) {
	key, rest, err := cutSized(row.Key)
	if err == nil && len(rest) != timeSize+sequenceSize {
		err = errFormat
	}
	if err == nil {
		r, err = parseHeld(row.Value)
	}
	if err != nil {
		return r, fatal.Mark(fmt.Errorf("store %q: %w", w.rows.Name, err))
	}
	r.Key = key
	r.Time = int64(binary.BigEndian.Uint64(rest))
	return r, nil
}

func (w *waitingRecords) remove(row bytestore.Row) error {
	w.count.Add(-1)
	return w.rows.Delete(row.Key, row.Time)
}
