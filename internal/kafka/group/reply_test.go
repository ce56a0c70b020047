package group

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/taskid"
)

func TestAssignmentOfVersionOneIsReadWhateverIsAdded(t *testing.T) {
	const stored = `{"version":1,"join":"j","later":true,` +
		`"assignment":{"active":["in_0"],"standby":["in_1"],"warmup":["in_2"],"followUp":true}}`
	got, err := decodeReply((&kmsg.ConsumerMemberAssignment{UserData: []byte(stored)}).AppendTo(nil))
	task := func(partition int32) []taskid.ID { return []taskid.ID{{Subtopology: "in", Partition: partition}} }
	want := reply{Version: 1, Join: "j", Assignment: Assignment{Active: task(0), Standby: task(1), Warmup: task(2), FollowUp: true}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}
