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

// window is the part of a batch that the client has at one time.
type window struct {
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

const firstWindow = 256

func (w *window) promise(r *kgo.Record, err error) {
	if err == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.refused = r
		w.err = err
	}
}

// produce writes the wanted topics' records, and waits for every result.
func (w *Writer) produce(ctx context.Context, b Batch, wanted func(topic string) bool) error {
	for task, part := range b.Tasks {
		if len(part.Suspect) > 0 { // Or another task's record could share a request with a suspect.
			if err := w.send(ctx, b); err != nil {
				return err
			}
		}
		index := int32(-1)
		for topic, record := range part.Records.all() {
			index++
			if !wanted(record.Topic) {
				continue
			}
			w.window.add(record, place{task: int32(task), index: index, topic: topic}, w.config.ChunkBytes)
			if w.window.bytes >= w.config.ChunkBytes || slices.Contains(part.Suspect, record.Topic) {
				if err := w.send(ctx, b); err != nil {
					return err
				}
			}
		}
	}
	return w.send(ctx, b)
}

func (w *window) add(r *kgo.Record, at place, limit int) {
	if len(w.records) == cap(w.records) { // Append would grow it by a quarter, and copy far more.
		w.records = slices.Grow(w.records, max(1, min(max(len(w.records), firstWindow), limit/recordOverhead-len(w.records))))
	}
	w.records = append(w.records, *r)
	w.places = append(w.places, at)
	w.bytes += recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		w.bytes += int(unsafe.Sizeof(h)) + len(h.Key) + len(h.Value)
	}
}

// send writes the window and empties it. After an error it must not be used again.
func (w *Writer) send(ctx context.Context, b Batch) error {
	win := w.window
	if w.config.TransactionalID == "" && len(win.records) > 0 {
		// No broker would refuse these records after those of the task's next owner.
		held, release, err := w.config.Offsets.member.WhileMember(ctx, b.Epoch)
		if err != nil {
			return err
		}
		defer release()
		ctx = held
	}
	promise := win.promise
	for i := range win.records {
		// Closing the client, not a context, is what abandons a record.
		w.client.Produce(context.Background(), &win.records[i], promise)
	}
	flushErr := w.client.Flush(ctx)
	if err := win.failure(); err != nil {
		return err
	} else if cause := context.Cause(ctx); flushErr != nil && (errors.Is(cause, group.ErrSessionExpiring) ||
		errors.Is(cause, group.ErrEvicted)) {
		return cause
	} else if flushErr != nil {
		return fmt.Errorf("no broker took the records in %v: %w", w.config.Timeout, flushErr)
	}
	for i, at := range win.places {
		b.Tasks[at.task].Records.ends[at.topic] = win.records[i].Offset + 1
	}
	clear(win.records)
	win.records = win.records[:0]
	win.places = win.places[:0]
	win.bytes = 0
	return nil
}

func (w *window) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		return nil
	}
	switch code, _ := errors.AsType[*kerr.Error](w.err); code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp:
		for i, at := range w.places {
			if &w.records[i] == w.refused {
				return &RejectedError{Task: int(at.task), Index: int(at.index), Topic: w.refused.Topic, Err: w.err}
			}
		}
	}
	return fmt.Errorf("write to topic %q partition %d: %w", w.refused.Topic, w.refused.Partition, w.err)
}
