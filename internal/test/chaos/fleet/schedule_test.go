package fleet

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestADeckHasEveryKindAndEnoughFaults(t *testing.T) {
	kinds := append(Kinds("zombie"), &Kind{Name: "the harness's own"})
	for _, faults := range []int{1, 100, 250} {
		deck := deal(rand.New(rand.NewPCG(1, 1)), faults, kinds)
		if len(deck) < faults {
			t.Errorf("a deck of %d has %d faults", faults, len(deck))
		}
		for _, k := range kinds {
			if !slices.Contains(deck, k) || k.Name == "zombie" {
				t.Errorf("a deck of %d is wrong about %q", faults, k.Name)
			}
		}
	}
}

func TestFleetsShareTheBrokersAndDeployApart(t *testing.T) {
	run := &Run{busy: map[string]bool{}}
	broker, deployment := &Kind{Resource: "broker"}, &Kind{Resource: deploy}
	newFleet := func(app string) *Fleet {
		return &Fleet{Config: Config{App: app, Instances: 3}, run: run, schedule: schedule{queue: []*Kind{broker, deployment}}}
	}
	blue, green := newFleet("blue"), newFleet("green")
	for i, turn := range []struct {
		fleet *Fleet
		want  *Kind
	}{{blue, broker}, {blue, deployment}, {green, deployment}, {green, nil}} {
		if got, _, _ := turn.fleet.next(nil); got != turn.want {
			t.Errorf("turn %d gave %+v, want %+v", i, got, turn.want)
		}
	}
}
