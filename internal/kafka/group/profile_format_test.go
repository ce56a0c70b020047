package group

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A field that lost its name would make a member pass for one of the first release.
func TestWhatAProfileHasGainedSinceTheFirstReleaseIsRead(t *testing.T) {
	fixture, err := os.ReadFile("testdata/subscription-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	got, err := decodeSubscription(joinedWith(string(fixture)))
	want := Profile{
		Process: "p", Workers: 2, Revision: 1,
		Subtopologies:   []Subtopology{{Name: "orders", Tasks: 2, Inputs: map[string]int32{"orders": 2}}},
		PollsWatermarks: true, ObeysOrders: true,
		BoundedRun:      &BoundedRun{ID: "R1", Until: "end", Close: true, Offsets: map[string][]int64{"orders": {7, 5}}},
		WindowLifetimes: map[string]int64{"hourly": 3_900_000},
	}
	if diff := cmp.Diff(want, got.Profile); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}
