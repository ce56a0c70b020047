package watermark

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
)

// oneHop is orders ─▶ by-shop ─▶ windows.
func oneHop(p *pipeline) { p.finalWindows("sales", p.repartition("by-shop", p.source("orders"))) }

// twoHops is orders ─▶ by-shop ─▶ by-region ─▶ windows.
func twoHops(p *pipeline) {
	p.finalWindows("sales", p.repartition("by-region", p.repartition("by-shop", p.source("orders"))))
}

// windowsTwice is orders ─▶ windows ─▶ by-shop ─▶ windows.
func windowsTwice(p *pipeline) {
	p.finalWindows("hours", p.repartition("by-shop", p.finalWindows("minutes", p.source("orders"))))
}

func holding(oldest, pending int64) numbers {
	return numbers{"by-shop:watermark-held": oldest, "by-shop:watermark-pending": pending}
}

func TestTheSlowestWriterSetsTheWatermark(t *testing.T) {
	s := tell(t, oneHop)
	s.arrive("orders", 0, 10)
	s.arrive("orders", 1, 10)

	s.commit("orders", 0, 10, 900, nil)
	s.poll()
	s.wantWatermark("by-shop", none)
	equal(t, names(s.topic("by-shop").Slowest), []string{"orders_1"})

	s.commit("orders", 1, 4, 300, nil)
	s.arrive("by-shop", 0, 14)
	s.poll()
	s.wantWatermark("by-shop", 300)
	equal(t, s.topic("by-shop").Ends, []int64{14, 0})
}

func TestAPartitionWithNoRecordsLetsTimePassOnceItIsIdle(t *testing.T) {
	s := tell(t, oneHop)
	s.process("orders", 0, 500, nil)
	s.poll()
	s.pollAfter(999 * time.Millisecond)
	s.wantWatermark("by-shop", none)

	s.pollAfter(time.Millisecond)
	s.wantWatermark("by-shop", 500)

	// Once it has a record again, it holds time where it had let it come.
	s.arrive("orders", 1, 1)
	s.process("orders", 0, 800, nil)
	s.poll()
	s.wantWatermark("by-shop", 500)
}

// To a poll, a task that is down and one that is blocked by an open transaction look the same.
func TestATaskWithUnreadInputIsNeverIdle(t *testing.T) {
	s := tell(t, oneHop)
	s.process("orders", 0, 500, nil)
	s.process("orders", 1, 100, nil)
	s.arrive("orders", 1, 1)
	s.poll()
	s.pollAfter(time.Hour)
	s.wantWatermark("by-shop", 100)
	equal(t, s.topic("by-shop").Progress.QuietFor, 0)
	equal(t, names(s.topic("by-shop").Awaited), []string{"orders_1"})
}

func TestAUserCanBoundTheWaitForATaskThatIsDown(t *testing.T) {
	s := tell(t, oneHop)
	s.config.MaxWait = time.Minute
	s.restart()
	s.process("orders", 0, 500, nil)
	s.process("orders", 1, 100, nil)
	s.arrive("orders", 1, 5)
	s.poll()

	// A task that is only slow is waited for.
	s.commit("orders", 1, 1, 200, nil)
	s.pollAfter(time.Minute)
	s.wantWatermark("by-shop", 200)

	s.pollAfter(time.Minute)
	s.wantWatermark("by-shop", 500)
	equal(t, names(s.last.Stalled), []string{"orders_1"})
	equal(t, s.topic("by-shop").Progress.CaughtUp, s.last.Stamp)
}

func TestAnIdleTopicKeepsUpOnlyWithThoseThatShareItsClock(t *testing.T) {
	s := tell(t, func(p *pipeline) {
		p.finalWindows("paid", p.repartition("left", p.source("orders")), p.repartition("right", p.source("payments")))
		p.finalWindows("visits", p.repartition("by-page", p.source("clicks")))
	})
	s.process("orders", 0, 500, nil)
	s.process("clicks", 0, 9000, nil)
	s.poll()
	s.pollAfter(time.Second)
	s.wantWatermark("right", 500)
	s.wantWatermark("by-page", 9000)
}

func TestAQuietTableIsCaughtUpAtOnceAndABusyOneACommitLater(t *testing.T) {
	s := tell(t, oneHop)
	s.poll()
	quiet := s.last.Stamp
	equal(t, s.topic("by-shop").Progress.CaughtUp, quiet)

	s.arrive("orders", 0, 5)
	s.poll()
	busy := s.last.Stamp
	equal(t, s.topic("by-shop").Progress.CaughtUp, quiet)

	s.commit("orders", 0, 5, 100, nil)
	s.arrive("orders", 0, 5)
	s.poll()
	equal(t, s.topic("by-shop").Progress.CaughtUp, busy)
}

