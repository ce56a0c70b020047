package task

import (
	"errors"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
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

type boundReader struct {
	Reader
	step *Step
}

const unknownEnd = -1

type input struct {
	topology.Input
	index   int
	readers []boundReader
	queue   []Batch
	// position is the first offset not yet processed; fetched, not yet queued.
	position, fetched, end int64
	// time is the largest timestamp processed.
	time int64
	// prepared says that the readers hold the head record, dated headTime.
	prepared bool
	headTime int64
	// activeAt is the wall time of the last record; emptyAt, of the last
	// evidence that Kafka held no more.
	activeAt, emptyAt int64
	// upstream is nil unless the input carries progress markers.
	upstream *upstream
}

func (t *Task) openInputs() {
	t.loaded = map[string]int64{}
	for i, spec := range t.config.Spec.Inputs {
		offset := t.config.Offsets[i]
		in := &input{Input: spec, index: i, position: offset.At, fetched: offset.At, end: unknownEnd, activeAt: t.wall}
		in.time = offsetmeta.MergeInto(offset.Metadata, t.loaded)
		t.streamTime = max(t.streamTime, in.time)
		t.inputs = append(t.inputs, in)
	}
}

// Enqueue adds records to an input, which is an index into the spec's inputs.
func (t *Task) Enqueue(index int, batch Batch) {
	in := t.inputs[index]
	if t.keySample != nil {
		t.keySample.add(index, batch.Records)
	}
	in.queue = append(in.queue, batch)
	in.fetched = batch.Next
	t.dropFinished(in)
}

// ObserveEnd tells the task where an input's readable records ended at the given
// wall time. Until it knows, the task treats the input as lagging.
func (t *Task) ObserveEnd(index int, end, at int64) {
	in := t.inputs[index]
	in.end = end
	if !in.lagging() {
		in.emptyAt = at
	}
}

func (in *input) lagging() bool { return in.end == unknownEnd || in.fetched < in.end }

func (in *input) head() *record.Raw { return &in.queue[0].Records[0] }

func (t *Task) dropFinished(in *input) {
	for len(in.queue) > 0 && len(in.queue[0].Records) == 0 {
		batch := in.queue[0]
		t.consumed = t.consumed || in.position != batch.Next
		in.queue[0], in.queue, in.position = Batch{}, in.queue[1:], batch.Next
		if batch.Done != nil {
			batch.Done()
		}
	}
}

// pop moves past an input's head record.
func (t *Task) pop(in *input) {
	in.position = in.head().Offset + 1
	in.prepared = false
	t.consumed = true
	in.queue[0].Records = in.queue[0].Records[1:]
	if len(in.queue[0].Records) == 0 {
		t.dropFinished(in)
	}
}

// processNext handles one record or marker. Inputs merge by timestamp, so an
// empty input that is known to lag holds up the others.
func (t *Task) processNext() (progressed bool, err error) {
	var next *input
	blocked := false
	for _, in := range t.inputs {
		switch {
		case len(in.queue) == 0:
			blocked = blocked || in.lagging() && !t.config.Spec.Subtopology.Global
			continue
		case in.prepared:
		case isMarker(in):
			return true, t.readMarker(in)
		default:
			if err := t.prepare(in); err != nil {
				return true, t.recordFailed(in, err, t.mark())
			}
		}
		if next == nil || in.headTime < next.headTime {
			next = in
		}
	}
	if next == nil || blocked {
		return false, nil
	}
	return true, t.deliver(next)
}

func (t *Task) prepare(in *input) (err error) {
	defer recoverInto(&err)
	raw := in.head()
	t.activeOffset.Store(raw.Offset)
	for i, reader := range in.readers {
		reader.step.MarkActive()
		time, err := reader.Prepare(raw)
		if err != nil {
			return err
		}
		if i == 0 || time < in.headTime {
			in.headTime = time
		}
	}
	in.prepared = true
	return t.config.Replay.verdict(in.index, raw.Offset)
}

func (t *Task) deliver(in *input) error {
	raw, before := in.head(), t.streamTime
	t.journal = t.journal[:0]
	mark := t.mark()
	t.current = in
	t.scope.Time = in.headTime
	t.streamTime = max(before, in.headTime)
	t.delivery = delivery{number: t.delivery.number + 1, start: mark}
	err := in.forward()
	t.current = nil
	if t.delivery.waitsFor != nil {
		t.streamTime = before
		return t.putBack(in)
	}
	if err != nil {
		t.streamTime = before
		return t.recordFailed(in, err, mark)
	}
	if t.scope.UnrecoverableWrites != mark.touched {
		t.storedInput += len(raw.Value)
	}
	in.time = max(in.time, in.headTime)
	in.activeAt = t.wall
	t.attempts[recordWork] = 0
	t.unsettled = len(t.timeHooks) > 0
	t.processed++
	t.pop(in)
	return nil
}

func (in *input) forward() (err error) {
	defer recoverInto(&err)
	for _, reader := range in.readers {
		if err := reader.Deliver(); err != nil {
			return err
		}
	}
	return nil
}

// Refusal is an error from a Reader for a record that is well formed but not
// wanted. It never stops the task: the record is counted, and dead-lettered if
// the decode policy names a topic.
type Refusal struct {
	Reason string
	Err    error
}

func (r *Refusal) Error() string { return r.Reason + ": " + r.Err.Error() }

func asRefusal(err error) *Refusal {
	refusal, _ := errors.AsType[*Refusal](err)
	return refusal
}
