package join

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

const (
	timeSize     = 8
	sequenceSize = 4
	// suffixSize is what follows a record's key, here and in the changelog.
	suffixSize = timeSize + sequenceSize
	// leastSegment keeps most searches of a short window within one segment.
	leastSegment = 60_000
	// sweepBatch bounds the expired rows that one record or tick removes.
	sweepBatch = 1024
)

func appendTime(dst []byte, time int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(time))
}

// nextSequence numbers a record, which keeps it apart from others of its key and
// time. The counter is committed, so that holds across restarts too.
func nextSequence(counter *task.Int64State) uint32 {
	counter.Set((counter.Get() + 1) & math.MaxInt32)
	return uint32(counter.Get())
}

// segments is the key order of one side of a stream-stream join:
//
//	segment ‖ length of key ‖ key ‖ time ‖ sequence
//
// A segment is a span of time no shorter than the window. So a record's partners
// lie in at most two runs of rows, and what has expired lies at the front.
type segments struct{ width int64 }

func (l segments) appendPrefix(dst []byte, segment int64, key []byte) []byte {
	return appendSized(appendTime(dst, segment), key)
}

// ToChangelog implements [storage.KeyMapping].
func (l segments) ToChangelog(dst, local []byte) []byte {
	_, n := binary.Uvarint(local[timeSize:])
	return append(dst, local[timeSize+n:]...)
}

// FromChangelog implements [storage.KeyMapping].
func (l segments) FromChangelog(dst, logged []byte) ([]byte, error) {
	at := len(logged) - suffixSize
	if at < 0 {
		return nil, fmt.Errorf("its %d bytes are too few to end with a time and a sequence number", len(logged))
	}
	time := int64(binary.BigEndian.Uint64(logged[at:]))
	return append(l.appendPrefix(dst, time/l.width, logged[:at]), logged[at:]...), nil
}

// recent keeps the encoded records of one side for as long as they can be joined.
type recent struct {
	segments
	rows  *bytestore.Store
	clock *task.Clock
	// span is how far behind the side's newest record another is still kept.
	span int64
	// closed is the time through which an idle timeout has ended every window.
	newest, closed, sequence *task.Int64State
	// swept is the first segment that may hold rows.
	swept *task.Int64State
	// sweepTo is the time before which rows are removed. It may trail the horizon.
	sweepTo  func() int64
	cursor   *timequeue.Cursor
	tail     *tail
	from, to []byte
}

func openRecent(s *task.Step, def *topology.Store, lane byte, clock *task.Clock, span int64) *recent {
	r := &recent{
		segments: def.Keys.(segments), rows: s.Bytes(def), clock: clock, span: span, swept: s.LocalInt64(0), cursor: timequeue.NewCursor(s),
		newest:   s.CommittedInt64(laneNumber(s.Node, lane, newestNumber), record.NoTime),
		closed:   s.CommittedInt64(laneNumber(s.Node, lane, closedNumber), record.NoTime),
		sequence: s.CommittedInt64(laneNumber(s.Node, lane, sequenceNumber), 0),
	}
	r.tail, r.sweepTo = newTail(s, r.newest.Get()), s.SafeDeleteTime(r.horizon)
	s.Cache(r.tail)
	return r
}

// horizon returns the earliest time that is kept. It never goes back.
func (r *recent) horizon() int64 {
	return max(min(r.newest.Get(), r.clock.Now())-r.span, r.closed.Get()+1)
}

// add stores a record, unless it has already expired.
func (r *recent) add(key, value []byte, time int64) (sequence uint32, kept bool, err error) {
	r.newest.Set(max(r.newest.Get(), time))
	sequence = nextSequence(r.sequence)
	if time < r.horizon() {
		return sequence, false, nil
	}
	r.tail.add(key, value, time, sequence, r.horizon())
	r.from = binary.BigEndian.AppendUint32(appendTime(r.appendPrefix(r.from[:0], time/r.width, key), time), sequence)
	return sequence, true, r.rows.Put(r.from, value, time)
}

// search passes visit a key's records from first to last, oldest first.
func (r *recent) search(key []byte, first, last int64, visit func(value []byte, time int64, sequence uint32) error) error {
	first, last = max(first, r.horizon()), min(last, r.newest.Get())
	stored := r.tail.storedThrough(key)
	if err := r.scan(key, first, min(last, stored), visit); err != nil {
		return err
	}
	for _, c := range r.tail.search(key, max(first, stored+1), last) {
		if err := visit(c.value, c.time, c.sequence); err != nil {
			return err
		}
	}
	return nil
}

func (r *recent) scan(key []byte, first, last int64, visit func(value []byte, time int64, sequence uint32) error) error {
	for segment := first / r.width; first <= last && segment <= last/r.width; segment++ {
		r.from = appendTime(r.appendPrefix(r.from[:0], segment, key), first)
		r.to = appendTime(r.appendPrefix(r.to[:0], segment, key), last+1)
		for row, err := range r.rows.Scan(bytestore.Span{From: r.from, To: r.to}) {
			if err == nil {
				err = visit(row.Value, row.Time, binary.BigEndian.Uint32(row.Key[len(row.Key)-sequenceSize:]))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// sweep removes a batch of the rows in segments that have wholly expired.
func (r *recent) sweep() error {
	live := r.sweepTo() / r.width
	if r.swept.Get() >= live {
		return nil
	}
	span, removed := bytestore.Span{From: r.cursor.Get(), To: appendTime(nil, live)}, 0
	for row, err := range r.rows.Scan(span) {
		if err != nil {
			return err
		}
		removed++
		if removed > sweepBatch {
			r.cursor.Set(row.Key)
			return nil
		}
		if err := r.rows.Delete(row.Key, row.Time); err != nil {
			return err
		}
	}
	r.cursor.Set(span.To)
	r.swept.Set(live)
	return nil
}
