package external

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/serde"
)

const (
	// checkInterval is how often an idle sink is asked to confirm its position, so that a restored backup is noticed.
	checkInterval = 10 * time.Second
	// fillWait is how long a batch may wait, beyond BatchLinger, for records that Kafka is known to hold.
	fillWait = 50 * time.Millisecond
	// longestBackoff keeps a sink that has come back from waiting long.
	longestBackoff = 5 * time.Second
	// hangMargin is how long after its timeout a call is reported as hanging.
	hangMargin = time.Second
)

// phase says what a feed does next.
type phase int

const (
	// opening asks the sink for its position. No record is read meanwhile, so the task does not count as drained.
	opening phase = iota
	writing
	// rewinding waits for the sink's offset to be committed, and then restarts the task.
	rewinding
)

// feed is one task's step. Only the task's goroutine uses it. Times are of the wall clock, in milliseconds.
type feed struct {
	*spec
	step    *task.Step
	input   *task.Settlement
	stats   *taskstats.SinkReporter
	session *session
	queue   queue
	sizer   sizer
	phase   phase

	// call is nil between calls. sent is what it writes, and hangsAt when it is overdue.
	call    *call
	sent    sentBatch
	hangsAt int64

	// outages counts failed calls since the last write, and retries those of the record that is refused alone.
	outages, retries int
	// No call starts before retryAt. A write is due at checkAt, even if it is empty.
	retryAt, checkAt int64
	// waitingSince is when the oldest record that is in no call arrived, if waiting is set.
	waitingSince int64
	waiting      bool
	tickAsked    bool
	timer        *time.Timer
	// end is the session's, as of the last call to return. purged is the last offset allowed to the purger.
	end, purged int64
}

// sentBatch is what a feed must know of a write when that has returned.
type sentBatch struct {
	records int
	// first is the offset of the first record.
	first int64
	lost  int64
}

func start(s *task.Step, spec *spec) error {
	f := &feed{spec: spec, step: s, input: s.SettleInput(), stats: s.SinkStats(), sizer: newSizer(spec.batchRecords)}
	f.queue = queue{
		records: spec.sink.NewRecords(), failures: map[int64]failure{},
		keepsBytes: f.input.Policy(task.StageDecode).DeadLetter != "" || f.input.Policy(task.StageProduce).DeadLetter != "",
	}
	f.session = &session{
		spec: spec, topics: s.SinkTopics(), input: f.input.Partition(),
		admission: admission{spec: spec, topics: s.SinkTopics(), topic: s.Node.Source.Repartition, fenced: map[Partition]bool{}},
		partition: Partition{Application: s.Layout().App, Name: s.Node.Name, Partition: s.TaskPartition()},
	}
	s.Calls(f.activeCalls)
	s.Read(func(record.TopicPartition) task.Reader {
		return &reader{feed: f, codec: spec.codec(s), decoded: record.Ref{Key: spec.records.Key.New(), Value: spec.records.Value.New()}}
	})
	s.PauseWhile(f.full)
	s.OnTick(f.tick)
	s.OnClose(f.close)
	s.Wake()
	return nil
}

func (f *feed) activeCalls() int {
	if f.call == nil {
		return 0
	}
	return 1
}

// full leaves room for one batch to be written while the next is read.
func (f *feed) full() bool {
	return f.phase != writing || f.queue.len() >= 2*f.batchRecords || f.queue.bytes() >= 2*f.batchBytes
}

func (f *feed) close() {
	if f.timer != nil {
		f.timer.Stop()
	}
	f.stats.Close()
	closeAfter(f.call, f.session)
}

func (f *feed) noteArrival() {
	if !f.waiting {
		f.waiting = true
		f.waitingSince = f.step.Wall()
	}
	if f.call == nil && !f.tickAsked {
		f.tickAsked = true
		f.step.Wake()
	}
}

// wakeAt asks for a tick at a time that is still to come. It replaces any earlier request.
func (f *feed) wakeAt(at int64) {
	wait := time.Duration(at-f.step.Wall()) * time.Millisecond
	if f.timer == nil {
		f.timer = time.AfterFunc(wait, f.step.Wake)
	} else {
		f.timer.Reset(wait)
	}
}

