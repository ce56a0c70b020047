package txn

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
)

// batchLimits keeps record batches small for topics that have refused one as too large. Their max.message.bytes was lowered
// after the start, or is hidden from the application.
//
// The client's own limit cannot serve. It would refuse a single large record, which the broker may take once it is compressed.
type batchLimits struct {
	// bytes is the most that one partition of a topic gets at a time, unless that is one record.
	bytes map[string]int
	// queued is what the current chunk has for the partitions of those topics.
	queued map[record.TopicPartition]int
}

// fits counts a record into the current chunk, unless the chunk must be sent first.
func (l *batchLimits) fits(topic string, p packed) bool {
	limit, limited := l.bytes[topic]
	if !limited {
		return true
	}
	var r kgo.Record
	p.unpack(topic, &r)
	to := record.TopicPartition{Topic: topic, Partition: r.Partition}
	queued := l.queued[to]
	if queued > 0 && queued+batchedSize(&r) > limit {
		return false
	}
	l.queued[to] = queued + batchedSize(&r)
	return true
}

// startChunk forgets what the last chunk had.
func (l *batchLimits) startChunk() { clear(l.queued) }

// halve sets a topic's limit to half of what it has refused, and returns that limit.
func (l *batchLimits) halve(refused *batchTooLargeError) int {
	if l.bytes == nil {
		l.bytes = map[string]int{}
		l.queued = map[record.TopicPartition]int{}
	}
	l.bytes[refused.topic] = refused.bytes / 2
	return l.bytes[refused.topic]
}

// batchedSize estimates a record's bytes in a batch that is not compressed.
func batchedSize(r *kgo.Record) int {
	const framing = 8
	size := framing + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += framing + len(h.Key) + len(h.Value)
	}
	return size
}

// batchTooLargeError says that a topic has refused several records at once. It may take them apart.
type batchTooLargeError struct {
	topic string
	// bytes is no less than the size of the refused batch.
	bytes int
	err   error
}

func (e *batchTooLargeError) Error() string {
	return fmt.Sprintf("topic %q refused a batch of up to %d bytes: %v", e.topic, e.bytes, e.err)
}
