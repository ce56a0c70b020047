package streams

import (
	"errors"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/process"
)

// CoProcess is [Stream.Process] for two streams with values of different types. Start
// returns a processor for this stream's records and one for the other's, which share
// the context, the stores and the timers. The task merges the streams by timestamp.
//
// Equal keys of both reach one task, as in [Stream.Join]. A stream whose keys have
// changed goes through <application>-<name>-left-repartition or -right-repartition.
func (s Stream[K, V]) CoProcess[R, K2, V2 any](
	name string, other Stream[K, R], start func(*ProcessorContext[K2, V2]) (Processor[K, V], Processor[K, R], error), options ...StepOption,
) Stream[K2, V2] {
	step := s.s.Builder.Step("co-process", name, stepOptions(options)).Uses(start)
	return Stream[K2, V2]{process.ChangeKeysOfPair(step, s.s, other.s, startProcessors(start))}
}

// CoProcessValues is like [Stream.CoProcess], but keeps keys as [Stream.ProcessValues] does.
func (s Stream[K, V]) CoProcessValues[R, V2 any](
	name string, other Stream[K, R], start func(*ProcessorContext[K, V2]) (Processor[K, V], Processor[K, R], error), options ...StepOption,
) Stream[K, V2] {
	step := s.s.Builder.Step("co-process-values", name, stepOptions(options)).Uses(start)
	return Stream[K, V2]{process.KeepKeysOfPair(step, s.s, other.s, startProcessors(start))}
}

//go:noinline
func startProcessors[K, L, R, K2, V2 any](
	start func(*ProcessorContext[K2, V2]) (Processor[K, L], Processor[K, R], error),
) process.StartPair[K, L, R, K2, V2] {
	return func(runner *process.Runner, forward func(record.Record[K2, V2]) error) (
		func(record.Record[K, L]) error, func(record.Record[K, R]) error, error,
	) {
		left, right, err := start(&ProcessorContext[K2, V2]{runner: runner, forward: forward})
		if err == nil && (left == nil || right == nil) {
			err = errors.New("its function returned a nil Processor: return one for each stream")
		}
		return handlerOf(runner, left), handlerOf(runner, right), err
	}
}
