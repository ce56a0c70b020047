package streams

import (
	"time"

	"github.com/millrace/millrace/internal/runtime"
)

// SinkStatus is one instance's part in feeding a [Sink]. Refused records are in [Status].Counts.
type SinkStatus struct {
	// Name is that of the step.
	Name string
	// Lag is the number of offsets that the sink has yet to store, in the partitions that this instance feeds.
	Lag int64
	// Records and Batches count what the sink has confirmed. A batch whose reply was lost is in neither.
	Records, Batches int64
	// Retries counts the calls that failed and were made again.
	Retries int64
	// Failing is the number of partitions that have not been written since their last failure.
	Failing int
	// LastError is the latest failure that was retried, and LastErrorAt its time. They stay after it has passed.
	LastError   string
	LastErrorAt time.Time
}

func sinkStatuses(sinks []runtime.SinkStatus) (statuses []SinkStatus) {
	for _, s := range sinks {
		statuses = append(statuses, SinkStatus{
			Name: s.Name, Lag: s.Lag, Records: s.Records, Batches: s.Batches, Retries: s.Retries,
			Failing: s.Failing, LastError: s.LastError, LastErrorAt: s.LastErrorAt,
		})
	}
	return statuses
}
