package task

import (
	"cmp"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
)

// A bound cuts an input's batches, so no record is checked against it. The records from the bound on wait
// outside the queue, and the input seems to end where they begin. Nothing that merges or waits can see them.

// setBound moves an input's bound, in either direction.
func (t *Task) setBound(in *input, bound int64) {
	if bound == in.bound {
		return
	}
	if bound > in.bound && in.arrivals != nil {
		// Polls have called the tasks upstream caught up with moments at which they were only at their bounds.
		// So the records that were kept back count as arriving now.
		*in.arrivals = watermark.Arrivals{}
	}
	in.bound = bound
	batches := slices.Concat(in.queue, in.pastBound)
	in.queue = nil
	in.pastBound = nil
	in.prepared = false
	in.fetched = in.position
	in.unstable = watermark.Queue{}
	if in.oldest != nil {
		*in.oldest = watermark.Oldest{}
	}
	for _, batch := range batches {
		t.enqueue(in, batch)
	}
	in.highWatermark = min(in.realEnd, in.limit())
	in.end = unknownEnd
	in.endAtBound()
}

// enqueue queues the part of a batch that is before the input's bound.
func (t *Task) enqueue(in *input, batch Batch) {
	in.realEnd = max(in.realEnd, batch.Next)
	if limit := in.limit(); batch.Next > limit {
		byOffset := func(r record.Raw, offset int64) int { return cmp.Compare(r.Offset, offset) }
		count, _ := slices.BinarySearchFunc(batch.Records, limit, byOffset)
		in.pastBound = append(in.pastBound, Batch{Records: batch.Records[count:], Next: batch.Next, Done: batch.Done})
		batch = Batch{Records: batch.Records[:count], Next: limit}
	}
	t.noteArrival(in, batch.Next)
	in.enqueue(batch)
}

// limit returns where the input ends at the latest. An order may come when the task is past its bound.
func (in *input) limit() int64 { return max(in.bound, in.position) }

// endAtBound spares an input that has all its records the wait for a word on its end.
func (in *input) endAtBound() {
	if in.fetched >= in.bound {
		in.end = in.fetched
	}
}

// cutShort reports whether the partition goes on past the bound. It is then not idle, however long it gives nothing.
func (in *input) cutShort() bool { return in.realEnd > in.limit() }