func TestAWatermarkCrossesASecondTopicOnlyAsFarAsItsWriterHasRead(t *testing.T) {
	s := tell(t, twoHops)
	s.process("orders", 0, 100, nil)
	s.process("orders", 1, 100, nil)
	s.arrive("by-shop", 0, 2)
	s.poll()
	s.process("orders", 0, 200, nil)
	s.process("orders", 1, 200, nil)
	s.arrive("by-shop", 0, 2)
	s.poll()
	s.wantWatermark("by-shop", 200)
	s.wantWatermark("by-region", none)
	equal(t, names(s.topic("by-region").Slowest), []string{"by-shop_0"})

	s.commit("by-shop", 0, 3, 200, numbers{"by-shop:progress": 100})
	s.poll()
	s.wantWatermark("by-region", 100)

	// An instance that has just started has seen no earlier poll, and takes the writer's word.
	s.restart()
	s.poll()
	s.wantWatermark("by-region", 100)

	s.commit("by-shop", 0, 1, 200, numbers{"by-shop:progress": 100})
	s.poll()
	s.wantWatermark("by-region", 200)
}

func TestATaskThatOnlyWaitsIsNotNamedInPlaceOfTheCause(t *testing.T) {
	s := tell(t, twoHops)
	s.process("orders", 0, 100, nil)
	s.arrive("orders", 1, 1)
	s.poll()
	equal(t, names(s.topic("by-region").Slowest), []string{"orders_1"})
	equal(t, names(s.topic("by-region").Awaited), []string{"orders_1"})
}

func TestAHeldResultHoldsTheWatermarkForGoodAndAStreamForASecond(t *testing.T) {
	s := tell(t, windowsTwice)
	s.process("orders", 0, 500, holding(Unbounded, PendingNothing))
	s.process("orders", 1, 100, holding(60, PendingNothing))
	s.poll()
	s.wantWatermark("by-shop", 60)
	equal(t, s.topic("by-shop").Progress.Held, 60)

	s.pollAfter(time.Second) // The partition goes idle, which may yet release the result.
	s.pollAfter(time.Second)
	s.wantWatermark("by-shop", 60)
	equal(t, s.topic("by-shop").Progress.Held, Unbounded)
}

func TestACallThatIsUnderWayHoldsAStreamHoweverLongItTakes(t *testing.T) {
	s := tell(t, windowsTwice)
	s.process("orders", 1, 100, holding(100, PendingWork))
	s.poll()
	s.pollAfter(time.Hour)
	equal(t, s.topic("by-shop").Progress.Held, 100)
	equal(t, s.last.Settled, false)
}

func TestAnIdleTimeoutUpstreamFiresBeforeOneDownstream(t *testing.T) {
	s := tell(t, windowsTwice)
	s.process("orders", 1, 100, holding(60, PendingTimeout))
	s.poll()
	s.pollAfter(time.Minute)
	equal(t, s.topic("by-shop").Progress.QuietFor, 0)

	s.commit("orders", 1, 0, 100, holding(Unbounded, PendingNothing))
	s.poll()
	equal(t, s.topic("by-shop").Progress.QuietFor, 60_000)
}

func TestAWriterOfTheFirstFormatMustTellWhatItHoldsInARecord(t *testing.T) {
	s := tell(t, windowsTwice)
	s.process("orders", 0, 500, holding(Unbounded, PendingNothing))
	s.process("orders", 1, 500, numbers{"minutes:time": 500})
	s.poll()
	equal(t, s.topic("by-shop").Progress.Unreported, []int32{1})
}

// The task merges by timestamp, and its payments are all later than the orders that it is working through.
func TestATaskThatReadsOneOfItsInputsHasNotStalled(t *testing.T) {
	s := tell(t, func(p *pipeline) {
		p.finalWindows("days", p.repartition("by-shop", p.finalWindows("hours", p.source("orders"), p.source("payments"))))
	})
	s.config.MaxWait = time.Minute
	s.restart()
	s.arrive("orders", 0, 100)
	s.arrive("payments", 0, 100)
	for range 5 {
		s.commit("orders", 0, 1, 5000, numbers{"by-shop:watermark-held": 1000})
		s.pollAfter(40 * time.Second)
		equal(t, names(s.last.Stalled), nil)
	}
	s.wantWatermark("by-shop", 1000)

	s.pollAfter(time.Minute)
	equal(t, len(s.last.Stalled), 1)
	s.wantWatermark("by-shop", 5000)
}

// No poll falls between the record's arrival and its writer's commit, so the last that the stuck task has caught up with was quiet.
func TestNothingIsQuietBehindATaskThatIsStuckInAnInternalTopic(t *testing.T) {
	s := tell(t, func(p *pipeline) {
		p.finalWindows("sales", p.repartition("by-region", p.repartition("by-shop", p.source("orders"))))
	})
	s.poll()
	s.pollAfter(time.Hour)
	s.process("orders", 0, 5000, nil)
	s.arrive("by-shop", 1, 1)
	s.poll()
	s.pollAfter(time.Hour)
	equal(t, s.topic("by-region").Progress.QuietFor, 0)

	s.commit("by-shop", 1, 1, 5000, nil)
	s.poll()
	s.pollAfter(time.Minute)
	equal(t, s.topic("by-region").Progress.QuietFor, time.Minute.Milliseconds())
}