// tick takes in the call that has returned, and starts the next. Each of its errors ends the task, so nothing is undone.
func (f *feed) tick() error {
	f.tickAsked = false
	if f.call != nil && !f.call.returned() {
		f.reportHang()
		return nil
	}
	if f.step.Context().Err() != nil {
		return nil // A call's error is that of the task's own end, and its successor asks the sink what was stored.
	}
	if f.call != nil {
		if err := f.finishCall(); err != nil {
			return fatal.Mark(err)
		}
	}
	if f.phase == writing {
		if err := f.settle(); err != nil {
			return err
		}
		f.allowPurge()
	}
	switch {
	case f.phase == rewinding && f.input.Committed() == f.input.Settled():
		reason := fmt.Errorf("sink %q has gone back to offset %d of %s, as after a restore from a backup, and is fed again from there",
			f.step.Node.Name, f.session.offset, f.input.Partition())
		f.reportFailure(0, reason)
		return f.input.Restart(reason)
	case f.phase == rewinding:
	case f.step.Wall() < f.retryAt:
		f.wakeAt(f.retryAt)
	case f.phase == opening:
		f.startCall(f.session.open)
	default:
		return f.writeIfDue()
	}
	return nil
}

// Calls.

func (f *feed) startCall(work func(context.Context) error) {
	f.hangsAt = f.step.Wall() + (f.timeout + hangMargin).Milliseconds()
	f.call = startCall(f.step, f.timeout, work)
}

// reportHang tells of a sink that ignores its context. Its partition waits, since more calls would only hang too.
func (f *feed) reportHang() {
	if f.step.Wall() < f.hangsAt {
		return
	}
	f.hangsAt = f.step.Wall() + (f.timeout + hangMargin).Milliseconds()
	f.reportFailure(0, fmt.Errorf("the sink has not returned, though its CallTimeout of %v has ended its context", f.timeout))
}

func (f *feed) reportFailure(wait time.Duration, err error) {
	f.stats.Failed(err, time.UnixMilli(f.step.Wall()).UTC(), max(f.end-f.input.Settled(), 0))
	f.step.WillRetry(f.input.Settled(), wait, err)
}

func (f *feed) retryAfter(wait time.Duration, err error) {
	f.retryAt = f.step.Wall() + wait.Milliseconds()
	f.reportFailure(wait, err)
}

func (f *feed) finishCall() error {
	c := f.call
	f.call = nil
	f.end = f.session.end
	switch {
	case serde.IsRetryable(c.err):
		if c.timedOut && f.phase == writing {
			f.sizer.timedOut(f.sent.records)
		}
		f.phase = opening
		f.retryAfter(min(task.Backoff(0, true, f.outages), longestBackoff), c.err)
		f.outages++
	case c.err == nil && f.phase == opening:
		f.opened()
	case c.err == nil:
		f.written()
	case f.phase == opening:
		return fmt.Errorf("open the sink: %w", c.err)
	case IsRefused(c.err) && f.sent.records > 0:
		f.refused(c.err)
	default:
		return fmt.Errorf("write to the sink from offset %d of %s: %w", f.session.offset, f.input.Partition(), c.err)
	}
	return nil
}

func (f *feed) opened() {
	f.phase = writing
	f.checkAt = f.step.Wall() + checkInterval.Milliseconds()
	if f.outages > 0 {
		f.checkAt = 0 // Only a write shows that the outage is over.
	}
	if resume := f.session.offset + f.session.lost; resume < f.input.Settled() {
		// Nothing is written until Kafka has this offset. The group's would otherwise be past a new
		// refusal, which would then look as if its dead letter had been committed.
		f.phase = rewinding
		f.input.Settle(resume)
	}
}

func (f *feed) written() {
	f.outages = 0
	f.retries = 0
	f.checkAt = f.step.Wall() + checkInterval.Milliseconds()
	f.sizer.written(f.sent.records)
	f.stats.Wrote(f.sent.records)
	if f.sent.lost > 0 {
		f.step.Dropped("deleted before it was read").Add(f.sent.lost)
	}
}

