package task

import (
	"fmt"
	"slices"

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

// Overflow takes each output as it is sent, so that the task need not hold it until Drain.
type Overflow interface {
	// Add is what the shell gives to Drain.
	Add(*Output)
	// DropLast takes back so many of the records added since the last Drain, as the work that made them has failed.
	DropLast(count int)
}

// outputChunk is the [Overflow] of a task whose shell gives it none. It holds outputs, and their contents, until they are drained.
type outputChunk struct {
	outputs []Output
	// bytes is the latest block of their contents. The outputs keep the earlier ones alive.
	bytes   []byte
	headers []serde.Header
}

// outputOverhead is the weight of an output apart from its contents.
const outputOverhead = 64

// Add implements [Overflow].
func (c *outputChunk) Add(out *Output) {
	kept := *out
	kept.Key = c.keep(out.Key)
	kept.Value = c.keep(out.Value)
	kept.Headers = nil
	for _, h := range out.Headers {
		c.headers = append(c.headers, serde.Header{Key: h.Key, Value: c.keep(h.Value)})
	}
	if len(out.Headers) > 0 {
		kept.Headers = slices.Clip(c.headers[len(c.headers)-len(out.Headers):])
	}
	c.outputs = append(c.outputs, kept)
}

// DropLast implements [Overflow].
func (c *outputChunk) DropLast(count int) { c.outputs = c.outputs[:len(c.outputs)-count] }

// keep copies bytes. Nil stays nil, and empty stays empty.
func (c *outputChunk) keep(data []byte) []byte {
	if len(data) == 0 {
		return data[:0:0]
	}
	if len(data) > cap(c.bytes)-len(c.bytes) { // Append would copy what the outputs still point to.
		c.bytes = make([]byte, 0, max(len(data), 2*cap(c.bytes)))
	}
	c.bytes = append(c.bytes, data...)
	return slices.Clip(c.bytes[len(c.bytes)-len(data):])
}

// moveTo passes the outputs on, and empties the chunk.
func (c *outputChunk) moveTo(send func(*Output)) {
	for i := range c.outputs {
		send(&c.outputs[i])
	}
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

	// overflow takes what is sent. If it is nil, chunk does. Sent counts those outputs since the last drain.
	overflow Overflow
	chunk    outputChunk
	sent     int
	// passing is the output that is being handed over.
	passing Output
	// produced says that a record has been sent since the last seal.
	produced bool
	// sentBytes is the weight of all that was ever sent.
	sentBytes int
}

func (b *outputBuffer) receiver() Overflow {
	if b.overflow == nil {
		return &b.chunk
	}
	return b.overflow
}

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

// check returns the size of a record, or why the topic would refuse it.
func (to *Destination) check(partition int32, r *record.Raw) (size int, err error) {
	if partition < 0 || partition >= to.Partitions {
		return 0, fmt.Errorf("partition %d is outside topic %q, which has %d: correct the partitioner", partition, to.Topic, to.Partitions)
	}
	if r.Time < 0 || r.Time > record.MaxTime {
		return 0, fmt.Errorf("the timestamp %d ms cannot be written to topic %q: use a time between 1970 and 2262", r.Time, to.Topic)
	}
	size = record.WireSize(r.Key, r.Value, r.Headers)
	if to.MaxRecordBytes > 0 && size > to.MaxRecordBytes {
		return 0, &record.TooLargeError{Topic: to.Topic, Size: size, Limit: to.MaxRecordBytes}
	}
	return size, nil
}

// send queues a copy of a record, unless its topic would refuse it.
func (b *outputBuffer) send(to *Destination, partition int32, r *record.Raw, origin *Origin) error {
	size, err := to.check(partition, r)
	if err != nil {
		return err
	}
	// Field by field, as a copy of a whole struct that has just been written stalls the processor.
	out := &b.passing
	out.To = to
	out.Partition = partition
	out.Origin = origin
	out.Key = r.Key
	out.Value = r.Value
	out.Headers = r.Headers
	out.Time = r.Time
	b.receiver().Add(out)
	b.sent++
	b.produced = true
	b.sentBytes += outputOverhead + size
	return nil
}

// len counts the outputs sent since the last drain.
func (b *outputBuffer) len() int { return b.sent }

// truncate takes back the outputs that were sent since len returned length.
func (b *outputBuffer) truncate(length int) {
	if length < b.sent {
		b.receiver().DropLast(b.sent - length)
		b.sent = length
	}
}

func (b *outputBuffer) drain(send func(*Output)) {
	b.drainChangelogs(send)
	b.chunk.moveTo(send)
	b.passing = Output{}
	b.sent = 0
}

func (b *outputBuffer) drainChangelogs(send func(*Output)) {
	log := b.state.Log()
	out := &b.passing
	*out = Output{Partition: b.partition}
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
		out.To = to
		out.Key = w.Key
		out.Value = w.Value
		out.Time = w.Time
		if w.Store.Keys != nil {
			b.keyBuf = w.Store.Keys.ToChangelog(b.keyBuf[:0], w.Key)
			out.Key = b.keyBuf
		}
		send(out)
	}
	b.drainedWrites = len(log)
}

// committed notes that so many writes have left the front of the state's log.
func (b *outputBuffer) committed(writes int) { b.drainedWrites -= writes }