func TestAShiftThatOneTaskHasLearntMovesTheWatermarkOfAll(t *testing.T) {
	s := tell(t, func(p *pipeline) { p.finalWindows("sales", p.repartition("by-shop", p.redate(p.source("orders")))) })
	const shift = "by-shop:time-shift:0"
	s.process("orders", 0, 5000, numbers{shift: ShiftUnknown})
	s.process("orders", 1, 4000, numbers{shift: ShiftUnknown})
	s.poll()
	s.wantWatermark("by-shop", none)

	s.process("orders", 0, 6000, numbers{shift: -3600})
	s.poll()
	s.wantWatermark("by-shop", 400)

	s.process("orders", 0, 7000, numbers{shift: ShiftVaries})
	s.poll()
	s.wantWatermark("by-shop", 4000)
	equal(t, s.topic("by-shop").Progress.Approximate, true)
}

func TestAShiftForwardMovesTheWatermarkOnceEnoughRecordsHaveShownIt(t *testing.T) {
	s := tell(t, func(p *pipeline) { p.finalWindows("sales", p.repartition("by-shop", p.redate(p.source("orders")))) })
	const shift, count = "by-shop:time-shift:0", "by-shop:time-shift:0:count"
	s.process("orders", 0, 5000, numbers{shift: 3600, count: TrustedAfter - 1})
	s.process("orders", 1, 4000, numbers{shift: ShiftUnknown, count: 0})
	s.poll()
	s.wantWatermark("by-shop", 4000)

	s.process("orders", 1, 4000, numbers{shift: 3600, count: 1})
	s.poll()
	s.wantWatermark("by-shop", 7600)
}

func TestAStepThatHasYetToForwardDoesNotHoldBackThePathsThatItMeets(t *testing.T) {
	s := tell(t, func(p *pipeline) {
		p.finalWindows("paid", p.repartition("left", p.redate(p.source("orders"))), p.source("payments"))
	})
	s.process("orders", 0, 5000, numbers{"left:time-shift:0": ShiftUnknown})
	s.process("orders", 1, 4000, numbers{"left:time-shift:0": ShiftUnknown})
	s.poll()
	s.wantWatermark("left", 4000)
}

func TestTasksLearnWhatTheSameStepHasSeenElsewhere(t *testing.T) {
	s := tell(t, oneHop)
	s.process("by-shop", 0, 100, numbers{"sales:seen": 100})
	s.process("by-shop", 1, 700, numbers{"sales:seen": 700})
	s.poll()
	seen, _ := s.layout.Subtopologies[1].Number("sales:seen")
	equal(t, s.last.Shared[seen], 700)
}

func TestATopologyWithNoClockBehindATopicIsNotPolled(t *testing.T) {
	var p pipeline
	p.repartition("by-shop", p.finalWindows("minutes", p.source("orders")))
	plan, err := topology.Compile(p, topology.Policies{})
	equal(t, err, nil)
	layout, err := plan.Layout(app, map[string]int32{"orders": 2})
	equal(t, err, nil)
	equal(t, NewResolver(layout, Config{}) == nil, true)
}

func TestAnOutageOfKafkaMakesNoPartitionIdle(t *testing.T) {
	s := tell(t, oneHop)
	s.process("orders", 0, 100, nil)
	s.process("orders", 1, 100, nil)
	s.poll()

	// A minute later one producer is back, and the other is about to try again.
	s.wall += time.Minute.Milliseconds()
	s.process("orders", 0, 60_000, nil)
	s.last = s.resolver.Resolve(Poll{Stamp: s.exchange.Stamp(), Wall: s.wall, Topics: s.topics, AfterOutage: true})
	s.wantWatermark("by-shop", 100)

	s.pollAfter(time.Second)
	s.wantWatermark("by-shop", 60_000)
}

func TestOnlyALaterLeaderCanLowerAPartitionsEnd(t *testing.T) {
	s := tell(t, oneHop)
	cut := s.partition("orders", 1)
	cut.LeaderEpoch = record.LeaderEpochOf(3)
	s.process("orders", 0, 500, nil)
	s.process("orders", 1, 100, nil)
	s.arrive("orders", 1, 50)
	s.poll()

	cut.End = cut.Committed
	for _, deposed := range []int32{2, 3, -1} {
		cut.LeaderEpoch = record.LeaderEpochOf(deposed)
		s.poll()
		s.pollAfter(time.Hour)
		s.wantWatermark("by-shop", 100)
	}

	cut.LeaderEpoch = record.LeaderEpochOf(4)
	s.poll()
	s.pollAfter(time.Second)
	s.wantWatermark("by-shop", 500)
	equal(t, s.topic("by-shop").Progress.CaughtUp, s.last.Stamp)
}
