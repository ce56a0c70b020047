package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/kafka/group"
)

// produceChunk is the part of a batch that the client has at one time.
type produceChunk struct {
	records []kgo.Record
	places  []place
	bytes   int
	// used is how much of the room in records may still point to bytes that have been sent.
	used int

	// The client would commit past a produce error, so the first is kept.
	mu      sync.Mutex
	refused *kgo.Record
	err     error
}

// place is where a record is in its batch, and which of its task's topics it is for.
type place struct{ task, index, topic int32 }

// recordOverhead is a record's struct, and its place in the client's batch.
const recordOverhead = int(unsafe.Sizeof(kgo.Record{})) + 48

const firstChunkRecords = 256

func (c *produceChunk) promise(r *kgo.Record, err error) {
	if err == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.refused = r
		c.err = err
	}
}

// produce writes the selected records, and waits for every result.
func (w *Writer) produce(ctx context.Context, b Batch, wanted selection) error {
	limit := w.chunkBytes()
	for task, part := range b.Tasks {
		if len(part.Suspect) > 0 { // Or another task's record could share a request with a suspect.
			if err := w.send(ctx, b); err != nil {
				return err
			}
		}
		for index, record := range wanted(part.Records) {
			topic := part.Records.topicOf(record)
			for w.limits.bytes != nil && !w.limits.fits(topic, record) {
				if err := w.send(ctx, b); err != nil {
					return err
				}
			}
			w.chunk.add(topic, record, place{task: int32(task), index: index, topic: record.topic()}, limit)
			w.widest = max(w.widest, record.partition())
			if w.chunk.bytes >= limit || slices.Contains(part.Suspect, topic) {
				if err := w.send(ctx, b); err != nil {
					return err
				}
			}
		}
		if err := part.Records.Err(); err != nil {
			return err
		}
	}
	if err := w.send(ctx, b); err != nil {
		return err
	}
	w.chunk.forgetSent()
	return nil
}

func (c *produceChunk) add(topic string, p packed, at place, limit int) {
	count := len(c.records)
	if count == cap(c.records) { // Append would grow it by a quarter, and copy far more.
		c.records = slices.Grow(c.records, max(1, min(max(count, firstChunkRecords), limit/recordOverhead-count)))
	}
	c.records = c.records[:count+1]
	r := &c.records[count]
	p.unpack(topic, r)
	c.places = append(c.places, at)
	c.bytes += recordOverhead + len(p) - prefixSize + len(r.Headers)*int(unsafe.Sizeof(kgo.RecordHeader{}))
}

// forgetSent lets go of the bytes of earlier chunks. Most of their records have been overwritten, so those cost nothing.
func (c *produceChunk) forgetSent() {
	if count := len(c.records); count < c.used {
		clear(c.records[count:c.used])
	}
	c.used = len(c.records)
}

// send writes the chunk and empties it. After an error it must not be used again.
func (w *Writer) send(ctx context.Context, b Batch) error {
	chunk := w.chunk
	if w.config.TransactionalID == "" && len(chunk.records) > 0 {
		// No broker would refuse these records after those of the task's next owner.
		held, release, err := w.config.Offsets.member.WhileMember(ctx, b.Epoch)
		if err != nil {
			return err
		}
		defer release()
		ctx = held
	}
	chunk.forgetSent()
	promise := chunk.promise
	for i := range chunk.records {
		// Closing the client, not a context, is what abandons a record.
		w.client.Produce(context.Background(), &chunk.records[i], promise)
	}
	flushErr := w.client.Flush(ctx)
	if err := chunk.failure(); err != nil {
		return err
	} else if cause := context.Cause(ctx); flushErr != nil && (errors.Is(cause, group.ErrSessionExpiring) ||
		errors.Is(cause, group.ErrEvicted)) {
		return cause
	} else if flushErr != nil {
		return fmt.Errorf("no broker took the records in %v: %w", w.config.Timeout, flushErr)
	}
	for i, at := range chunk.places {
		b.Tasks[at.task].Records.landings[at.topic].add(chunk.records[i].Offset)
	}
	chunk.records = chunk.records[:0]
	chunk.places = chunk.places[:0]
	chunk.bytes = 0
	w.limits.startChunk()
	return nil
}

func (c *produceChunk) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		return nil
	}
	code, _ := errors.AsType[*kerr.Error](c.err)
	if code == kerr.MessageTooLarge || code == kerr.RecordListTooLarge {
		if records, bytes := c.sentWith(c.refused); records > 1 {
			return &batchTooLargeError{topic: c.refused.Topic, bytes: bytes, err: c.err}
		}
	}
	if isRejection(code) {
		for i, at := range c.places {
			if &c.records[i] == c.refused {
				return &RejectedError{Task: int(at.task), Index: int(at.index), Topic: c.refused.Topic, Err: c.err}
			}
		}
	}
	return fmt.Errorf("write to topic %q partition %d: %w", c.refused.Topic, c.refused.Partition, c.err)
}

// isRejection reports whether a broker has refused a batch for what is in it.
func isRejection(code *kerr.Error) bool {
	return slices.Contains([]*kerr.Error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp}, code)
}

// sentWith measures what the chunk has for a record's partition, which is all that can have shared its batch.
func (c *produceChunk) sentWith(r *kgo.Record) (records, bytes int) {
	for i := range c.records {
		if other := &c.records[i]; other.Topic == r.Topic && other.Partition == r.Partition {
			records++
			bytes += batchedSize(other)
		}
	}
	return records, bytes
}
