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
	// a write-through replay, and then not for work that no record caused.
	Origin *Origin
}

// Origin is a record of one of the task's inputs.
type Origin struct {
	Input  int
	Offset int64
}

// outputChunk is outputs, with the memory that holds their contents.
type outputChunk struct {
	outputs []Output
	bytes   []byte
	headers []serde.Header
}

// keep copies bytes. Nil stays nil, and empty stays empty.
func (c *outputChunk) keep(data []byte) []byte {
	if len(data) == 0 {
		return data[:0:0]
	}
	c.bytes = append(c.bytes, data...)
	return slices.Clip(c.bytes[len(c.bytes)-len(data):])
}

func (c *outputChunk) reset() {
	clear(c.outputs)
	clear(c.headers)
	c.outputs = c.outputs[:0]
	c.bytes = c.bytes[:0]
	c.headers = c.headers[:0]
}

// outputBuffer holds what a task has to produce until its shell drains it: the records that
// steps have sent, and the changelog records of the state's uncommitted writes. Only the
// goroutine that runs the task uses it. Each record is drained exactly once.
type outputBuffer struct {
	state *bytestore.State
	// partition is the task's. A changelog record goes there, and never by its key's hash.
	partition  int32
	changelogs map[*bytestore.Store]*Destination
	// drainedWrites is how much of the state's log has been drained.
	drainedWrites int
	keyBuf        []byte

	// chunk is nil when nothing has been sent since the last drain. It comes from spare.
	chunk *outputChunk
	spare *sync.Pool
	// produced says that a record has been sent since the last seal.
	produced bool
	// overflow, when set, takes the outputs whenever there are overflowAt of them.
	overflow func(*Output)
}

const overflowAt = 256

func (b *outputBuffer) openChangelogs(describe func(topic string) (*Destination, error)) error {
	b.changelogs = map[*bytestore.Store]*Destination{}
	for _, store := range b.state.Stores() {
		if store.Changelog == "" {
			continue
		}
		to, err := describe(store.Changelog)
		if err != nil {
			return err
		}
		b.changelogs[store] = to
		store.MaxRecordBytes = to.MaxRecordBytes
	}
	return nil
}

// send queues a copy of a record, unless its topic would refuse it.
func (b *outputBuffer) send(to *Destination, partition int32, r *record.Raw, origin *Origin) error {
	if partition < 0 || partition >= to.Partitions {
		return fmt.Errorf("partition %d is outside topic %q, which has %d: correct the partitioner", partition, to.Topic, to.Partitions)
	}
	if r.Time < 0 || r.Time > record.MaxTime {
		return fmt.Errorf("the timestamp %d ms cannot be written to topic %q: use a time between 1970 and 2262", r.Time, to.Topic)
	}
	if size := record.WireSize(r.Key, r.Value, r.Headers); to.MaxRecordBytes > 0 && size > to.MaxRecordBytes {
		return &record.TooLargeError{Topic: to.Topic, Size: size, Limit: to.MaxRecordBytes}
	}
	if b.chunk == nil {
		b.chunk, _ = b.spare.Get().(*outputChunk)
		if b.chunk == nil {
			b.chunk = &outputChunk{}
		}
	}
	c := b.chunk
	out := Output{To: to, Partition: partition, Origin: origin, Raw: record.Raw{Key: c.keep(r.Key), Value: c.keep(r.Value), Time: r.Time}}
	for _, h := range r.Headers {
		c.headers = append(c.headers, serde.Header{Key: h.Key, Value: c.keep(h.Value)})
	}
	if len(r.Headers) > 0 {
		out.Headers = slices.Clip(c.headers[len(c.headers)-len(r.Headers):])
	}
	c.outputs = append(c.outputs, out)
	b.produced = true
	if b.overflow != nil && len(c.outputs) >= overflowAt {
		b.drain(b.overflow)
	}
	return nil
}

func (b *outputBuffer) len() int {
	if b.chunk == nil {
		return 0
	}
	return len(b.chunk.outputs)
}

func (b *outputBuffer) truncate(length int) {
	if b.chunk != nil {
		b.chunk.outputs = b.chunk.outputs[:length]
	}
}

func (b *outputBuffer) drain(send func(*Output)) {
	b.drainChangelogs(send)
	if b.chunk == nil {
		return
	}
	for i := range b.chunk.outputs {
		send(&b.chunk.outputs[i])
	}
	b.chunk.reset()
	b.spare.Put(b.chunk)
	b.chunk = nil
}

func (b *outputBuffer) drainChangelogs(send func(*Output)) {
	log := b.state.Log()
	var out Output
	var to *Destination
	for i := b.drainedWrites; i < len(log); i++ {
		w := &log[i]
		if w.Store != out.Store {
			out.Store = w.Store
			to = b.changelogs[w.Store]
		}
		if to == nil || w.Derived {
			continue
		}
		out = Output{To: to, Partition: b.partition, Raw: record.Raw{Key: w.Key, Value: w.Value, Time: w.Time}, Store: w.Store}
		if w.Store.Keys != nil {
			b.keyBuf = w.Store.Keys.ToChangelog(b.keyBuf[:0], w.Key)
			out.Key = b.keyBuf
		}
		send(&out)
	}
	b.drainedWrites = len(log)
}

// committed notes that so many writes have left the front of the state's log.
func (b *outputBuffer) committed(writes int) { b.drainedWrites -= writes }
