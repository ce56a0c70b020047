package group

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/taskid"
)

// A cut-over is run by a later release than the one whose members it asks.
func TestWhatAStoredSubscriptionTellsACutOverIsRead(t *testing.T) {
	fixture, err := os.ReadFile("testdata/subscription-v1-cutover.json")
	if err != nil {
		t.Fatal(err)
	}
	got, err := decodeSubscription(joinedWith(string(fixture)))
	want := subscription{
		Version: 1, Join: "j", Generation: 4,
		Profile: Profile{
			Process: "p", Workers: 2, Tags: map[string]string{"zone": "a"}, Revision: 1,
			Subtopologies: []Subtopology{
				{Name: "orders", Tasks: 2, Inputs: map[string]int32{"orders": 2}, Changelogs: []string{"shop-hourly-changelog"}},
			},
			ObeysOrders:    true,
			HoldingStores:  []string{"hourly", "paid-waiting"},
			FeedbackTopics: []string{"retries"},
		},
		Owned: OwnedTasks{
			Standby:  []taskid.ID{{Subtopology: "orders"}},
			Position: map[taskid.ID]int64{{Subtopology: "orders", Partition: 1}: 9},
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}
