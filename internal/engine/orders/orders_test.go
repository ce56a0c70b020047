package orders

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

var input, internal = record.TopicPartition{Topic: "in"}, record.TopicPartition{Topic: "app-repartition"}

func drain() *Order { return &Order{ID: "run", Round: 2, Mode: Drain, Bound: Bound{input: 10}} }

// caughtUp returns a group that has read all it should, and has yet to answer.
func caughtUp() []Partition {
	return []Partition{
		{TopicPartition: input, Committed: 10, End: 25, Metadata: offsetmeta.Encode(1000, nil)},
		{TopicPartition: internal, Internal: true, Committed: 7, End: 7, Metadata: offsetmeta.Encode(900, map[string]int64{"w:time": 800})},
	}
}

// settled returns that group once every task has answered for the state that it is in.
func settled(order *Order, stagesLeft int64) []Partition {
	partitions := caughtUp()
	ack := Ack{Order: order.Token(), StagesLeft: stagesLeft, Settled: Check(order, partitions).State}
	for i := range partitions {
		partitions[i].Metadata = ack.AddTo(partitions[i].Metadata)
	}
	return partitions
}

func TestAGroupIsDrainedOnlyWhileAllHaveSettledInItsPresentState(t *testing.T) {
	order := drain()
	report := Check(order, settled(order, 0))
	equal(t, report, Report{Acknowledged: true, AtBound: true, CaughtUp: true, Settled: true, Drained: true, State: report.State})
	for name, c := range map[string]struct {
		change   func(p []Partition)
		waitsFor string
	}{
		"no answer":        {func(p []Partition) { p[0].Metadata = caughtUp()[0].Metadata }, "has not answered"},
		"an earlier round": {func(p []Partition) { p[0] = settled(&Order{ID: "run", Round: 1}, 0)[0] }, "has not answered"},
		"input left":       {func(p []Partition) { p[0].Committed = 9 }, "1 offsets short of its bound"},
		"a marker left":    {func(p []Partition) { p[1].End = 8 }, "1 offsets short of its end"},
		"more was read":    {func(p []Partition) { p[1].Committed, p[1].End = 8, 8 }, "to finish"},
		"a clock has moved": {
			func(p []Partition) { p[1].Metadata = offsetmeta.Add(p[1].Metadata, map[string]int64{"w:time": 801}) }, "to finish",
		},
		"a task is busy": {
			func(p []Partition) { p[1].Metadata = Ack{Order: order.Token()}.AddTo(caughtUp()[1].Metadata) }, "to finish",
		},
		"a task is a stage behind": {func(p []Partition) { p[1] = settled(order, 1)[1] }, "to finish"},
	} {
		partitions := settled(order, 0)
		c.change(partitions)
		if report := Check(order, partitions); report.Drained || !strings.Contains(report.WaitsFor, c.waitsFor) {
			t.Errorf("%s: got %+v; want it to wait, with %q", name, report, c.waitsFor)
		}
	}
}

func TestTheStateIgnoresTheOrderOfPartitionsAndWhatIsPastTheBound(t *testing.T) {
	order := drain()
	partitions := settled(order, 0)
	partitions[0].End = 99
	slices.Reverse(partitions)
	equal(t, Check(order, partitions).Drained, true)
}

func TestAPartitionWithNoBoundIsReadToItsEnd(t *testing.T) {
	order := drain()
	order.Bound[input] = NoBound
	report := Check(order, settled(order, 0))
	equal(t, []int64{report.InputLeft, report.InternalLeft}, []int64{0, 15})
}

func TestAStageBeginsWhenTheOneBeforeHasSettled(t *testing.T) {
	order := drain()
	order.Close = true
	begun := func(partitions []Partition) int64 { return Check(order, partitions).Phase(order, 2).Begun }
	equal(t, begun(caughtUp()), 0)
	equal(t, begun(settled(order, 2)), 1)
	equal(t, Check(order, settled(order, 2)).Drained, false)
	// An instance that has missed that moment learns of it from the first task to go on.
	equal(t, begun([]Partition{settled(order, 2)[0], settled(order, 1)[1]}), 1)
	equal(t, begun(settled(order, 1)), 2)
	equal(t, begun(settled(order, 0)), 2)
}

// Instances of different releases read each other's answers, so these must never change.
func TestStoredForm(t *testing.T) {
	order := drain()
	equal(t, order.Token(), 9104569255132178137)
	equal(t, Check(order, caughtUp()).State, 3936986415298357051)
	const stored = "AgAAAAAAAAPoAAAAAwAAAAYjb3JkZXIAAAAAAAAABQAAAAgjc2V0dGxlZAAAAAAAAAAJAAAAByNzdGFnZXMAAAAAAAAAAg=="
	ack := Ack{Order: 5, StagesLeft: 2, Settled: 9}
	equal(t, ack.AddTo(offsetmeta.Encode(1000, nil)), stored)
	equal(t, ReadAck(stored), ack)
}

func TestACommandsOrderGoesFirstButKeepsToTheRunsOwnBound(t *testing.T) {
	var board Board
	equal(t, board.Current().Mode, Run)
	board.SetOwn(drain())
	board.Post(&Order{ID: "cut", Mode: Drain, Bound: Bound{input: 20}})
	equal(t, *board.Current(), Order{ID: "cut", Mode: Drain, Bound: Bound{input: 10}})
	board.Post(&Order{Muted: true})
	equal(t, *board.Current(), Order{ID: "run", Round: 2, Mode: Drain, Bound: Bound{input: 10}, Muted: true})
}

func TestAlignClock(t *testing.T) {
	direct := func(times ...int64) reading { return reading{times: times, inputs: []string{"in"}} }
	behind := func(times ...int64) reading { return reading{times: times} }
	equal(t, alignClock(direct(1, 9), direct(1, 9), true), nil)
	equal(t, alignClock(direct(1, 9), direct(4, 7), true), []int64{4, 9})
	equal(t, alignClock(behind(5, 5), behind(5, 5, 5), false), nil)
	equal(t, alignClock(behind(5, 5), behind(5, 6, 5), false), []int64{6})
	equal(t, alignClock(behind(5, 5), direct(1, 9), true), []int64{9})
	equal(t, alignClock(behind(), direct(1, 9), true), nil)
}
