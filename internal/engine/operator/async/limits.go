package async

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/topology"
)

// The settings of an asynchronous step.
const (
	Concurrency operator.Setting[int]           = "Concurrency"
	MaxPending  operator.Setting[int]           = "MaxPending"
	CallTimeout operator.Setting[time.Duration] = "CallTimeout"
	// CallRetries has only Retries and Backoff set.
	CallRetries operator.Setting[topology.Policy] = "CallRetries"
)

// The settings of a step that calls in batches.
const (
	BatchSize   operator.Setting[int]           = "BatchSize"
	BatchBytes  operator.Setting[int]           = "BatchBytes"
	BatchLinger operator.Setting[time.Duration] = "BatchLinger"
)

const (
	defaultConcurrency = 16
	maxConcurrency     = 10_000
	defaultPending     = 1000
	mostPending        = 100_000
	maxPendingBytes    = 16 << 20
	defaultTimeout     = 30 * time.Second

	defaultBatchSize  = 100
	defaultBatchBytes = 1 << 20
	defaultLinger     = 10 * time.Millisecond
)

// limits are a step's options, settled.
type limits struct {
	concurrency, retries, maxPending int
	timeout, backoff                 time.Duration
	batch                            batchLimits
}

// batchLimits bound the records of one call, and their wait for others.
type batchLimits struct {
	records, bytes int
	linger         time.Duration
}

// Bounded returns a count that a step was given, or else the fallback. One outside 1 to most fails the step.
func Bounded(step *operator.Step, setting operator.Setting[int], fallback, most int) int {
	value, set := setting.Get(step)
	if !set {
		return fallback
	}
	if value < 1 || value > most {
		step.Fail("%s is %d: use 1 to %d", setting, value, most)
	}
	return value
}

func batchLimitsOf(step *operator.Step) batchLimits {
	l := batchLimits{
		records: Bounded(step, BatchSize, defaultBatchSize, mostPending),
		bytes:   Bounded(step, BatchBytes, defaultBatchBytes, maxPendingBytes),
		linger:  defaultLinger,
	}
	if linger, set := BatchLinger.Get(step); set {
		window.Millis(step, "BatchLinger", linger, 0)
		l.linger = linger
	}
	return l
}

func limitsOf(step *operator.Step, batch batchLimits) limits {
	l := limits{concurrency: Bounded(step, Concurrency, defaultConcurrency, maxConcurrency), timeout: defaultTimeout, batch: batch}
	if timeout, set := CallTimeout.Get(step); set {
		l.timeout = timeout
		if timeout < time.Millisecond {
			step.Fail("CallTimeout is %v: use at least a millisecond", timeout)
		}
	}
	policy, set := CallRetries.Get(step)
	if !set {
		policy = step.Builder.Policies.Process
	} else if policy.Retries < 0 || policy.Backoff < 0 {
		step.Fail("CallRetries(%d, %v): neither can be negative", policy.Retries, policy.Backoff)
	}
	l.retries = policy.Retries
	l.backoff = policy.Backoff
	// By default the next calls' records can gather while the present ones run.
	roomy := min(max(defaultPending, 2*l.concurrency*batch.records), mostPending)
	l.maxPending = Bounded(step, MaxPending, roomy, mostPending)
	if l.maxPending >= 1 && l.maxPending < batch.records && batch.records <= mostPending {
		step.Fail("MaxPending is %d, so no batch could reach the BatchSize of %d: raise the one or lower the other",
			l.maxPending, batch.records)
	}
	return l
}
