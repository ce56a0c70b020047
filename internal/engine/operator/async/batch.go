package async

import "math"

// keyQueue is the unfinished records of one key, in order. A record with a null key has one of its own.
type keyQueue[V any] struct {
	first, last *pending[V]
	// retryAt is the wall time until which the queue rests after a failure.
	retryAt int64
}

// share is the first records of one queue, as part of a batch.
type share[V any] struct {
	queue   *keyQueue[V]
	records []*pending[V]
}

// batch is the records of one call.
type batch[V any] struct {
	shares []share[V]
	// inputs leaves out the tombstones, which count towards no limit.
	inputs []*input
	bytes  int
	// oldest is the wall time at which the first of the records arrived.
	oldest int64
	// full says that waiting would not make the batch larger.
	full bool
}

// nextBatch draws records from the first of the ready queues, and changes nothing. It takes all that it can of one
// key before the next, because a key is in one call at a time: the fewer keys a call has, the more calls can run.
func nextBatch[V any](ready []*keyQueue[V], limits batchLimits) batch[V] {
	b := batch[V]{oldest: math.MaxInt64}
	for _, q := range ready {
		taken := share[V]{queue: q}
		for p := q.first; p != nil && !b.full; p = p.behind {
			if p.Value != nil && !b.take(p, &limits) {
				break
			}
			taken.records = append(taken.records, p)
		}
		if len(taken.records) > 0 {
			b.shares = append(b.shares, taken)
		}
		if b.full {
			break
		}
	}
	return b
}

// take adds a record if it fits, as the first always does. The record may lower the limits.
func (b *batch[V]) take(p *pending[V], limits *batchLimits) bool {
	limits.records = min(limits.records, p.batchLimit)
	size := len(p.Key) + len(p.Value)
	if len(b.inputs) > 0 && (len(b.inputs) >= limits.records || b.bytes+size > limits.bytes) {
		b.full = true
		return false
	}
	b.inputs = append(b.inputs, &p.input)
	b.bytes += size
	b.oldest = min(b.oldest, p.arrivedAt)
	if p.failed() { // It has lingered once.
		b.oldest = 0
	}
	b.full = len(b.inputs) >= limits.records || b.bytes >= limits.bytes
	return true
}
