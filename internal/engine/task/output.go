package task

import (
	"fmt"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// Destination is a topic that a task writes.
type Destination struct {
	Topic      string
	Partitions int32
	// MaxRecordBytes is zero for no limit.
	MaxRecordBytes int
}

// Output is a record to produce. Its Offset is unset.
type Output struct {
	record.Raw
	To        *Destination
	Partition int32
	// Store is set on a changelog record.
	Store *bytestore.Store
	// Origin is the input record that caused this one. It is known only during
	// a careful replay, and then not for work that no record caused.
	Origin *Origin
}

// Origin is a record of one of the task's inputs.
type Origin struct {
	Input  int
	Offset int64
}

// queued is outputs, with the memory that holds their contents.
type queued struct {
	outputs []Output
	bytes   []byte
	headers []serde.Header
}

// keep copies bytes. Nil stays nil, and empty stays empty.
func (q *queued) keep(data []byte) []byte {
	if len(data) == 0 {
		return data[:0:0]
	}
	q.bytes = append(q.bytes, data...)
	return slices.Clip(q.bytes[len(q.bytes)-len(data):])
}

func (q *queued) len() int {
	if q == nil {
		return 0
	}
	return len(q.outputs)
}

type outbox struct {
	// queued is nil when nothing has been sent since the last Drain.
	queued     *queued
	spare      *sync.Pool
	changelogs map[*bytestore.Store]*Destination
	keyBuf     []byte
	// logSent is how much of the state's log has been drained.
	logSent  int
	produced bool
	// overflow, when set, takes the outputs whenever there are overflowAt of them.
	overflow func(*Output)
}

const overflowAt = 256

func (t *Task) openChangelogs() error {
	t.changelogs = map[*bytestore.Store]*Destination{}
	for _, s := range t.config.State.Stores() {
		if s.Changelog == "" {
			continue
		}
		to, err := t.config.Topic(s.Changelog)
		if err != nil {
			return err
		}
		t.changelogs[s] = to
		s.MaxRecordBytes = to.MaxRecordBytes
	}
	return nil
}

// Drain passes on the outputs and changelog records made since the last call.
// The *Output and its bytes are valid only during a call of send.
func (t *Task) Drain(send func(*Output)) {
	log := t.config.State.Log()
	var out Output
	var to *Destination
	for i := t.logSent; i < len(log); i++ {
		w := &log[i]
		if w.Store != out.Store {
			to = t.changelogs[w.Store]
			out.Store = w.Store
		}
		if to == nil || w.Derived {
			continue
		}
		// A changelog record goes to the task's own partition, never by hash.
		out = Output{
			To:        to,
			Partition: t.config.Spec.ID.Partition,
			Raw:       record.Raw{Key: w.Key, Value: w.Value, Time: w.Time},
			Store:     w.Store,
		}
		if w.Store.Keys != nil {
			t.keyBuf = w.Store.Keys.ToChangelog(t.keyBuf[:0], w.Key)
			out.Key = t.keyBuf
		}
		send(&out)
	}
	t.logSent = len(log)
	q := t.queued
	if q == nil {
		return
	}
	for i := range q.outputs {
		send(&q.outputs[i])
	}
	clear(q.outputs)
	clear(q.headers)
	q.outputs = q.outputs[:0]
	q.bytes = q.bytes[:0]
	q.headers = q.headers[:0]
	t.queued = nil
	t.spare.Put(q)
}

// Topic describes a topic for Send.
func (s *Step) Topic(name string) (*Destination, error) { return s.task.config.Topic(name) }

// Partition returns where the default partitioner puts a key. Null keys go by
// the task's own number, which keeps their order.
func (s *Step) Partition(key []byte, count int32) int32 {
	if key == nil {
		return s.task.config.Spec.ID.Partition % count
	}
	return record.Partition(key, count)
}

// Send queues a copy of a record for a topic.
func (s *Step) Send(to *Destination, partition int32, key, value []byte, time int64, headers []serde.Header) error {
	if partition < 0 || partition >= to.Partitions {
		return fmt.Errorf("partition %d is outside topic %q, which has %d: correct the partitioner", partition, to.Topic, to.Partitions)
	}
	if time < 0 || time > record.MaxTime {
		return fmt.Errorf("the timestamp %d ms cannot be written to topic %q: use a time between 1970 and 2262", time, to.Topic)
	}
	if size := record.WireSize(key, value, headers); to.MaxRecordBytes > 0 && size > to.MaxRecordBytes {
		return &record.TooLargeError{Topic: to.Topic, Size: size, Limit: to.MaxRecordBytes}
	}
	t := s.task
	if t.queued == nil {
		t.queued, _ = t.spare.Get().(*queued)
		if t.queued == nil {
			t.queued = &queued{}
		}
	}
	q := t.queued
	out := Output{To: to, Partition: partition, Raw: record.Raw{Key: q.keep(key), Value: q.keep(value), Time: time}}
	for _, h := range headers {
		q.headers = append(q.headers, serde.Header{Key: h.Key, Value: q.keep(h.Value)})
	}
	if len(headers) > 0 {
		out.Headers = slices.Clip(q.headers[len(q.headers)-len(headers):])
	}
	if t.scope.WriteThrough && t.current != nil && !t.releasing {
		out.Origin = &Origin{Input: t.current.index, Offset: t.current.head().Offset}
	}
	q.outputs = append(q.outputs, out)
	t.produced = true
	s.sentAt = t.wall
	if t.overflow != nil && len(q.outputs) >= overflowAt {
		t.Drain(t.overflow)
	}
	return nil
}
