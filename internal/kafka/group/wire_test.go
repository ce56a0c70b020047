package group

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/kafka/assign"
)

func joinedWith(userData string) []byte {
	return (&kmsg.ConsumerMemberMetadata{UserData: []byte(userData)}).AppendTo(nil)
}

func TestSubscriptionOfVersionOneIsReadWhateverIsAdded(t *testing.T) {
	got, err := decodeSubscription(joinedWith(`{"version":1,"join":"j","generation":4,"later":true,
		"profile":{"process":"p","workers":2,"revision":1,"groups":[{"name":"in","tasks":2,"inputs":{"in":2}}]},
		"holdings":{"active":["in_1"],"lag":{"in_0":7}}}`))
	want := subscription{
		Version: 1, Join: "j", Generation: 4,
		Profile: Profile{
			Process:       "p",
			Workers:       2,
			Revision:      1,
			Subtopologies: []Subtopology{{Name: "in", Tasks: 2, Inputs: map[string]int32{"in": 2}}},
		},
		Owned: OwnedTasks{Active: []taskid.ID{{Subtopology: "in", Partition: 1}}, Lag: map[taskid.ID]int64{{Subtopology: "in"}: 7}},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	if _, err := decodeSubscription(joinedWith(`{"version":2,"profile":"other"}`)); err == nil ||
		!strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer version gave %v", err)
	}
}

func TestChangedSubTopologyWaitsForTheOldOneToLetGo(t *testing.T) {
	older := Subtopology{Name: "b", Tasks: 2, Inputs: map[string]int32{"b": 2}}
	newer := Subtopology{Name: "a", Tasks: 2, Inputs: map[string]int32{"a": 2, "b": 2}}
	peers := []peer{
		{"old", subscription{
			Profile: Profile{Revision: 1, Subtopologies: []Subtopology{older}},
			Owned:   OwnedTasks{Active: []taskid.ID{{Subtopology: "b"}}},
		}},
		{"new", subscription{Profile: Profile{Revision: 2, Subtopologies: []Subtopology{newer}}}},
	}
	builtIn := func(in assign.Input) (assign.Assignment, error) { return assign.Assign(in), nil }
	got, err := plan(peers, chooseVariants(peers), nil, assign.Config{}, builtIn)
	want := map[string]Assignment{"old": {FollowUp: true}, "new": {Active: []taskid.ID{{Subtopology: "a", Partition: 1}}, FollowUp: true}}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestSubscriptionMayAdvertiseAnAddress(t *testing.T) {
	got, err := decodeSubscription(joinedWith(`{"version":1,"profile":{"process":"p","address":"http://127.0.0.1:8080/app"}}`))
	if err != nil || got.Profile.Address != "http://127.0.0.1:8080/app" {
		t.Fatal(err, got)
	}
}
