package watermark

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/orders"
)

// stopWhereCommitted orders a drain up to what the tasks of "orders" have committed, and has each poll find it caught up.
func (s *story) stopWhereCommitted(awaitIdle bool) {
	s.order = &orders.Order{Mode: orders.Drain, Bound: orders.Bound{}, AwaitIdle: awaitIdle}
	for i, p := range s.topics["orders"] {
		s.order.Bound[record.TopicPartition{Topic: "orders", Partition: int32(i)}] = p.Committed
	}
	s.drain = orders.Phase{Order: s.order.Token(), AtBound: true, State: 7}
}

func TestATaskAtItsBoundIsCaughtUpButNeitherIdleNorStalled(t *testing.T) {
	s := tell(t, oneHop)
	s.config.MaxWait = time.Minute
	s.restart()
	s.process("orders", 0, 500, nil)
	s.process("orders", 1, 100, nil)
	s.arrive("orders", 1, 5)
	s.poll()
	s.stopWhereCommitted(true)
	s.pollAfter(time.Hour)
	s.wantWatermark("by-shop", 100)
	equal(t, s.topic("by-shop").Progress.CaughtUp, s.last.Stamp)
	equal(t, s.topic("by-shop").Progress.QuietFor, 0)
	equal(t, s.last.Drain.State, 7)

	// When the bound goes, its records are waited for again, and its time at the bound is not held against it.
	atBound := s.last.Stamp
	s.order = nil
	s.pollAfter(time.Second)
	equal(t, s.topic("by-shop").Progress.CaughtUp, atBound)
	equal(t, len(s.last.Stalled), 0)
}

func TestATaskThatIsHeldHasNotStalled(t *testing.T) {
	s := tell(t, oneHop)
	s.config.MaxWait = time.Second
	s.restart()
	s.arrive("orders", 1, 5)
	s.poll()
	s.order = &orders.Order{Mode: orders.HoldInput}
	s.pollAfter(time.Minute)
	equal(t, len(s.last.Stalled), 0)
}

func TestADrainWaitsForAnEmptyPartitionToBeIdleOrNeverTakesItForThat(t *testing.T) {
	for awaitIdle, want := range map[bool]int64{true: 500, false: none} {
		s := tell(t, oneHop)
		s.process("orders", 0, 500, nil)
		s.stopWhereCommitted(awaitIdle)
		s.poll()
		equal(t, s.last.Drain.State == 0, awaitIdle)
		s.pollAfter(time.Second)
		equal(t, s.last.Drain.State, 7)
		s.wantWatermark("by-shop", want)
	}
}
