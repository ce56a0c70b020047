package external

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/async"
)

// The settings that only sinks have.
const (
	Retention     operator.Setting[time.Duration] = "SinkRetention"
	AcceptRepeats operator.Setting[bool]          = "AcceptRepeats"
)

const (
	defaultBatchRecords = 10_000
	mostBatchRecords    = 100_000
	defaultBatchBytes   = 1 << 20
	mostBatchBytes      = 16 << 20
	defaultTimeout      = 30 * time.Second
	defaultRetention    = 24 * time.Hour
)

// settings are a step's options, settled.
type settings struct {
	batchRecords, batchBytes   int
	linger, timeout, retention time.Duration
	acceptRepeats, skipLost    bool
}

func settingsOf(step *operator.Step) settings {
	return settings{
		batchRecords:  async.Bounded(step, async.BatchSize, defaultBatchRecords, mostBatchRecords),
		batchBytes:    async.Bounded(step, async.BatchBytes, defaultBatchBytes, mostBatchBytes),
		linger:        duration(step, async.BatchLinger, 0, 0),
		timeout:       duration(step, async.CallTimeout, defaultTimeout, time.Millisecond),
		retention:     duration(step, Retention, defaultRetention, 0),
		acceptRepeats: AcceptRepeats.Of(step),
		// The topic's source does not get this option. After a truncation it would read on from the
		// cut, where the sink's position would hide the new records.
		skipLost: operator.SkipLostInput.Of(step),
	}
}

func duration(step *operator.Step, setting operator.Setting[time.Duration], fallback, least time.Duration) time.Duration {
	value, set := setting.Get(step)
	if !set {
		return fallback
	}
	if value < least {
		step.Fail("%s is %v: use at least %v", setting, value, least)
	}
	return value
}