func (f *feed) refused(cause error) {
	policy := f.input.Policy(task.StageProduce)
	f.sizer.refused(f.sent.records)
	switch {
	case f.sent.records > 1:
	case f.retries < policy.Retries:
		f.retryAfter(task.Backoff(policy.Backoff, false, f.retries), cause)
		f.retries++
	default:
		f.retries = 0
		f.sizer.gaveUp()
		f.queue.failures[f.sent.first] = failure{stage: task.StageProduce, cause: cause}
	}
}

// Settling.

// settle moves the task's offset over the records that the sink has passed, and sends the dead letters among them.
func (f *feed) settle() error {
	to := min(f.session.offset, f.input.Read())
	if to <= f.input.Settled() {
		return nil
	}
	for _, r := range f.session.checkpoint.Refused {
		if r.Offset < f.input.Settled() || r.Offset >= to {
			continue
		}
		why, known := f.queue.failures[r.Offset]
		if !known { // Another owner of the task met the refusal.
			why = failure{stage: r.Stage, cause: errors.New(r.Cause)}
		}
		if err := f.giveUp(r.Offset, why); err != nil {
			return err
		}
		f.input.Settle(r.Offset + 1)
	}
	f.queue.dropBefore(to)
	f.input.Settle(to)
	return nil
}

func (f *feed) giveUp(offset int64, why failure) error {
	raw, found := f.queue.raw(offset)
	if !found {
		return fatal.Mark(fmt.Errorf("the sink's checkpoint lists offset %d of %s as refused, and no record is there: "+
			"reset the application", offset, f.input.Partition()))
	}
	return f.input.GiveUp(why.stage, why.cause, raw, f.changes)
}

func (f *feed) allowPurge() {
	before := min(f.session.checkpoint.purgeable(f.step.Wall(), f.retention), f.input.Committed())
	if before > f.purged {
		f.purged = before
		f.step.SinkTopics().AllowPurge(f.input.Partition(), before)
	}
}

// Writing.

// writeIfDue starts the next write: the failed records at the front of the queue are left out, and the run after them is sent.
func (f *feed) writeIfDue() error {
	now, q := f.step.Wall(), &f.queue
	if f.input.Read() < f.session.offset+f.session.lost {
		return nil // The task is still passing over what the sink has.
	}
	next := f.session.checkpoint.withoutLettersBefore(f.input.Committed())
	from := 0
	for ; from < q.len() && len(next.Refused) < mostRefusals; from++ {
		why, failed := q.failures[q.offsets[from]]
		if !failed {
			break
		}
		if !f.input.Policy(why.stage).Skip {
			if from == 0 {
				return f.giveUp(q.offsets[0], why)
			}
			break
		}
		next.Refused = append(next.Refused, newRefusal(q.offsets[from], why.stage, why.cause))
	}
	to := q.batchEnd(from, f.sizer.next(), f.batchBytes)
	if to == 0 && q.len() > 0 {
		return nil // The list of refusals is full, until Kafka has committed their dead letters.
	}
	if dueAt := f.dueAt(to); now < dueAt {
		f.wakeAt(dueAt)
		return nil
	}
	batch := Batch{Records: q.records.Slice(from, to), Offsets: q.offsets[from:to:to], Next: Position{Offset: f.input.Read()}}
	f.waiting = to < q.len()
	if f.waiting {
		batch.Next.Offset = q.offsets[to]
	}
	f.sent = sentBatch{records: to - from, lost: f.session.lost}
	if to > from {
		f.sent.first = q.offsets[from]
	}
	next = next.marked(mark{Offset: f.session.offset, Time: now}, f.retention)
	session := f.session
	f.startCall(func(ctx context.Context) error { return session.write(ctx, batch, next) })
	return nil
}

// dueAt returns when a batch that takes so many of the queue's records is to be written.
func (f *feed) dueAt(taken int) int64 {
	full := taken < f.queue.len() || taken >= f.sizer.next() || f.queue.bytes() >= f.batchBytes
	switch {
	case taken == 0 && f.input.Read() == f.session.offset:
		return f.checkAt
	case taken == 0 || full || !f.waiting: // The batch only passes transaction markers, cannot grow, or has waited once.
		return 0
	case f.input.CaughtUp():
		return f.waitingSince + f.linger.Milliseconds()
	default:
		return f.waitingSince + (f.linger + fillWait).Milliseconds()
	}
}
