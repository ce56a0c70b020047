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
	// consumed says that position has moved since the last seal.
	consumed bool
	// time is the largest timestamp processed.
	time int64
	// prepared says that the readers hold the head record, dated headTime.
	prepared bool
	headTime int64
	// activeAt is the wall time of the last record; emptyAt, of the last
	// evidence that Kafka held no more.
	activeAt, emptyAt int64
	// upstream is nil unless the input carries watermark records.
	upstream *upstream
}

func (in *input) enqueue(batch Batch) {
	in.queue = append(in.queue, batch)
	in.fetched = batch.Next
	in.dropFinished()
}

func (in *input) lagging() bool { return in.end == unknownEnd || in.fetched < in.end }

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
	for i, reader := range in.readers {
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
	for _, reader := range in.readers {
		if err := reader.Deliver(); err != nil {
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
