package streams

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/runtime"
)

// StopAtEnd makes the run a bounded one. [App.Run] processes the records that the input topics hold when it
// starts, finishes all that follows from them, commits and returns nil. The next run goes on from there.
// If its context ends sooner, Run returns an error.
//
// Windows that are still open stay open, unless [CloseWindowsAtStop] is given too. All instances of the
// group need the same options, and stop together. Of several options that set a bound, the last counts.
func StopAtEnd() Option {
	return setting(func(c *config) { c.Until = &runtime.Until{} })
}

// StopAtTime is [StopAtEnd], but stops each partition before its first record whose Kafka timestamp is at or
// after a time, which must not be in the future. A partition with no such record stops at its end.
func StopAtTime(at time.Time) Option {
	var err error
	if at.UnixMilli() < 0 || at.After(time.Now()) {
		err = fmt.Errorf("StopAtTime is %s: use a time between 1970 and now, or StopAtEnd", at.Format(time.RFC3339))
	}
	return checked(err, func(c *config) { c.Until = &runtime.Until{Time: at} })
}

// StopAtOffsets is [StopAtEnd], but stops the given partitions, by topic and number, before the given offsets.
// It waits for records that have yet to be written. The other partitions stop at their ends.
func StopAtOffsets(offsets map[string]map[int32]int64) Option {
	bound := orders.Bound{}
	var errs []error
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			tp := record.TopicPartition{Topic: topic, Partition: partition}
			bound[tp] = offset
			if partition < 0 || offset < 0 {
				errs = append(errs, fmt.Errorf("StopAtOffsets has offset %d for %s: use no negative number", offset, tp))
			}
		}
	}
	if len(bound) == 0 {
		errs = append(errs, errors.New("StopAtOffsets was given no offset: give some, or use StopAtEnd"))
	}
	return checked(errors.Join(errs...), func(c *config) { c.Until = &runtime.Until{Offsets: bound} })
}

// CloseWindowsAtStop has a bounded run release all that waits for a later event time, as if no record would ever
// follow: final windows, suppressed rows, a join's unmatched and waiting records, sorted records and event-time
// timers. The windows stay closed, so records that a later run finds for them are late.
func CloseWindowsAtStop() Option {
	return setting(func(c *config) { c.CloseAtStop = true })
}

// BoundStatus is how far a bounded run has come, in all its instances together.
type BoundStatus struct {
	// Until is "end", a time, or offsets, as the run command's --until takes them.
	Until string
	// Offsets holds, by topic and partition, the first offset that is not processed. It is empty until the run
	// has found them, and leaves out a topic that the topology also writes, which is read to its end.
	Offsets map[string]map[int32]int64
	// InputLeft counts the offsets before the bound that are yet to be committed, and InternalLeft those in internal topics.
	InputLeft, InternalLeft int64
	// WaitsFor says, for people, what keeps the run from stopping.
	WaitsFor string
	// Drained is true once the run has reached its bound and finished all that follows from it.
	// It stays false if Run ends for any other reason.
	Drained bool
}

func boundStatus(core *runtime.BoundStatus) *BoundStatus {
	if core == nil {
		return nil
	}
	status := &BoundStatus{
		Until: core.Until, Offsets: map[string]map[int32]int64{},
		InputLeft: core.InputLeft, InternalLeft: core.InternalLeft, WaitsFor: core.WaitsFor, Drained: core.Drained,
	}
	for tp, offset := range core.Bound {
		if offset == orders.NoBound {
			continue
		}
		if status.Offsets[tp.Topic] == nil {
			status.Offsets[tp.Topic] = map[int32]int64{}
		}
		status.Offsets[tp.Topic][tp.Partition] = offset
	}
	return status
}
