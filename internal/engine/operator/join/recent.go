package join

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/millrace/millrace/internal/base/record"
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

func (l segments) appendRowKey(dst, key []byte, time int64, sequence uint32) []byte {
	return binary.BigEndian.AppendUint32(appendTime(l.appendPrefix(dst, time/l.width, key), time), sequence)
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
	index *rowIndex
	clock *task.Clock
	// span is how far behind the side's newest record another is still kept.
	span int64
	// closed is the time through which an idle timeout has ended every window.
	newest, closed, sequence *task.Int64State
	sweeper                  *sweeper
	from, to                 []byte
}

// visitRow takes a stored record. The value is valid only during the call.
type visitRow func(value []byte, time int64, sequence uint32) error

func openRecent(s *task.Step, def *topology.Store, lane byte, clock *task.Clock, span int64) (*recent, error) {
	r := &recent{
		segments: def.Keys.(segments), rows: s.Bytes(def), clock: clock, span: span,
		newest:   s.CommittedInt64(laneNumber(s.Node, lane, newestNumber), record.NoTime),
		closed:   s.CommittedInt64(laneNumber(s.Node, lane, closedNumber), record.NoTime),
		sequence: s.CommittedInt64(laneNumber(s.Node, lane, sequenceNumber), 0),
	}
	storedBefore, err := r.endOfLastSegment()
	if err != nil {
		return nil, err
	}
	r.index = newRowIndex(s, r.newest.Get(), storedBefore)
	r.sweeper = newSweeper(s, r)
	return r, nil
}

// endOfLastSegment returns a time that every stored row is before. The side's newest
// time cannot say: under at-least-once, the changelog may be ahead of the offsets.
func (r *recent) endOfLastSegment() (int64, error) {
	for row, err := range r.rows.Scan(bytestore.Span{Reverse: true}) {
		if err != nil {
			return 0, err
		}
		return (int64(binary.BigEndian.Uint64(row.Key)) + 1) * r.width, nil
	}
	return 0, nil
}

// horizon returns the earliest time that is kept. It never goes back.
func (r *recent) horizon() int64 {
	return max(min(r.newest.Get(), r.clock.Now())-r.span, r.closed.Get()+1)
}

// add gives a record its sequence number, and stores it unless it has already expired.
func (r *recent) add(row *indexedRow) (kept bool, err error) {
	r.newest.Set(max(r.newest.Get(), row.time))
	row.sequence = nextSequence(r.sequence)
	horizon := r.horizon()
	if row.time < horizon {
		return false, nil
	}
	r.from = r.appendRowKey(r.from[:0], row.key, row.time, row.sequence)
	if err := r.rows.Put(r.from, row.value, row.time); err != nil {
		return false, err
	}
	r.index.add(row)
	r.index.dropValuesBefore(horizon)
	return true, nil
}

// search passes visit a key's records from first to last, oldest first.
func (r *recent) search(key []byte, hash uint32, first, last int64, visit visitRow) error {
	first, last = max(first, r.horizon()), min(last, r.newest.Get())
	scanThrough, later := r.index.search(key, hash, first, last)
	if first <= scanThrough {
		if err := r.scan(key, first, scanThrough, visit); err != nil {
			return err
		}
	}
	for _, c := range later {
		if c.value == nil {
			r.from = r.appendRowKey(r.from[:0], key, c.time, c.sequence)
			row, found, err := r.rows.Get(r.from)
			if err != nil {
				return err
			}
			if !found {
				continue
			}
			c.value = row.Value
		}
		if err := visit(c.value, c.time, c.sequence); err != nil {
			return err
		}
	}
	return nil
}

func (r *recent) scan(key []byte, first, last int64, visit visitRow) error {
	for segment := first / r.width; segment <= last/r.width; segment++ {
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
