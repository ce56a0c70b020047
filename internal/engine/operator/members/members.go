// Package members keeps, in a second store, any number of rows for each result of an aggregate: the ids
// behind a distinct count, or the rows behind a ranking. Those of a window expire with the window.
//
// Every key starts with the prefix of its result:
//
//	01 ‖ i64 start of the window, or 0 ‖ uvarint length of key ‖ key
//
// So the oldest windows come first, and expire with no index. Operators call it on the goroutine of their task.
package members

import (
	"encoding/binary"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

const (
	version    = 1
	headerSize = 1 + 8
)

// sweptPerChange outpaces the two rows that a change can add.
const sweptPerChange = 32

// Kind returns a kind of store whose keys start with a [Rows.Prefix].
func Kind(name string) topology.StoreKind {
	return topology.StoreKind{
		Kind:      name,
		RecordKey: func(key []byte) []byte { return topology.SizedKey(topology.KeyAfter(key, headerSize)) },
		Rescaling: topology.RescaleByKey,
		// Results that were taken over would have no members.
		Takeover: topology.TakeoverNever,
	}
}

// Spec describes the two stores of a step.
type Spec struct{ Results, Members *topology.Store }

// Declare gives a second store to a step that has declared the store of its results.
func Declare(step *operator.Step, name string, kind topology.StoreKind, shape string) Spec {
	return Spec{Results: step.Node.Stores[0], Members: step.Store(name, kind, shape)}
}

// Rows is the members of all of a task's results.
type Rows struct {
	*bytestore.Store
	// windows is nil unless the results are windowed.
	windows *typedstore.AnyWindows
	// swept is the start of the first window that may have rows.
	swept  *task.Int64State
	cursor *timequeue.Cursor
	buf    []byte
}

// Open returns the rows in one task. The step must have opened its results.
func (spec Spec) Open(s *task.Step) *Rows {
	r := &Rows{Store: s.Bytes(spec.Members)}
	if spec.Results.Windowed() {
		r.windows = task.Shared[*typedstore.AnyWindows](s, spec.Results, nil)
		r.swept = s.LocalInt64(0)
		r.cursor = timequeue.NewCursor(s)
		batches := s.Batches(timequeue.TickBatch)
		sweepBatch := func() error { return r.sweep(batches.Take) }
		s.OnTick(func() error { return batches.Run(sweepBatch) })
	}
	return r
}

func appendHeader(dst []byte, start int64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, version), uint64(start))
}

// Prefix appends what the keys of a result's members start with.
func (r *Rows) Prefix(dst []byte, result *typedstore.AnyEntry) []byte {
	r.buf = append(r.buf[:0], result.RowKey()...)
	key, start := r.buf, int64(0)
	if r.windows != nil {
		layout := r.windows.Layout()
		key = layout.RecordKey(r.buf)
		start, _ = layout.Bounds(r.buf)
	}
	dst = binary.AppendUvarint(appendHeader(dst, start), uint64(len(key)))
	return append(dst, key...)
}

// Sweep removes a few rows of expired windows. Call it with each change, so that it keeps pace with them.
func (r *Rows) Sweep() error {
	if r.windows == nil {
		return nil
	}
	left := sweptPerChange
	return r.sweep(func() bool {
		left--
		return left >= 0
	})
}

// sweep removes the rows of expired windows for as long as take allows one more.
func (r *Rows) sweep(take func() bool) error {
	alive := r.windows.DeletableBefore()
	if r.swept.Get() >= alive {
		return nil
	}
	expired := bytestore.Span{From: r.cursor.Get(), To: appendHeader(nil, alive)}
	for row, err := range r.Scan(expired) {
		if err != nil {
			return err
		}
		if !take() {
			r.cursor.Set(row.Key)
			return nil
		}
		if err := r.Delete(row.Key, row.Time); err != nil {
			return err
		}
	}
	r.swept.Set(alive)
	r.cursor.Set(expired.To)
	return nil
}
