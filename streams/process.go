package streams

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/process"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
)

// Processor handles the records of one task, one at a time, null keys and
// tombstones included.
//
// When a call fails, its writes to stores, its timers and its results are all
// undone, but the processor's own variables are not. After a failure or a
// rebalance the processor may also be made anew, and be given records again. So
// keep in a store whatever decides a result.
type Processor[K, V any] func(ctx context.Context, r Record[K, V]) error

// ProcessorContext is a processor's place in one task. K and V are the types of
// its results. Use it only while the processor is being made or called, and on
// that goroutine.
type ProcessorContext[K, V any] struct {
	runner  *process.Runner
	forward func(record.Record[K, V]) error
}

// Process runs a processor, which may keep state and forward any records at any
// time. Each task calls start to make its own; an error from it stops the
// application. Connect stores, timers and tables with [Stores]. A processor with
// event-time timers also takes [IdleTimeout].
//
// If the processor has any but global tables, and the stream's keys have changed,
// the stream first goes through <application>-<name>-repartition. The result
// counts as having new keys, so prefer [Stream.ProcessValues] where keys stay.
func (s Stream[K, V]) Process[K2, V2 any](
	name string, start func(*ProcessorContext[K2, V2]) (Processor[K, V], error), options ...StepOption,
) Stream[K2, V2] {
	step := s.s.Builder.Step("process", name, stepOptions(options)).Uses(start)
	return Stream[K2, V2]{process.ChangeKeys(step, s.s, startProcessor(start))}
}

// ProcessValues is like [Stream.Process], but each result gets the key of the
// record or timer in hand, whatever key is passed to Forward. So it causes no
// repartition downstream. A punctuation has no key, and cannot forward.
func (s Stream[K, V]) ProcessValues[V2 any](
	name string, start func(*ProcessorContext[K, V2]) (Processor[K, V], error), options ...StepOption,
) Stream[K, V2] {
	step := s.s.Builder.Step("process-values", name, stepOptions(options)).Uses(start)
	return Stream[K, V2]{process.KeepKeys(step, s.s, startProcessor(start))}
}

func startProcessor[K, V, K2, V2 any](start func(*ProcessorContext[K2, V2]) (Processor[K, V], error)) process.Start[K, V, K2, V2] {
	return func(runner *process.Runner, forward func(record.Record[K2, V2]) error) (func(record.Record[K, V]) error, error) {
		processor, err := start(&ProcessorContext[K2, V2]{runner: runner, forward: forward})
		if err == nil && processor == nil {
			err = errors.New("its function returned a nil Processor: return one")
		}
		return handlerOf(runner, processor), err
	}
}

//go:noinline
func handlerOf[K, V any](runner *process.Runner, processor Processor[K, V]) func(record.Record[K, V]) error {
	return func(r record.Record[K, V]) error { return processor(runner.Step.Context(), publicRecord(r)) }
}

// Forward sends a record downstream, and returns when the task's steps have handled
// it. The zero time means that of the record, timer or punctuation in hand. If it
// fails, so does the call in hand, whatever that returns.
func (p *ProcessorContext[K, V]) Forward(r Record[K, V]) error {
	return p.forward(flowRecord(r, p.runner.Step.Scope().Time))
}

// Origin is the place of an input record in Kafka.
type Origin struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Origin returns the place of the input record that led to the record in hand.
// There is none in a punctuation or a timer, nor for what an upstream step of the
// task held back, such as a table's update at a commit.
func (p *ProcessorContext[K, V]) Origin() (Origin, bool) {
	from, offset, ok := p.runner.Origin()
	if !ok {
		return Origin{}, false
	}
	return Origin{Topic: from.Topic, Partition: from.Partition, Offset: offset}, true
}

// Partition returns the partition number of the processor's task.
func (p *ProcessorContext[K, V]) Partition() int32 { return p.runner.Step.TaskPartition() }

// StreamTime returns the largest timestamp of the task's input so far, or the zero
// time before its first record.
func (p *ProcessorContext[K, V]) StreamTime() time.Time {
	return timeOrZero(p.runner.Step.StreamTime())
}

// Watermark returns the processor's clock, by which its event-time timers fire: no
// older record is still to come, apart from the input's own disorder. It is the largest
// timestamp seen, held back while upstream may still send older records. It never goes
// back, even in a restart, and is the zero time at first.
//
// A processor with no event-time timers needs [TrackWatermark]. Without it, this call stops the application.
func (p *ProcessorContext[K, V]) Watermark() time.Time { return timeOrZero(p.runner.Watermark()) }

// TrackWatermark lets a processor that has no event-time timers call [ProcessorContext.Watermark].
func TrackWatermark() StepOption { return StepOption(process.TrackWatermark.Is(true)) }

func timeOrZero(millis int64) time.Time {
	if millis == record.NoTime {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// Now returns the wall clock, which in a test is the driver's.
func (p *ProcessorContext[K, V]) Now() time.Time { return time.UnixMilli(p.runner.Step.Now()).UTC() }

// OnClose runs release when the task is closed or taken away. It must not use
// stores, forward or block. Call OnClose while the processor is being made.
func (p *ProcessorContext[K, V]) OnClose(release func()) {
	if p.runner.Starting("OnClose") {
		p.runner.OnClose(release)
	}
}

// TimeDomain is the kind of time that a punctuation, a timer or a [TTL] follows.
type TimeDomain int

// The kinds of time.
const (
	// EventTime is moved by the timestamps of records, and stands still without them.
	EventTime = TimeDomain(timequeue.EventTime)
	// WallClock is the time of the machine that runs the task.
	WallClock = TimeDomain(timequeue.WallClock)
)

// Punctuate calls f at intervals, between records, with the current time. Calls
// that were missed collapse into one, and the schedule survives restarts. Call
// Punctuate while the processor is being made.
//
// With [EventTime] it follows [ProcessorContext.StreamTime]: f is called after the
// first record, and then after each that reaches a new multiple of the interval.
// With [WallClock] the first call comes one interval after the task first starts.
func (p *ProcessorContext[K, V]) Punctuate(interval time.Duration, domain TimeDomain, f func(ctx context.Context, now time.Time) error) {
	p.PunctuateFrom(time.Time{}, interval, domain, f)
}

// PunctuateFrom is like [ProcessorContext.Punctuate], but calls are due at start
// and at whole intervals after it, such as each midnight. Those before the task
// first starts are left out.
func (p *ProcessorContext[K, V]) PunctuateFrom(
	start time.Time, interval time.Duration, domain TimeDomain, f func(ctx context.Context, now time.Time) error,
) {
	if f == nil {
		_ = p.runner.Fail(errors.New("a punctuation's function is nil: pass one"))
		return
	}
	ctx := p.runner.Step.Context()
	p.runner.Punctuate(timequeue.Domain(domain), start, interval, func(now int64) error { return f(ctx, time.UnixMilli(now).UTC()) })
}
