// Package dedup drops the events whose id was seen shortly before or after.
package dedup

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// The step's ports.
const (
	Unique = iota
	Duplicates
	TooOld
	ports
)

// dropReasons is for the ports that nothing reads.
var dropReasons = [ports]string{Duplicates: "duplicate", TooOld: "too old to check for duplicates"}

const version = 1

// sweptPerRecord outpaces the one row that a record can add.
const sweptPerRecord = 32

// Identifier finds a record's id.
type Identifier[K, V, ID any] struct {
	ID func(context.Context, record.Record[K, V]) (ID, error)
	// SeesTombstones is false if they have no id, and all count as unique.
	SeesTombstones bool
}

// Add adds step, and returns a stream for each of its ports.
func Add[K, V, ID any](
	step *operator.Step, in operator.Stream[K, V], span time.Duration, identifier Identifier[K, V, ID],
) (out [ports]operator.Stream[K, V]) {
	name, millis := step.Node.Name, window.Millis(step, "the span", span, time.Millisecond)
	in = operator.ByKey(step, operator.WithSerdes(step, in), name)
	step.Node.Keyed = true
	def := declare(step, millis)
	keys, ids := operator.RequireSerde(step, "keys", in.Keys.Serde), operator.RequireSerde[ID](step, "ids", nil)
	step.Add(func(s *task.Step) error {
		d := &deduplicator[K, V, ID]{
			Identifier: identifier, step: s, keys: task.StoreCodec(s, def, keys.Serde, true),
			ids:  task.StoreCodec(s, def, ids.Serde, false),
			seen: seenIDs{bytes: s.Bytes(def), span: millis, clock: s.Clock(name), swept: s.LocalInt64(0), cursor: timequeue.NewCursor(s)},
		}
		for port := range ports {
			d.next[port] = task.Forward[record.Record[K, V]](s, port)
			if port != Unique && !s.Attached(port) {
				d.next[port] = func(record.Record[K, V]) error { return operator.Drop(s, dropReasons[port]) }
			}
		}
		s.OnTick(func() error { return d.seen.sweep(timequeue.TickBatch) })
		task.Receive(s, 0, d.receive)
		return nil
	}, in.Port)
	for port := range ports {
		out[port] = operator.Stream[K, V]{Port: step.Port(port), Keys: in.Keys, Values: in.Values}
	}
	return out
}

type deduplicator[K, V, ID any] struct {
	Identifier[K, V, ID]
	step          *task.Step
	keys          typedstore.Codec[K]
	ids           typedstore.Codec[ID]
	seen          seenIDs
	next          [ports]func(record.Record[K, V]) error
	keyBuf, event []byte
}

func (d *deduplicator[K, V, ID]) receive(r record.Record[K, V]) error {
	d.step.MarkActive()
	switch {
	case r.NullKey:
		return operator.Drop(d.step, operator.NullKey)
	case r.NullValue && !d.SeesTombstones:
		return d.next[Unique](r)
	}
	if err := d.identify(r); err != nil {
		return err
	}
	port, err := d.seen.check(d.event, r.Time)
	if err != nil {
		return err
	}
	return d.next[port](r)
}

// identify encodes a record's key and id into event.
func (d *deduplicator[K, V, ID]) identify(r record.Record[K, V]) error {
	id, err := d.ID(d.step.Context(), r)
	if err != nil {
		return err
	}
	d.keyBuf, err = d.keys.Encode(d.keyBuf[:0], r.Key)
	if err != nil {
		return fmt.Errorf("encode the key: %w", err)
	}
	d.event = append(binary.AppendUvarint(d.event[:0], uint64(len(d.keyBuf))), d.keyBuf...)
	d.event, err = d.ids.Encode(d.event, id)
	if err != nil {
		return fmt.Errorf("encode the id: %w", err)
	}
	return nil
}

// seenIDs files the events that were passed on under periods one millisecond
// longer than the span. So an event has at most one row in a period, only three
// periods can hold its twin, and rows expire in their stored order with no index.
type seenIDs struct {
	bytes *bytestore.Store
	span  int64
	clock *task.Clock
	// swept is the start of the first period that may have rows.
	swept  *task.Int64State
	cursor *timequeue.Cursor
	buf    []byte
}

func (s *seenIDs) period(time int64) int64 { return time - time%(s.span+1) }

func rowKey(dst []byte, period int64, event []byte) []byte {
	return append(binary.BigEndian.AppendUint64(append(dst, version), uint64(period)), event...)
}

// check returns an event's port, and remembers the event if it is unique.
func (s *seenIDs) check(event []byte, time int64) (port int, err error) {
	if time < s.clock.Observe(time)-s.span {
		return TooOld, nil
	}
	own := s.period(time)
	for _, period := range [...]int64{own, own - s.span - 1, own + s.span + 1} {
		if period < 0 || period > s.clock.Seen() {
			continue
		}
		s.buf = rowKey(s.buf[:0], period, event)
		row, found, err := s.bytes.Get(s.buf)
		if err != nil || found && max(row.Time-time, time-row.Time) <= s.span {
			return Duplicates, err
		}
	}
	s.buf = rowKey(s.buf[:0], own, event)
	if err := s.bytes.Put(s.buf, nil, time); err != nil {
		return Unique, err
	}
	return Unique, s.sweep(sweptPerRecord)
}

// sweep removes up to limit rows that are too old to be the twin of any event that
// could still be checked.
func (s *seenIDs) sweep(limit int) error {
	alive := s.period(max(0, s.clock.Now()-2*s.span))
	if s.swept.Get() >= alive {
		return nil
	}
	for row, err := range s.bytes.Scan(bytestore.Span{From: s.cursor.Get(), To: rowKey(nil, alive, nil)}) {
		if err != nil {
			return err
		}
		limit--
		if limit < 0 {
			s.cursor.Set(row.Key)
			return nil
		}
		if err := s.bytes.Delete(row.Key, s.clock.Now()); err != nil {
			return err
		}
	}
	s.swept.Set(alive)
	s.cursor.Set(rowKey(nil, alive, nil))
	return nil
}
