package external

import (
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
)

// queue holds the records that a task has read and not settled. A call may read the front of it while
// more are added, so nothing is dropped until the call has returned.
type queue struct {
	records Records
	offsets []int64
	// ends has, for each record, the bytes of all that were ever added up to it. dropped is that of the last to leave.
	ends    []int64
	dropped int64
	// raws has each record's bytes, if keepsBytes says that dead letters may need them.
	raws       []record.Raw
	keepsBytes bool
	arena      record.Arena
	// failures holds, by offset, the records that are to be left out. They keep their places in records.
	failures map[int64]failure
}

// failure is why a record is left out of the sink.
type failure struct {
	stage task.Stage
	cause error
}

func (q *queue) len() int { return len(q.offsets) }

func (q *queue) added() int64 {
	if len(q.ends) == 0 {
		return q.dropped
	}
	return q.ends[len(q.ends)-1]
}

func (q *queue) bytes() int { return int(q.added() - q.dropped) }

func (q *queue) add(raw *record.Raw, decoded *record.Ref) {
	size := len(raw.Key) + len(raw.Value)
	for _, header := range raw.Headers {
		size += len(header.Key) + len(header.Value)
	}
	q.ends = append(q.ends, q.added()+int64(size))
	q.offsets = append(q.offsets, raw.Offset)
	q.records.Append(decoded)
	if q.keepsBytes {
		q.raws = append(q.raws, record.Raw{
			Key: q.arena.Copy(raw.Key), Value: q.arena.Copy(raw.Value), Headers: decoded.Headers, Time: raw.Time, Offset: raw.Offset,
		})
	}
}

// raw returns what is kept of the record at an offset, if the queue has one.
func (q *queue) raw(offset int64) (_ *record.Raw, found bool) {
	index, found := slices.BinarySearch(q.offsets, offset)
	if found && q.keepsBytes {
		return &q.raws[index], true
	}
	return &record.Raw{Offset: offset}, found
}

// dropBefore removes the records before an offset.
func (q *queue) dropBefore(offset int64) {
	count, _ := slices.BinarySearch(q.offsets, offset)
	if count == 0 {
		return
	}
	q.dropped = q.ends[count-1]
	q.records.Drop(count)
	q.offsets = slices.Delete(q.offsets, 0, count)
	q.ends = slices.Delete(q.ends, 0, count)
	if q.keepsBytes {
		q.raws = slices.Delete(q.raws, 0, count)
	}
	maps.DeleteFunc(q.failures, func(at int64, _ failure) bool { return at < offset })
}

// batchEnd returns where a batch that starts at an index ends: at a limit, or at a record that has failed.
// A record that is larger than the limit goes alone.
func (q *queue) batchEnd(from, records, bytes int) int {
	before := q.dropped
	if from > 0 {
		before = q.ends[from-1]
	}
	fitting, _ := slices.BinarySearch(q.ends, before+int64(bytes)+1)
	end := min(max(fitting, from+1), from+records, q.len())
	for offset := range q.failures {
		if index, _ := slices.BinarySearch(q.offsets, offset); index >= from {
			end = min(end, index)
		}
	}
	return end
}
