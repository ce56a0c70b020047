package task

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

// Batch is a run of an input's records.
type Batch struct {
	Records []record.Raw
	// Next is the offset after the run, past any transaction markers and aborted records.
	Next int64
	// Done, if set, is called when the task has finished with the records.
	Done func()
}

// Reader turns one input's bytes into records for a source step.
type Reader interface {
	// Prepare decodes a record and returns its timestamp. It changes no state.
	Prepare(r *record.Raw) (int64, error)
	// Deliver forwards the record last prepared.
	Deliver() error
}

// KeyDecoder is a [Reader] that can decode a key by itself.
type KeyDecoder interface {
	DecodeKey(data []byte) (any, error)
}

type boundReader struct {
	Reader
	step *Step
}

const unknownEnd = -1

// input is one partition that a task reads: its queue of fetched records, and its position.
// Only the goroutine that runs the task uses it. The first batch in the queue is never empty.
type input struct {
	topology.Input
	index   int
	readers []boundReader
	queue   []Batch
	// position is the first offset not yet processed; fetched, not yet queued.
	position, fetched, end int64
	// bound is the first offset not to be processed, and pastBound holds the batches from there on. RealEnd
	// is the furthest that the partition is known to go, whereas end and highWatermark stop at the bound.
	bound, realEnd int64
	pastBound      []Batch
	// held says that an order keeps the task from taking the input's records, which others still wait for.
	held bool
	// warmedTo is the first offset whose key the caches have not been told of.
	warmedTo int64
	// consumed says that position has moved since the last seal.
	consumed bool
	// settlement is nil unless a step decides which offset is committed.
	settlement *Settlement
	// time is the largest timestamp processed.
	time int64
	// prepared says that the readers hold the head record, dated headTime.
	prepared bool
	headTime int64
	// activeAt is the wall time of the last record; emptyAt, of the last
	// evidence that Kafka held no more.
	activeAt, emptyAt int64

	group *inputGroup
	// arrivals is nil in a task that has nothing to merge.
	arrivals *watermark.Arrivals
	// oldest is nil unless the records may be out of order, and a lookup depends on them.
	oldest *watermark.Oldest
	// writers is nil unless the input is an internal topic that needs a watermark.
	writers *writers
	// floor is the time that a partition of a user's topic has let pass while idle.
	floor int64
	// highWatermark is past end while a transaction is open. unstable holds, for each
	// high watermark that is yet to be fetched, a stamp from when it was observed.
	highWatermark int64
	unstable      watermark.Queue
	// maxWait is [watermark.Config.MaxWait], and wall points at the task's wall clock.
	maxWait int64
	wall    *int64
}

func (in *input) enqueue(batch Batch) {
	for i := 0; in.oldest != nil && i < len(batch.Records); i++ {
		in.oldest.Push(batch.Records[i].Offset, batch.Records[i].Time)
	}
	in.queue = append(in.queue, batch)
	in.fetched = batch.Next
	in.dropFinished()
}

func (in *input) lagging() bool { return in.end == unknownEnd || in.fetched < in.end }

// awaitsFetch reports whether the input's next record may be in Kafka, and is not yet here.
func (in *input) awaitsFetch() bool { return len(in.queue) == 0 && in.lagging() }

// atOpenTransaction reports whether all that is left to read lies behind the start of an open transaction.
func (in *input) atOpenTransaction() bool {
	return len(in.queue) == 0 && !in.lagging() && in.fetched < in.highWatermark
}

// drainedFor returns how long the input is known to have had no record to read.
func (in *input) drainedFor() int64 {
	if len(in.queue) > 0 || in.lagging() || in.cutShort() {
		return 0
	}
	return max(0, in.emptyAt-in.activeAt)
}

func (in *input) headArrival() watermark.Arrival { return in.arrivals.Of(in.head().Offset) }

// oldestToCome bounds the timestamps of the input's unprocessed records, among those that follow from what
// was in the application's input at a moment. WithHeld counts the results that upstream tasks hold back.
func (in *input) oldestToCome(moment watermark.Arrival, withHeld bool) int64 {
	switch {
	case len(in.queue) == 0:
		return in.oldestUnfetched(moment, withHeld)
	case in.oldest != nil:
		return min(in.oldest.From(in.position), in.oldestUnfetched(moment, withHeld))
	case in.prepared:
		return in.headTime
	default:
		return in.time
	}
}

// overdue reports whether a record that arrived at a moment has waited for as long as the user allows.
func (in *input) overdue(moment watermark.Arrival) bool {
	return in.maxWait > 0 && *in.wall-moment.Wall >= in.maxWait
}

func (in *input) oldestUnfetched(moment watermark.Arrival, withHeld bool) int64 {
	overdue := in.overdue(moment)
	if in.writers == nil {
		stable := in.fetched >= in.highWatermark || in.unstable.Advance(in.fetched).CaughtUp > moment.Stamp
		if stable || overdue {
			return watermark.Unbounded
		}
		return in.time
	}
	progress := in.writers.queue.At(in.fetched)
	oldest := in.writers.adopted.value
	if len(progress.Unreported) == 0 {
		oldest = max(oldest, progress.Watermark)
	}
	if in.group.Ordered {
		oldest = max(oldest, in.time)
	}
	switch {
	case progress.CaughtUp <= moment.Stamp:
		return oldest
	case withHeld && !overdue:
		return max(oldest, progress.Held)
	default:
		return watermark.Unbounded
	}
}

func (in *input) head() *record.Raw { return &in.queue[0].Records[0] }

// atWatermarkRecord does not ask whether the input needs watermarks: an earlier topology's may have.
func (in *input) atWatermarkRecord() bool {
	return watermark.IsRecord(in.head()) && in.Sources[0].Source.Repartition != nil
}

// pop moves past the head record.
func (in *input) pop() {
	in.position = in.head().Offset + 1
	in.prepared = false
	in.consumed = true
	in.queue[0].Records = in.queue[0].Records[1:]
	if len(in.queue[0].Records) == 0 {
		in.dropFinished()
	}
}

func (in *input) dropFinished() {
	for len(in.queue) > 0 && len(in.queue[0].Records) == 0 {
		batch := in.queue[0]
		in.queue[0] = Batch{}
		in.queue = in.queue[1:]
		in.consumed = in.consumed || in.position != batch.Next
		in.position = batch.Next
		if batch.Done != nil {
			batch.Done()
		}
	}
}

// prepare decodes the head record. With several readers, its time is the earliest of theirs.
func (in *input) prepare() (err error) {
	defer recoverInto(&err)
	for i := range in.readers {
		reader := &in.readers[i]
		reader.step.MarkActive()
		time, err := reader.Prepare(in.head())
		if err != nil {
			return err
		}
		if i == 0 || time < in.headTime {
			in.headTime = time
		}
	}
	in.prepared = true
	return nil
}

// forward passes the prepared record to the steps.
func (in *input) forward() (err error) {
	defer recoverInto(&err)
	for i := range in.readers {
		if err := in.readers[i].Deliver(); err != nil {
			return err
		}
	}
	return nil
}

// decodeKey returns a key for display, or nil. A bad key is the policy's business, when its record's turn comes.
func (in *input) decodeKey(data []byte) (key any) {
	decoder, ok := in.readers[0].Reader.(KeyDecoder)
	if !ok {
		return nil
	}
	err := Protect(func() (err error) {
		key, err = decoder.DecodeKey(data)
		return err
	})
	if err != nil {
		return nil
	}
	return key
}
