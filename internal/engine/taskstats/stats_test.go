package taskstats

import (
	"errors"
	"reflect"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
)

func TestCountsAddUpAndHeldResultsAreReplaced(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	stats := New(zap.New(core))
	first, second := taskid.ID{Partition: 0}, taskid.ID{Partition: 1}
	tally := func(pending int64, deadLettered bool) Tally {
		drop := Drop{Step: "count", Reason: "process error", DeadLettered: deadLettered, Count: 2}
		return Tally{
			Progress: Progress{Processed: 10, StreamTime: 7},
			Dropped:  []CausedDrop{{Drop: drop, Cause: errors.New("bad")}},
			Pending:  map[string]int64{"count": pending},
			Steps:    map[int]StepCounts{1: {Received: 10, Forwarded: 8}},
		}
	}
	stats.Publish(first, tally(5, true))
	stats.Publish(first, tally(3, false))
	stats.Publish(second, tally(4, false))

	want := Totals{Processed: 30, Pending: []Pending{{Step: "count", Count: 7}}, Dropped: []Drop{
		{Step: "count", Reason: "process error", Count: 4},
		{Step: "count", Reason: "process error", DeadLettered: true, Count: 2},
	}}
	if got := stats.Totals(); !reflect.DeepEqual(got, want) {
		t.Errorf("the totals are %+v, want %+v", got, want)
	}
	if got := stats.Steps(2); got[0] != (StepCounts{}) || got[1] != (StepCounts{Received: 30, Forwarded: 24}) {
		t.Errorf("the steps' counts are %+v", got)
	}
	if logs.Len() != 2 {
		t.Errorf("two kinds of drop gave %d warnings", logs.Len())
	}

	stats.Forget(first)
	if got := stats.Totals(); got.Processed != 30 || got.Pending[0].Count != 4 {
		t.Errorf("once a task has left, the totals are %+v", got)
	}
	if got := stats.Progress(first); got != (Progress{StreamTime: record.NoTime}) {
		t.Errorf("a task that has left has the progress %+v", got)
	}
}
