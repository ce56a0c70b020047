package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/engine/operator/async"
	"github.com/millrace/millrace/internal/topology"
)

// MapValuesAsync is [Stream.TryMapValues] for slow calls. Each task runs many at
// once, but those of one key one after another, so results keep their order within
// a key and not between keys. A result has its input's key, time and headers.
//
// Records wait in the named store, so an unfinished call holds up neither a commit
// nor a rebalance, though it keeps windows downstream open. Each result is committed
// exactly once. The call itself is made again after a crash, an abort or a
// rebalance, and its context ends when it times out or the task is taken away.
//
// A result that holds pointers is forwarded as a copy, so that a retry downstream
// starts from an untouched one. Its type needs a Clone method, or a serde: the
// input's if it has the same type, or else one given to [Builder.Use].
//
// A call that still fails after its retries meets the policy of [OnProcessError].
// The step takes [Concurrency], [MaxPending], [CallTimeout] and [CallRetries], and
// [KeySerde] and [ValueSerde] for the waiting records.
func (s Stream[K, V]) MapValuesAsync[V2 any](name string, f func(context.Context, K, V) (V2, error), options ...StepOption) Stream[K, V2] {
	return Stream[K, V2]{async.MapValues(s.s.Builder.Step("map-values-async", name, stepOptions(options)).Uses(f), s.s, f)}
}

// Concurrency sets how many calls an asynchronous step runs at once in each task.
// The default is 16.
func Concurrency(calls int) StepOption { return StepOption(async.Concurrency.Is(calls)) }

// MaxPending sets how many records may wait in an asynchronous step before its task
// stops taking input, as it also does at 16 MiB of them. The default is 1000, or
// twice the [Concurrency] times the [BatchSize] if that is more, up to 100,000.
func MaxPending(records int) StepOption { return StepOption(async.MaxPending.Is(records)) }

// CallTimeout sets how long each try of an asynchronous call may take. The default
// is 30 seconds. A function that goes on after its context ends has failed all the
// same, but counts towards the [Concurrency] until it returns.
func CallTimeout(limit time.Duration) StepOption { return StepOption(async.CallTimeout.Is(limit)) }

// CallRetries sets how often a failed asynchronous call is tried again. The wait
// starts at backoff and doubles up to 30 seconds, and other keys carry on meanwhile.
// The default is what the policy of [OnProcessError] has.
func CallRetries(retries int, backoff time.Duration) StepOption {
	return StepOption(async.CallRetries.Is(topology.Policy{Retries: retries, Backoff: backoff}))
}
