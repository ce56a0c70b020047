package transfer

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/orders"
)

func TestOnlyATaskWithSeveralInputsMayLeaveRecordsInADrain(t *testing.T) {
	const end = 10
	tp := record.TopicPartition{Topic: "by-shop"}
	order := meta.Order{ID: "savepoint", Purpose: meta.ForSavepoint, Step: meta.Hold}
	answer := orders.Ack{Order: order.ForTasks().Token()}.AddTo("")
	for _, c := range []struct {
		name      string
		merged    bool
		committed int64
		still     time.Duration
		drained   bool
	}{
		{name: "empty and at rest", committed: end, still: restWhenEmpty, drained: true},
		{name: "empty a moment ago", committed: end},
		{name: "frozen after its answer", committed: end - 1, still: time.Minute},
		{name: "waiting for another input", merged: true, committed: end - 1, still: restWhenWaiting, drained: true},
		{name: "working on several inputs", merged: true, committed: end - 1, still: restWhenEmpty},
	} {
		k := &cutter{
			drain: time.Hour, merged: map[string]bool{tp.Topic: c.merged},
			follower: &follower{logs: map[record.TopicPartition]*followed{tp: {last: end}}},
		}
		obstacle := k.checkDrained(provision.Offsets{tp: {At: c.committed, Metadata: answer}}, order, c.still)
		if (obstacle == nil) != c.drained {
			t.Errorf("%s: the obstacle is %v, and drained should be %t", c.name, obstacle, c.drained)
		}
	}
}
