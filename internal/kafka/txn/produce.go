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
	for task, part := range b.Tasks {
		if len(part.Suspect) > 0 { // Or another task's record could share a request with a suspect.
			if err := w.send(ctx, b); err != nil {
				return err
			}
		}
		for record := range wanted(part.Records) {
			for !w.limits.fits(record.Record) {
				if err := w.send(ctx, b); err != nil {
					return err
				}
			}
			w.chunk.add(record.Record, place{task: int32(task), index: record.index, topic: record.topic}, w.config.ChunkBytes)
			if w.chunk.bytes >= w.config.ChunkBytes || slices.Contains(part.Suspect, record.Topic) {
				if err := w.send(ctx, b); err != nil {
					return err
				}
			}
		}
		if err := part.Records.Err(); err != nil {
			return err
		}
	}
	return w.send(ctx, b)
}

func (c *produceChunk) add(r *kgo.Record, at place, limit int) {
	if len(c.records) == cap(c.records) { // Append would grow it by a quarter, and copy far more.
		c.records = slices.Grow(c.records, max(1, min(max(len(c.records), firstChunkRecords), limit/recordOverhead-len(c.records))))
	}
	c.records = append(c.records, *r)
	c.places = append(c.places, at)
	c.bytes += recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		c.bytes += int(unsafe.Sizeof(h)) + len(h.Key) + len(h.Value)
	}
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
	clear(chunk.records)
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
	switch code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp:
		for i, at := range c.places {
			if &c.records[i] == c.refused {
				return &RejectedError{Task: int(at.task), Index: int(at.index), Topic: c.refused.Topic, Err: c.err}
			}
		}
	}
	return fmt.Errorf("write to topic %q partition %d: %w", c.refused.Topic, c.refused.Partition, c.err)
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
