// Package timequeue keeps keys in order of a time, in a store. Timers and TTLs run on it.
package timequeue

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Domain is the kind of time that something follows.
type Domain int

// The domains. Zero is none, so that a forgotten one is noticed.
const (
	EventTime Domain = iota + 1
	WallClock
)

// Check refuses a value that is no domain.
func (d Domain) Check() error {
	if d != EventTime && d != WallClock {
		return fmt.Errorf("%d is no TimeDomain: use EventTime or WallClock", int(d))
	}
	return nil
}

func (d Domain) String() string {
	if d == WallClock {
		return "wall clock"
	}
	return "event time"
}

// Each key has two rows: its mark, found by key, and its slot, ordered by time.
// A key that moves later keeps its slot until that comes up, so a key that is
// put off with every record costs one write a commit.
const (
	markPrefix = 'k'
	slotPrefix = 't'
	slotHeader = 1 + 8
	version    = 1
)

// TickBatch is how many keys a tick should take, so that commits stay on time.
const TickBatch = 1000

const never = math.MaxInt64

type mark struct{ time, slot int64 }

// Queue gives each key one time, which is not negative.
type Queue struct {
	name  string
	scope *typedstore.Scope
	bytes *bytestore.Store
	marks *typedstore.KV[string, mark]
	// earliest is at or before the first slot. Seeking from it passes over the
	// tombstones of the slots that are gone. stale says that it may be before.
	earliest, stale *task.Int64State
	front           front
}

// Open returns the queue in a store. Call it once a store and task.
func Open(s *task.Step, def *topology.Store) (*Queue, error) {
	q := &Queue{
		name: def.Name, scope: s.Scope(), bytes: s.Bytes(def), marks: task.NewKV(s, def, markKeys{}, markValues{}),
		earliest: s.LocalInt64(0), stale: s.LocalInt64(1), front: front{kept: s.LocalInt64(0)},
	}
	q.marks.Any().SkipTransientRows()
	if err := s.Repair(q.repair); err != nil {
		return nil, err
	}
	return q, q.Refresh()
}

func slotKey(time int64, key string) []byte {
	return append(binary.BigEndian.AppendUint64(append(make([]byte, 0, slotHeader+len(key)), slotPrefix), uint64(time)), key...)
}

// RecordKey finds the queued key within the key of its mark or slot, or returns nil.
func RecordKey(rowKey []byte) []byte {
	if len(rowKey) > 0 && rowKey[0] == slotPrefix {
		return topology.KeyAfter(rowKey, slotHeader)
	}
	return topology.KeyAfter(rowKey, 1)
}

func slotsFrom(from []byte) bytestore.Span {
	return bytestore.Span{From: from, To: []byte{slotPrefix + 1}}
}

// timeOfSlot returns [never] for "", which is no slot.
func timeOfSlot(slot string) int64 {
	if slot == "" {
		return never
	}
	return int64(binary.BigEndian.Uint64([]byte(slot[1:slotHeader])))
}

func (q *Queue) slotTime(row bytestore.Row) (int64, error) {
	if len(row.Key) < slotHeader || !bytes.Equal(row.Value, []byte{version}) {
		return 0, fmt.Errorf("store %q: %w", q.name, errFormat)
	}
	return int64(binary.BigEndian.Uint64(row.Key[1:])), nil
}

// Earliest returns a lower bound of the keys' times, unless there is no key.
func (q *Queue) Earliest() (int64, bool) { return q.earliest.Get(), q.earliest.Get() != never }

// Latest returns the last of the keys' times, unless there is no key. It reads
// every mark, because a slot may be earlier than its key's time.
func (q *Queue) Latest() (latest int64, found bool, err error) {
	for row, err := range q.marks.Scan(bytestore.Span{From: []byte{markPrefix}, To: []byte{markPrefix + 1}}) {
		if err != nil {
			return 0, false, err
		}
		latest = max(latest, row.Value.time)
		found = true
	}
	return latest, found, nil
}

// Refresh raises Earliest past the keys that were removed.
func (q *Queue) Refresh() error {
	if q.stale.Get() == 0 {
		return nil
	}
	slot, err := q.firstSlot()
	if err != nil {
		return err
	}
	q.earliest.Set(timeOfSlot(slot))
	q.stale.Set(0)
	return nil
}

