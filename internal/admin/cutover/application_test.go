package cutover

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/topology"
)

func TestGroupsThatCannotTakePart(t *testing.T) {
	current := group.Profile{Process: "p", ObeysOrders: true, Subtopologies: []group.Subtopology{{Inputs: map[string]int32{"in": 2}}}}
	firstRelease, nextDeploy := current, current
	firstRelease.ObeysOrders = false
	nextDeploy.Revision++
	for _, c := range []struct {
		profiles []group.Profile
		want     string
		passes   bool
	}{
		{nil, "is not running", true},
		{[]group.Profile{current, firstRelease}, "upgrade every instance", false},
		{[]group.Profile{current, {}}, "rebalancing", true},
		{[]group.Profile{current, nextDeploy}, "finish the deploy", true},
	} {
		var described group.Description
		for _, profile := range c.profiles {
			described.Members = append(described.Members, group.Described{Profile: profile})
		}
		if _, err := shapeOf("blue", described); err == nil || !strings.Contains(err.Error(), c.want) || isNotYet(err) != c.passes {
			t.Errorf("got %v; want %q", err, c.want)
		}
	}
}

func TestChangesThatKeepClocksApart(t *testing.T) {
	app := func(id string, lifetime int64, part meta.Part) *application {
		return &application{id: id, shape: shape{lifetimes: map[string]int64{"w": lifetime}}, record: &meta.Meta{
			Stores: map[string]meta.Part{"w": part}, Topics: map[string]meta.Topic{id + "-r": {}},
		}}
	}
	window := func(shape, input string, tasks int32) meta.Part {
		return meta.Part{Kind: "window", Shape: shape, Inputs: []string{input}, Tasks: tasks}
	}
	for _, c := range []struct {
		was, now meta.Part
		lifetime int64
		want     string
	}{
		{window("1s", "blue-r", 4), window("1s", "green-r", 6), 1000, ""},
		{window("1s", "in", 4), window("1s", "in", 4), 1000, ""},
		{window("1s", "in", 4), window("2s", "in", 4), 2000, "it was window 1s, and is window 2s"},
		{window("1s", "in", 4), window("1s", "in", 4), 1500, "its grace period differs"},
		{window("1s", "in", 4), window("1s", "green-r", 4), 1000, "it is behind a repartition in only one of the two"},
		{window("1s", "in", 4), window("1s", "other", 4), 1000, "it reads other partitions"},
		{meta.Part{Retired: true}, window("1s", "in", 4), 1000, "only the shadow has it"},
	} {
		p := pair{old: app("blue", 1000, c.was), shadow: app("green", c.lifetime, c.now)}
		if got := p.changeOf("w"); got != c.want {
			t.Errorf("from %v to %v: got %q; want %q", c.was, c.now, got, c.want)
		}
	}
}

func TestThePlanNamesWhatOnlyTheOldApplicationHolds(t *testing.T) {
	record := &meta.Meta{Stores: map[string]meta.Part{"w": {Kind: "window"}}}
	lifetimes := map[string]int64{"w": 1000}
	p := pair{
		old:    &application{record: record, shape: shape{lifetimes: lifetimes, holding: []string{"sorted", "w"}}},
		shadow: &application{record: record, shape: shape{lifetimes: lifetimes}},
	}
	updates := &topology.Node{Stores: []*topology.Store{{Name: "w"}}}
	updates.Holds = true // This stands for the store's windows.
	updates.DeclareClock("w")
	got := newAlignment(&topology.Layout{Plan: &topology.Plan{Nodes: []*topology.Node{updates}}}, p).windows
	want := []Window{{"sorted", "only the old application keeps results in it"}, {"w", "only one of the two holds its results back"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestAllowedLagGrowsWithTheWait(t *testing.T) {
	r := Request{Wait: time.Minute, MaxSilence: 30 * time.Second, CommitInterval: 100 * time.Millisecond}
	for waited, want := range map[time.Duration]time.Duration{
		0: 3 * time.Second, 15 * time.Second: 6500 * time.Millisecond, 30 * time.Second: 10 * time.Second, time.Hour: 10 * time.Second,
	} {
		if got := r.allowedLag(waited); got != want {
			t.Errorf("after %v: got %v; want %v", waited, got, want)
		}
	}
}
