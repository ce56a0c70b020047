package join

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// never is the oldest time of an empty queue.
const never = math.MaxInt64

// queue holds records in order of time, then of key, then of arrival. Two may
// share a store, each under a lane of its own. Its rows are in docs/internals/formats.md.
type queue[K, V any] struct {
	step   *task.Step
	rows   *bytestore.Store
	lane   byte
	keys   typedstore.Codec[K]
	values typedstore.Codec[V]
	// oldest is at or before every record's time. Seeking from it passes over the
	// tombstones of those that have left.
	oldest, count *task.Int64State
	// stale is 1 if the record that set oldest may have been cancelled.
	stale            *task.Int64State
	keyBuf, valueBuf []byte
}

func openQueue[K, V any](s *task.Step, def *topology.Store, lane byte, keys typedstore.Codec[K], values typedstore.Codec[V]) *queue[K, V] {
	q := &queue[K, V]{
		step: s, rows: s.Bytes(def), lane: lane, keys: keys, values: values,
		oldest: s.CommittedInt64(laneNumber(s.Node, lane, oldestNumber), never),
		count:  s.CommittedInt64(laneNumber(s.Node, lane, heldNumber), 0),
		stale:  s.LocalInt64(1),
	}
	s.ReportPending(q.count)
	s.OnTick(q.refresh)
	return q
}

const queueKeyStart = 1 + timeSize

// rowKey escapes the record's key, so that rows sort as the keys' bytes do.
func (q *queue[K, V]) rowKey(key []byte, time int64, sequence uint32) []byte {
	q.keyBuf = appendTime(append(q.keyBuf[:0], q.lane), time)
	for _, b := range key {
		q.keyBuf = append(q.keyBuf, b)
		if b == 0 {
			q.keyBuf = append(q.keyBuf, 0xff)
		}
	}
	q.keyBuf = binary.BigEndian.AppendUint32(append(q.keyBuf, 0, 0), sequence)
	return q.keyBuf
}

// add holds an encoded record.
func (q *queue[K, V]) add(r record.Raw, sequence uint32) error {
	q.valueBuf = appendHeld(q.valueBuf[:0], r)
	q.oldest.Set(min(q.oldest.Get(), r.Time))
	q.count.Add(1)
	return q.rows.Put(q.rowKey(r.Key, r.Time, sequence), q.valueBuf, r.Time)
}

// parseQueued undoes add. Only the value aliases the row.
func parseQueued(row bytestore.Row) (r record.Raw, err error) {
	if len(row.Key) < queueKeyStart+2+sequenceSize {
		return r, errFormat
	}
	r, err = parseHeld(row.Value)
	if err != nil {
		return r, err
	}
	escaped := row.Key[queueKeyStart : len(row.Key)-2-sequenceSize]
	r.Key = make([]byte, 0, len(escaped))
	r.Time = row.Time
	for i := 0; i < len(escaped); i++ {
		r.Key = append(r.Key, escaped[i])
		if escaped[i] == 0 {
			i++
		}
	}
	return r, nil
}

// uncount notes that a record has left. After a crash with no changelog, or under
// at-least-once, the count may not match the rows, so only a scan ends a drain.
func (q *queue[K, V]) uncount() { q.count.Set(max(q.count.Get()-1, 0)) }

// held returns a lower bound of the records' times, or [never]. The queue may be nil.
func (q *queue[K, V]) held() int64 {
	if q == nil || q.count.Get() == 0 {
		return never
	}
	return q.oldest.Get()
}

// cancel removes a record, if it is held.
func (q *queue[K, V]) cancel(key []byte, time int64, sequence uint32) error {
	if time < q.oldest.Get() {
		return nil
	}
	rowKey := q.rowKey(key, time, sequence)
	if _, found, err := q.rows.Get(rowKey); err != nil || !found {
		return err
	}
	q.uncount()
	if time == q.oldest.Get() {
		q.stale.Set(1)
	}
	return q.rows.Delete(rowKey, time)
}

// refresh raises oldest past the records that were cancelled. If input stopped,
// no drain would, and they would hold back time downstream for good.
func (q *queue[K, V]) refresh() error {
	if q.stale.Get() == 0 || q.held() == never {
		return nil
	}
	for row, err := range q.rows.Scan(q.rest()) {
		if err != nil {
			return err
		}
		q.oldest.Set(row.Time)
		break
	}
	q.stale.Set(0)
	return nil
}

func (q *queue[K, V]) rest() bytestore.Span {
	return bytestore.Span{From: appendTime([]byte{q.lane}, q.oldest.Get()), To: []byte{q.lane + 1}}
}

// drain removes the records dated up to last, and passes each to release, until
// the batch ends.
func (q *queue[K, V]) drain(last int64, batch *task.Backlog, release func(record.Record[K, V]) error) error {
	if oldest := q.oldest.Get(); oldest > last || oldest == never {
		return nil
	}
	for row, err := range q.rows.Scan(q.rest()) {
		if err != nil {
			return err
		}
		q.oldest.Set(row.Time)
		if row.Time > last || !batch.Take() {
			return nil
		}
		raw, err := parseQueued(row)
		if err != nil {
			return fatal.Mark(fmt.Errorf("store %q: %w", q.rows.Name, err))
		}
		q.step.MarkActive()
		if err := q.step.Release(func() error { return q.decode(raw, release) }, func() record.Raw { return raw }); err != nil {
			return err
		}
		q.step.MarkActive()
		q.uncount()
		if err := q.rows.Delete(row.Key, row.Time); err != nil {
			return err
		}
	}
	q.oldest.Set(never)
	q.count.Set(0)
	return nil
}

func (q *queue[K, V]) decode(raw record.Raw, release func(record.Record[K, V]) error) (err error) {
	r := record.Record[K, V]{Time: raw.Time, Headers: raw.Headers}
	r.Key, err = q.keys.Decode(raw.Key)
	if err == nil {
		r.Value, err = q.values.Decode(raw.Value)
	}
	if err != nil {
		return fmt.Errorf("store %q: decode a held record: %w", q.rows.Name, err)
	}
	return release(r)
}