// Get returns a key's time.
func (q *Queue) Get(key string) (int64, bool, error) {
	row, found, err := q.marks.Get(key)
	return row.Value.time, found, err
}

// Set gives a key its time, in place of any other.
func (q *Queue) Set(key string, time int64) error {
	e, err := q.marks.Edit(key)
	switch {
	case err != nil || e.Present && time == e.Value.time:
		return err
	case e.Present && time >= e.Value.slot:
		return q.marks.Save(e, mark{time: time, slot: e.Value.slot}, q.scope.Time, nil)
	default:
		return q.file(e, key, time)
	}
}

// file gives a key the slot of its time.
func (q *Queue) file(e *typedstore.Entry[string, mark], key string, time int64) error {
	if e.Present {
		if err := q.deleteSlot(e.Value.slot, key); err != nil {
			return err
		}
	}
	slot := slotKey(time, key)
	if err := q.bytes.Put(slot, []byte{version}, q.scope.Time); err != nil {
		return err
	}
	q.front.add(slot)
	q.earliest.Set(min(q.earliest.Get(), time))
	return q.marks.Save(e, mark{time: time, slot: time}, q.scope.Time, nil)
}

func (q *Queue) deleteSlot(time int64, key string) error {
	slot := slotKey(time, key)
	q.front.remove(string(slot))
	return q.bytes.Delete(slot, q.scope.Time)
}

// Remove takes a key out of the queue, if it is there.
func (q *Queue) Remove(key string) error {
	e, err := q.marks.Edit(key)
	if err != nil || !e.Present {
		return err
	}
	if e.Value.slot == q.earliest.Get() {
		q.stale.Set(1)
	}
	if err := q.deleteSlot(e.Value.slot, key); err != nil {
		return err
	}
	return q.marks.Remove(e, q.scope.Time, nil)
}

// Drain removes the keys whose time is at most through, in order of time and
// then of key, and passes each to take, which may change the queue. It stops
// where the batch ends.
func (q *Queue) Drain(through int64, batch *task.Batches, take func(key string, time int64) error) error {
	if q.earliest.Get() > through {
		return nil
	}
	for {
		slot, err := q.firstSlot()
		if err != nil {
			return err
		}
		if time := timeOfSlot(slot); slot == "" || time > through || !batch.Take() {
			q.earliest.Set(time)
			return nil
		}
		if err := q.visit(slot[slotHeader:], timeOfSlot(slot), take); err != nil {
			return err
		}
	}
}

func (q *Queue) visit(key string, slot int64, take func(string, int64) error) error {
	e, err := q.marks.Edit(key)
	switch {
	case err != nil:
		return err
	case !e.Present || e.Value.slot != slot: // The marks decide, as in a repair.
		return q.deleteSlot(slot, key)
	case e.Value.time > slot:
		return q.file(e, key, e.Value.time)
	}
	if err := q.Remove(key); err != nil {
		return err
	}
	return take(key, slot)
}

var errFormat = fatal.Mark(fmt.Errorf("a row is not in format %d: run the release that wrote it, or give the store a new name", version))

type markKeys struct{}

func (markKeys) Encode(_ serde.Context, dst []byte, key string) ([]byte, error) {
	return append(append(dst, markPrefix), key...), nil
}

func (markKeys) Decode(_ serde.Context, data []byte) (string, error) {
	if len(data) == 0 || data[0] != markPrefix {
		return "", errFormat
	}
	return string(data[1:]), nil
}

type markValues struct{}

func (markValues) Encode(_ serde.Context, dst []byte, m mark) ([]byte, error) {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(dst, version), uint64(m.time)), uint64(m.slot)), nil
}

func (markValues) Decode(_ serde.Context, data []byte) (mark, error) {
	if len(data) != 1+8+8 || data[0] != version {
		return mark{}, errFormat
	}
	return mark{time: int64(binary.BigEndian.Uint64(data[1:])), slot: int64(binary.BigEndian.Uint64(data[9:]))}, nil
}
